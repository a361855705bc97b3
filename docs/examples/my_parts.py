import pyro
import pyro.distributions as dist
import torch
from torch import nn

from pyro_gsnn import Guide, Prior


class TemperedGuide(Guide):
    """The relaxed guide, with a learned factor on the spread of z."""

    def __init__(self, sizes, start=1.0):
        super().__init__(sizes)
        self.log_factor = nn.Parameter(torch.tensor(float(start)).log())

    def forward(self, q):
        with q.unlabelled:
            y = pyro.sample("y_U", q.relaxed_labels())
        loc, scale = q.q_net2(y)
        pyro.sample("z", q.normal(loc, scale * self.log_factor.exp()))


class HeavyPrior(Prior):
    """Student's t in each coordinate."""

    def __init__(self, sizes, df=4.0):
        super().__init__(sizes)
        self.register_buffer("df", torch.full((sizes.latent,), float(df)))

    def forward(self, labelled):
        return dist.StudentT(self.df).to_event(1)
