"""One SVI step at a time, inside a parameter store of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyro
from pyro.infer import SVI
from pyro.optim import PyroOptim
from torch import Tensor

from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.guides import GUIDES
from pyro_gsnn.inference.objective import RecordingTraceELBO, RecordingTraceEnumELBO
from pyro_gsnn.inference.program import Program
from pyro_gsnn.training.loop import Record
from pyro_gsnn.training.optimiser import Adam
from pyro_gsnn.training.parallel import Alone


@contextmanager
def private_pyro() -> Iterator[None]:
    """Leave the caller's parameter store and settings as they are. Validation, a fifth of a step, is off."""
    with (
        pyro.get_param_store().scope(),
        pyro.settings.context(module_local_params=False),
        pyro.validation_enabled(False),
    ):
        yield


class _OneOptimiser(PyroOptim):
    """One optimiser for all parameters; Pyro's own wrapper steps a separate one for each."""

    def __init__(self, optimiser: Adam, processes: Alone) -> None:
        self.optimiser, self.processes = optimiser, processes

    def __call__(self, params: Any, *args: Any, **kwargs: Any) -> None:
        self.processes.average_gradients(self.optimiser.state)
        self.optimiser.step()
        self.optimiser.zero_grad()


class Stepper:
    """``SVI`` with ``Trace_ELBO``, or ``TraceEnum_ELBO`` for a guide that enumerates."""

    def __init__(
        self, program: Program, optimiser: Adam, label_draws: int, particles: int, processes: Alone
    ) -> None:
        """``particles`` draws are vectorised, if the guide is built in: a user's own need not allow that."""
        kind = (
            RecordingTraceEnumELBO if getattr(program.posterior, "enumerates", False) else RecordingTraceELBO
        )
        at_once = particles > 1 and type(program.posterior) in GUIDES.values() and kind is RecordingTraceELBO
        draws = label_draws * (particles if at_once else 1)
        self.elbo = kind(num_particles=draws, max_plate_nesting=1, vectorize_particles=at_once)
        self.svi = SVI(program.model, program.guide, _OneOptimiser(optimiser, processes), self.elbo)

    def step(self, batch: Batch) -> Record:
        """The loss and its terms."""
        return {"loss": self.svi.step(batch)} | self.elbo.terms

    def moments_of_z(self) -> tuple[Tensor, Tensor]:
        """The mean and variance of the last step's q(z), which spare validation a pass of the guide."""
        site = self.elbo.z_site
        try:
            mean, variance = (
                part.detach().flatten(end_dim=-2)[0] for part in (site["fn"].mean, site["fn"].variance)
            )
            return mean, variance
        except NotImplementedError:
            draws = site["value"].detach().flatten(end_dim=-2)
            return draws.mean(0), draws.var(0, correction=0)
