"""How a fit of the pool proceeds: the diffusion member trains beside z, and then z settles."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from pyro_gsnn.backbones.diffusion.pseudo_labels import relabels_at
from pyro_gsnn.backbones.pool.diffusion import DiffusionTrainer
from pyro_gsnn.backbones.pool.networks import PoolPNet
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.plan import TrainingPlan
from pyro_gsnn.inference.program import Program
from pyro_gsnn.training.loop import Record
from pyro_gsnn.training.optimiser import Adam, adam
from pyro_gsnn.training.parallel import Alone

_RATE = 0.12  # in the prior's standard deviations
_PRIOR_RATE = 0.01  # for a learned prior's own weights
_CLOSING_STEPS_AN_EPOCH, _MOST_CLOSING_STEPS = 1.5, 180  # the guide then agrees with NUTS
_PRIOR_DRAWS = 1024


class PoolPlan(TrainingPlan):
    """The batch's rows are the judged training nodes, the validation nodes, and a sample of U.

    The diffusion member is the first. ``sources`` says which of its copies predicts which of those nodes.
    """

    particles = 8

    def __init__(
        self,
        batch: Batch,
        p_net: PoolPNet,
        validation_nodes: Tensor,
        trainer: DiffusionTrainer | None,
        sources: list[Tensor],
        batch_size: int,
        options: GSNNOptions,
    ) -> None:
        self._closing_steps = min(round(_CLOSING_STEPS_AN_EPOCH * options.epochs), _MOST_CLOSING_STEPS)
        self._batch, self._p_net, self._trainer, self._sources = batch, p_net, trainer, sources
        self.validation_nodes, self.batch_size, self._always_fresh = (
            validation_nodes,
            batch_size,
            options.patience > 0,
        )

    @torch.no_grad()
    def optimiser(self, program: Program, lr: float, weight_decay: float) -> Adam:
        """The options' rates are the diffusion member's. The guide starts at the prior."""
        program.networks.q_net2.start_at(program.prior_of(self._batch).sample((_PRIOR_DRAWS,)))
        of_prior = list(program.prior.parameters()) if isinstance(program.prior, nn.Module) else []
        others = [weight for weight in program.parameters() if all(weight is not each for each in of_prior)]
        return adam([{"params": others}, {"params": of_prior, "lr": _PRIOR_RATE}], _RATE, betas=(0.8, 0.95))

    def batch_for(self, epoch: int) -> Batch:
        return self._batch

    def advance(self, epoch: int, processes: Alone) -> Record:
        if self._trainer is None:
            return {}
        if relabels_at(epoch, self.batch_size):
            self._trainer.relabel(self._refresh())
        elif self._always_fresh:
            self._refresh()
        return {"diffusion_loss": self._trainer.step(processes)}

    def _refresh(self) -> list[Tensor]:
        assert self._trainer is not None
        predictions = self._trainer.predictions()
        fresh = torch.cat([logits[nodes] for logits, nodes in zip(predictions, self._sources, strict=True)])
        self._batch.inputs.evidence[0] = fresh - fresh.mean(1, keepdim=True)
        return predictions

    def closing_rates(self) -> Iterable[float]:
        if self._trainer:
            self._refresh()
        return np.linspace(1, 0, self._closing_steps, endpoint=False).tolist()

    def validation_logits(self, z: Tensor, variance: Tensor) -> Tensor:
        labelled = len(self._batch.labelled)
        return self._p_net(self._batch.inputs, None, z)[labelled - len(self.validation_nodes) : labelled]

    def trained_beside(self) -> list[nn.Module]:
        return [self._trainer.networks] if self._trainer else []

    def state(self) -> dict[str, Tensor]:
        return {"evidence": self._batch.inputs.evidence} | (self._trainer.state() if self._trainer else {})
