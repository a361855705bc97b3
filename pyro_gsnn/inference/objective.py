"""Eq. 10 in two weightings of one model and guide. They differ in site scales and one stop-gradient."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from pyro.distributions.util import is_identically_zero
from pyro.infer import Trace_ELBO, TraceEnum_ELBO
from pyro.poutine.messenger import Messenger
from torch import Tensor

from pyro_gsnn.inference.batch import Batch

TERMS = ("nll_labelled", "nll_unlabelled", "log_q_unlabelled", "z_term", "supervision", "nll_held_out")
_TERM_OF_MODEL_SITE = {"y_L": "nll_labelled", "y_U": "nll_unlabelled", "held_out": "nll_held_out"}
_TERM_OF_GUIDE_SITE = {"y_U": "log_q_unlabelled", "supervision": "supervision"}


@dataclass(frozen=True)
class Objective:
    """``balanced`` averages over L and over U, as the release does; ``elbo`` is the true bound.

    Attributes:
        z_draws: Algorithm 1's n.
        alpha: the weight of q_net1's supervised term under ``elbo``; None is M2's 0.1 N / |L|.
        out_of_fold: L is scored by fits that never saw it, so each label is evidence in full.
    """

    name: str
    z_draws: int = 1
    alpha: float | None = None
    unlabelled_weight: float = 1.0
    out_of_fold: bool = False

    @property
    def trains_q_net1_on_unlabelled(self) -> bool:
        return self.name == "elbo" or self.out_of_fold

    def weight_decay(self, rate: float, batch: Batch) -> float:
        """The true bound is about |L| times larger, so the same rate would do that much less."""
        return rate * batch.totals[0] if self.name == "elbo" else rate

    def scales(self, batch: Batch) -> Messenger:
        labelled, unlabelled = (max(total, 1) for total in batch.totals)
        if self.name == "elbo":
            scales = {"supervision": self.alpha or 0.1 * sum(batch.totals) / labelled}
        else:
            scales = {"y_U": 1 / unlabelled, "supervision": 1 / labelled}
            scales["y_L"] = 1.0 if self.out_of_fold else 1 / labelled
        scales["y_U"] = scales.get("y_U", 1.0) * self.unlabelled_weight
        return _ScaleSites(scales | {"z": 1 / self.z_draws})


class _ScaleSites(Messenger):
    """``poutine.scale`` by site name, so that a guide needn't know the objective."""

    def __init__(self, scales: dict[str, float]) -> None:
        super().__init__()
        self.scales = scales

    def _pyro_sample(self, msg: dict[str, Any]) -> None:
        msg["scale"] = msg["scale"] * self.scales.get(msg["name"], 1.0)


class _RecordsTerms:
    """Keeps the ``terms`` of the last loss, which add up to it, and the last distribution of z."""

    num_particles: int
    terms: dict[str, float]
    z_site: dict[str, Any]
    _parts: list[tuple[str, int, Tensor]]

    def loss_and_grads(self, model: Any, guide: Any, *args: Any) -> float:
        """Pyro's own takes gradients only if weights are declared in each step, which costs a tenth of it."""
        self._backward(model, guide, *args)
        self.terms = dict.fromkeys(TERMS, 0.0)
        with torch.no_grad():
            totals = torch.stack([total for *_, total in self._parts]).tolist()  # the one wait for a GPU
        for (term, sign, _), total in zip(self._parts, totals, strict=True):
            self.terms[term] += sign * total / self.num_particles
        return sum(self.terms.values())

    def _backward(self, model: Any, guide: Any, *args: Any) -> None:
        self.differentiable_loss(model, guide, *args).backward()  # type: ignore[attr-defined]

    def _get_traces(self, *args: Any) -> Iterator[tuple[Any, Any]]:
        self._parts = []
        for model_trace, guide_trace in super()._get_traces(*args):  # type: ignore[misc]
            self._record(model_trace.nodes, guide_trace.nodes)
            yield model_trace, guide_trace

    def _record(self, model_sites: dict[str, Any], guide_sites: dict[str, Any]) -> None:
        self.z_site = guide_sites["z"]
        enumerated = guide_sites["y_U"]["infer"].get("enumerate")
        signed = (model_sites, _TERM_OF_MODEL_SITE, -1), (guide_sites, _TERM_OF_GUIDE_SITE, 1)
        for sites, term_of, sign in signed:
            for name, site in sites.items():
                if site["type"] != "sample":
                    continue
                total: Tensor = site["log_prob_sum"]
                if enumerated and name == "y_U":
                    total = (site["log_prob"] * guide_sites[name]["unscaled_log_prob"].exp()).sum()
                self._parts.append((term_of.get(name, "z_term"), sign, total))


class RecordingTraceELBO(_RecordsTerms, Trace_ELBO):
    def _backward(self, model: Any, guide: Any, *args: Any) -> None:
        """Pyro's own surrogate reads each site's sum into a float, and on a GPU each read is a wait."""
        traces = list(self._get_traces(model, guide, args, {}))
        if all(_reparameterised(guide_trace) for _, guide_trace in traces):
            signed = [(sign, total) for _, sign, total in self._parts if total.requires_grad]
        else:
            signed = [(1, self._differentiable_loss_particle(*pair)[1]) for pair in traces]
        if signed:  # Gradients that are handed to ``backward`` would make it import sympy.
            (torch.stack([sign * total for sign, total in signed]).sum() / self.num_particles).backward()


def _reparameterised(guide_trace: Any) -> bool:
    """Then the surrogate is the loss itself, with no score-function term."""
    sites = (site for site in guide_trace.nodes.values() if site["type"] == "sample")
    return all(is_identically_zero(site["score_parts"].score_function) for site in sites)


class RecordingTraceEnumELBO(_RecordsTerms, TraceEnum_ELBO):
    pass
