"""How well held-out labels are predicted as each of the filter's parameters varies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.edge_checks import feature_agreement, tampering_evidence
from pyro_gsnn.backbones.diffusion.edges import CandidateEdges
from pyro_gsnn.backbones.diffusion.filters import (
    KNOTS,
    Filter,
    column_factors,
    filter_at,
    interpolate,
    is_guarded,
    settings_table,
)
from pyro_gsnn.backbones.diffusion.operator import Diffusion, hop_weights
from pyro_gsnn.backbones.diffusion.probe import Probe, as_table
from pyro_gsnn.backbones.diffusion.votes import cross_fitted_votes
from pyro_gsnn.backbones.diffusion.walks import Walker
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.core.runtime import isolated
from pyro_gsnn.graph import Graph

_CENTRING_ROWS = 1024  # enough to estimate the mean row
_WALKS = 128  # many, since the settings that are compared differ little
_CONTRAST_NEEDS = 3.0  # nats; the parameter costs a second perceptron, so it is off unless it clearly helps
_UNRELATED_EDGES = (5.0, 2.5, 0.0, 0.0, 0.0)  # nats for each depth when neighbours' features are unrelated


@dataclass(frozen=True, eq=False)
class Profile:
    """The filter's profile likelihood, and its posterior under a standard Normal prior.

    Attributes:
        settings: (parameters, knots); a pinned parameter has its prior mean's setting at every knot.
        profiles: (parameters, knots), the log-likelihood of held-out labels, up to a constant.
        loc, scale: each coordinate's posterior mean and spread.
        hops: the longest diffusion that is worth computing.
        probe: with its penalty tuned.
        held_out_votes: (training nodes, classes), from folds that leave the node out; even where none does.
        probe_votes: the same at the probe's rows.
    """

    settings: Tensor
    profiles: Tensor
    loc: Tensor
    scale: Tensor
    hops: int
    probe: Probe
    held_out_votes: Tensor
    probe_votes: Tensor

    @property
    def parameters(self) -> Filter:
        return filter_at(self.settings, self.loc)


def profile_likelihood(
    graph: Graph,
    embedding: Tensor,
    spread: Tensor,
    candidates: CandidateEdges,
    folds: list[np.ndarray],
    options: GSNNOptions,
    sampled: bool,
) -> Profile:
    """Profile one parameter after another, each with the earlier ones at their posterior means.

    ``folds`` divide the training nodes. With ``sampled``, the probe reads rows that random walks estimate.
    """
    return _Search(graph, embedding, spread, candidates, options.hops, sampled).run(folds, options)


class _Search:
    """The tables that the search fills in."""

    def __init__(
        self,
        graph: Graph,
        embedding: Tensor,
        spread: Tensor,
        candidates: CandidateEdges,
        hops: int,
        sampled: bool,
    ) -> None:
        self._graph, self._embedding, self._spread, self._candidates = graph, embedding, spread, candidates
        self.hops, self._sampled = hops, sampled
        self.settings = settings_table(embedding.device)
        self.profiles = torch.zeros_like(self.settings)
        self._pinned: set[str] = set()

    def run(self, folds: list[np.ndarray], options: GSNNOptions) -> Profile:
        graph, device = self._graph, self._embedding.device
        for name in set(options.pin) & set(Filter._fields):
            self._pin(name)
        self._update_posterior()
        train = torch.tensor(graph.known_split.train, device=device)
        tampering = tampering_evidence(self._candidates, self._embedding, train)
        self._add("guard", torch.tensor([0, 0, 0, 0, tampering], device=device))
        # Once their edges are cut, training nodes are no guide to how the other nodes are best classified.
        guarded = is_guarded(self.parameters)
        folds = [] if guarded else folds
        self.probe = Probe.of(graph, device, options.seed, folds)
        others = torch.randperm(graph.num_nodes, device=device)[:_CENTRING_ROWS]
        self._rows = torch.cat([self.probe.rows, others])
        table = self._profile_features()
        if guarded and not self.probe.judged.any():
            self._pin("votes", knot=0)
        votes = cross_fitted_votes(self._candidates, self.parameters, self.hops, graph, folds)
        scores, at_probe = self.probe.scores(table), votes[self.probe.rows]
        self._profile("votes", lambda parameters: self.probe.evidence(scores, parameters.votes * at_probe)[0])
        posterior = self.settings, self.profiles, self.loc, self.scale
        return Profile(*posterior, self.hops, self.probe, votes[train], at_probe)

    @property
    def parameters(self) -> Filter:
        return filter_at(self.settings, self.loc)

    def _profile_features(self) -> Tensor:
        """All but the guard and the votes. Returns the probe's table at the result."""
        unrelated = min(max((0.3 - feature_agreement(self._candidates, self._embedding)) / 0.15, 0), 1)
        self._add("depth", unrelated * self.loc.new_tensor(_UNRELATED_EDGES))
        powers = self._powers(self.parameters)
        self._profile("band", partial(self._evidence_over_depths, powers))
        self._profile("depth", lambda parameters: self._evidence(self._table(powers, parameters)))
        self.hops = self._hops_that_matter()
        powers = powers[: self.hops + 1]
        self.probe = self.probe.tuned(self._table(powers, self.parameters))
        for name in ("detail", "focus"):
            self._profile(name, lambda parameters: self._evidence(self._table(powers, parameters)))
        for name in ("lookalikes", "distrust"):
            self._profile(
                name,
                lambda parameters: self._evidence(self._table(self._powers(parameters), parameters)),
                coarse=True,
            )
        table = self._table(self._powers(self.parameters), self.parameters)
        around = self._centred(self._candidates.surroundings(self._embedding, self._rows))
        self._profile(
            "contrast",
            lambda parameters: self._evidence(torch.cat([table, parameters.contrast * around], dim=1)),
        )
        contrast = self.profiles[Filter._fields.index("contrast")]
        if contrast.max() - contrast[0] < _CONTRAST_NEEDS:
            self._pin("contrast")
        return table

    def _powers(self, parameters: Filter) -> Tensor:
        diffusion = Diffusion(self._candidates, parameters, self.hops)
        source = Walker(diffusion, _WALKS) if self._sampled else diffusion
        with isolated(0, self._rows.device):  # common random numbers, so that settings differ by less noise
            return torch.stack(list(source.powers(self._embedding, self._rows)))

    def _hops_that_matter(self) -> int:
        """Hops that even a deep draw of z gives next to no weight are left out."""
        deep, wide = (filter_at(self.settings, self.loc + side * self.scale) for side in (2, -1))
        weights = hop_weights(deep._replace(band=wide.band), self.hops)
        return min(self.hops, max(2, int((weights.cumsum(0) < 0.98).sum())))

    def _table(self, powers: Tensor, parameters: Filter) -> Tensor:
        diffused = torch.tensordot(hop_weights(parameters, self.hops), powers, dims=1)
        return self._centred(diffused * column_factors(self._spread, parameters))

    def _centred(self, values: Tensor) -> Tensor:
        size = len(self.probe.rows)
        return as_table(values[:size], values[size:].mean(0))

    def _evidence(self, table: Tensor) -> Tensor:
        return self.probe.evidence(self.probe.scores(table))[0]

    def _evidence_over_depths(self, powers: Tensor, parameters: Filter) -> Tensor:
        """The best depth differs from band to band, so it is summed out."""
        index = Filter._fields.index("depth")
        evidence = [
            self._evidence(self._table(powers, parameters._replace(depth=depth)))
            for depth in self.settings[index]
        ]
        return (torch.stack(evidence) + self.profiles[index] - self.loc.new_tensor(KNOTS) ** 2 / 2).logsumexp(
            0
        )

    def _profile(self, name: str, evidence_of: Callable[[Filter], Tensor], coarse: bool = False) -> None:
        """Evaluate each distinct setting once; ``coarse`` interpolates the second and the fourth."""
        if name in self._pinned or not self.probe.judged.any():
            return
        settings = self.settings[Filter._fields.index(name)].tolist()
        found = {
            value: evidence_of(self.parameters._replace(**{name: self.loc.new_tensor(value)}))
            for value in dict.fromkeys(settings[::2] if coarse else settings)
        }
        profile = [
            found[value] if value in found else (found[settings[at - 1]] + found[settings[at + 1]]) / 2
            for at, value in enumerate(settings)
        ]
        self._add(name, torch.stack(profile))

    def _add(self, name: str, profile: Tensor) -> None:
        if name not in self._pinned:
            self.profiles[Filter._fields.index(name)] += profile - profile.max()
            self._update_posterior()

    def _pin(self, name: str, knot: int = KNOTS.index(0.0)) -> None:
        index = Filter._fields.index(name)
        self.settings[index], self.profiles[index] = self.settings[index, knot].clone(), 0
        self._pinned.add(name)
        self._update_posterior()

    def _update_posterior(self) -> None:
        grid = torch.linspace(-5, 5, 501, device=self.profiles.device)[:, None]
        density = (
            interpolate(self.profiles, grid.expand(-1, len(self.profiles))) - grid.square() / 2
        ).softmax(0)
        self.loc = (density * grid).sum(0)
        self.scale = (density * (grid - self.loc).square()).sum(0).sqrt().clamp_min(0.02)
