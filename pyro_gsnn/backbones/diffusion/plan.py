"""How a fit of the diffusion backbone proceeds: batches, pseudo-labels, and validation."""

import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.batches import inputs_around, mini_batch
from pyro_gsnn.backbones.diffusion.filters import filter_at
from pyro_gsnn.backbones.diffusion.networks import DiffusionInputs, DiffusionPNet
from pyro_gsnn.backbones.diffusion.pseudo_labels import PseudoLabeller, relabels_at
from pyro_gsnn.backbones.diffusion.walks import WALKS_A_NODE, Walker
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.plan import TrainingPlan

_WALKS_TO_VALIDATE = 32  # more than in training, so that their noise doesn't pick the best epoch
_MOST_VALIDATION_NODES = 2048  # enough to know an accuracy to about a point


@torch.no_grad()
def noise_free_logits(p_net: DiffusionPNet, inputs: DiffusionInputs, z: Tensor) -> Tensor:
    was_training = p_net.training
    logits = p_net.eval()(inputs, None, z)
    p_net.train(was_training)
    return logits


class DiffusionPlan(TrainingPlan):
    def __init__(
        self,
        whole: Batch,
        p_net: DiffusionPNet,
        mean_z: Tensor,
        labeller: PseudoLabeller,
        val: Tensor,
        batch_size: int,
        decay_factor: float,
    ) -> None:
        self._whole, self._p_net, self._mean_z, self._labeller = whole, p_net, mean_z, labeller
        self.batch_size, self.validation_nodes, self.decay_factor = batch_size, val, decay_factor
        self._validation_inputs, self._walker = whole.inputs, None
        whole.inputs.beliefs = labeller.beliefs()
        if batch_size:
            diffusion = whole.inputs.diffusion(filter_at(p_net.settings, mean_z))
            self._walker = Walker(diffusion, _WALKS_TO_VALIDATE)
            if len(val):
                self.validation_nodes = val[
                    torch.randperm(len(val), device=val.device)[:_MOST_VALIDATION_NODES]
                ]
                self._validation_inputs = inputs_around(whole.inputs, self._walker, self.validation_nodes)
            self._walker.walks = WALKS_A_NODE

    def batch_for(self, epoch: int) -> Batch:
        inputs = self._whole.inputs
        if relabels_at(epoch, self.batch_size):
            self._labeller.observe(noise_free_logits(self._p_net, inputs, self._mean_z))
            inputs.beliefs = self._labeller.beliefs()
        return mini_batch(self._whole, self._walker, self.batch_size) if self._walker else self._whole

    def validation_logits(self, z: Tensor, variance: Tensor) -> Tensor:
        logits = self._p_net(self._validation_inputs, None, z)
        return logits if self.batch_size else logits[self.validation_nodes]

    def state(self) -> dict[str, Tensor]:
        return {"running_mean": self._labeller.running_mean, "beliefs": self._whole.inputs.beliefs}
