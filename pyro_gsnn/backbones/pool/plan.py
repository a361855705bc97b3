"""How a fit of the pool proceeds: members may train beside z, and then z settles."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from pyro_gsnn.backbones.pool.expectation import Expectation
from pyro_gsnn.backbones.pool.member import Training
from pyro_gsnn.backbones.pool.networks import PoolPNet, centred
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.plan import TrainingPlan
from pyro_gsnn.inference.priors import LearnedPrior
from pyro_gsnn.inference.program import Program
from pyro_gsnn.training.loop import Record
from pyro_gsnn.training.optimiser import Adam, adam
from pyro_gsnn.training.parallel import Alone

_RATE = 0.12  # in the prior's standard deviations
_PRIOR_RATE = 0.01  # for a learned prior's own weights
_CLOSING_STEPS_AN_EPOCH, _MOST_CLOSING_STEPS = 1.5, 180  # the guide then agrees with NUTS
_CLOSING_STEPS_WITH_TIMES = 0.5  # an epoch; no member moves there, so the epochs have done most of the work
_PRIOR_DRAWS = 1024  # they fix its quantiles to a twentieth of its spread


class PoolPlan(TrainingPlan):
    """The batch's rows are the judged training nodes, the validation nodes, and a sample of U.

    Args:
        trainings: in the order of the batch's evidence.
    """

    particles = 8

    def __init__(self, batch: Batch, p_net: PoolPNet, trainings: list[Training], data: TrainingSet) -> None:
        graph = data.graph
        self._batch, self._p_net = batch.for_many_steps(), p_net
        an_epoch = _CLOSING_STEPS_WITH_TIMES if graph.timeline else _CLOSING_STEPS_AN_EPOCH
        self._closing_steps = min(round(an_epoch * data.options.epochs), _MOST_CLOSING_STEPS)
        self._stepping = {at: each for at, each in enumerate(trainings) if each.networks is not None}
        self.expectation = Expectation.of(data, [each.member for each in trainings])
        # The tables are most of the memory, and a member that takes steps has what it needs of them.
        self._data = replace(data, fits=[])
        scored = graph.known_split.val if graph.task == "class" else graph.known_split.val[:0]
        self.validation_nodes = torch.tensor(scored, device=batch.labelled.device)
        self.batch_size = max(each.batch_size for each in trainings)

    @torch.no_grad()
    def optimiser(self, program: Program, lr: float, weight_decay: float) -> Adam:
        """The options' rates are the diffusion member's. The guide starts at the prior."""
        self._start_guide(program)
        of_prior = list(program.prior.parameters()) if isinstance(program.prior, nn.Module) else []
        others = [weight for weight in program.parameters() if all(weight is not each for each in of_prior)]
        return adam([{"params": others}, {"params": of_prior, "lr": _PRIOR_RATE}], _RATE, betas=(0.8, 0.95))

    def _start_guide(self, program: Program) -> None:
        program.networks.q_net2.start_at(program.prior_of(self._batch).sample((_PRIOR_DRAWS,)))

    def batch_for(self, epoch: int) -> Batch:
        return self._batch

    def advance(self, epoch: int, processes: Alone) -> Record:
        record: Record = {}
        for at, training in self._stepping.items():
            progress = training.step(epoch, self._data, processes)
            record |= progress.record
            if progress.evidence is not None:
                self._set_evidence(at, progress.evidence)
        return record

    def _set_evidence(self, member: int, evidence: Tensor) -> None:
        self._batch.inputs.evidence[member] = centred(evidence, self._data.graph.task)

    def finish_members(self) -> None:
        """Give the batch their final evidence."""
        for at, training in self._stepping.items():
            self._set_evidence(at, training.evidence(self._data))

    @torch.no_grad()
    def closing_rates(self, program: Program) -> Iterable[float]:
        """The learned prior reads finished members, so it is set only now. The guide moves with it."""
        self.finish_members()
        if self.expectation and isinstance(program.prior, LearnedPrior):
            evidence, weights = self._batch.inputs.evidence, self._p_net.prior_weights
            program.prior.expect(*self.expectation.moments(evidence, weights))
            self._start_guide(program)
        return np.linspace(1, 0, self._closing_steps, endpoint=False).tolist()

    def validation_logits(self, z: Tensor, variance: Tensor) -> Tensor:
        labelled = len(self._batch.labelled)
        return self._p_net(self._batch.inputs, None, z)[labelled - len(self.validation_nodes) : labelled]

    def trained_beside(self) -> list[nn.Module]:
        return [each.networks for each in self._stepping.values() if each.networks is not None]

    def state(self) -> dict[str, Tensor]:
        state = {"evidence": self._batch.inputs.evidence}
        for at, training in self._stepping.items():
            state |= {f"{at}.{name}": tensor for name, tensor in training.state().items()}
        return state
