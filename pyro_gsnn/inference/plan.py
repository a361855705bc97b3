"""What the SVI loop asks of a backbone."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from torch import Tensor, nn

from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.program import Program
from pyro_gsnn.training.loop import Record
from pyro_gsnn.training.optimiser import Adam, adam
from pyro_gsnn.training.parallel import Alone


class TrainingPlan(ABC):
    """How one fit proceeds.

    Attributes:
        validation_nodes: the rows that ``validation_logits`` gives.
        batch_size: nodes of each of L and U in a step; 0 for the whole graph.
        decay_factor: multiplies the weight decay.
        particles: draws that a step takes at once, where the guide allows that.
    """

    validation_nodes: Tensor
    batch_size: int = 0
    decay_factor: float = 1.0
    particles: int = 1

    def optimiser(self, program: Program, lr: float, weight_decay: float) -> Adam:
        decay = program.objective.weight_decay(weight_decay * self.decay_factor, self.batch_for(0))
        return adam(program.parameters(), lr, decay)

    def advance(self, epoch: int, processes: Alone) -> Record:
        """Take a step of whatever trains beside the program."""
        return {}

    def trained_beside(self) -> list[nn.Module]:
        """What ``advance`` trains."""
        return []

    def closing_rates(self, program: Program) -> Iterable[float]:
        """After the last epoch, SVI takes a step at each of these multiples of its rate."""
        return ()

    @abstractmethod
    def batch_for(self, epoch: int) -> Batch:
        """The batch of an epoch. Epoch 0 stands for any batch outside training."""

    @abstractmethod
    def validation_logits(self, z: Tensor, variance: Tensor) -> Tensor:
        """One pass that stands in for Eq. 11, given the mean and variance of q(z)."""

    def state(self) -> dict[str, Tensor]:
        """The live tensors, besides the weights, that change from epoch to epoch."""
        return {}
