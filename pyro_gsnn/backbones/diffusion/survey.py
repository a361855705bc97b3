"""The evidence for z: how well held-out labels are predicted as each dial is turned."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.edge_checks import feature_agreement, tampering_evidence
from pyro_gsnn.backbones.diffusion.probe import Probe, as_table
from pyro_gsnn.backbones.diffusion.votes import spread_votes
from pyro_gsnn.graph import Graph
from pyro_gsnn.nn.dials import STOPS, Dials, column_factors, interpolate, read_dials, settings_table
from pyro_gsnn.nn.diffusion import Diffusion, hop_weights
from pyro_gsnn.nn.links import Links
from pyro_gsnn.nn.walks import Walker
from pyro_gsnn.options.gsnn import GSNNOptions
from pyro_gsnn.runtime import isolated

_CENTRING_ROWS = 1024
_WALKS = 128
_FOLDS = {False: 10, True: 3}  # fewer on a large graph, where each costs a diffusion of the labels
_CONTRAST_NEEDS = 3.0  # nats; the dial costs a second perceptron, so it is off unless it clearly helps
_UNRELATED_EDGES = (5.0, 2.5, 0.0, 0.0, 0.0)  # nats for each depth when neighbours' features are unrelated


class Survey:
    """Profiles one dial after another, each with the earlier ones at their posterior means.

    With ``sampled``, the probe reads rows that random walks estimate.

    Attributes:
        settings: (dials, stops); a pinned dial has its prior mean's setting at every stop.
        profiles: (dials, stops), the log-likelihood of held-out labels, up to a constant.
        loc, scale: each coordinate's posterior mean and spread under a standard Normal prior.
        hops: the longest diffusion that is worth computing.
        held_out_votes: votes at the probe's rows, from folds that leave the row out.
    """

    def __init__(
        self,
        graph: Graph,
        embedding: Tensor,
        spread: Tensor,
        links: Links,
        options: GSNNOptions,
        sampled: bool,
    ) -> None:
        self._embedding, self._spread, self._links, self._sampled = embedding, spread, links, sampled
        self.hops = options.hops
        device = embedding.device
        self.settings = settings_table(device)
        self.profiles = torch.zeros_like(self.settings)
        self._pinned: set[str] = set()
        for name in set(options.pin) & set(Dials._fields):
            self._pin(name)
        self._update_posterior()
        train = torch.tensor(graph.known_split.train, device=device)
        self._add("guard", torch.tensor([0, 0, 0, 0, tampering_evidence(links, train)], device=device))
        # Once their edges are cut, training nodes are no guide to how the other nodes are best classified.
        self.guarded = bool(self.dials.guard > 1)
        self.probe = Probe.of(graph, device, options.seed, 0 if self.guarded else _FOLDS[sampled])
        others = torch.randperm(graph.num_nodes, device=device)[:_CENTRING_ROWS]
        self._rows = torch.cat([self.probe.rows, others])
        self._survey()

    @property
    def dials(self) -> Dials:
        return read_dials(self.settings, self.loc)

    def _survey(self) -> None:
        unrelated = min(max((0.3 - feature_agreement(self._links, self._embedding)) / 0.15, 0), 1)
        self._add("depth", unrelated * self.loc.new_tensor(_UNRELATED_EDGES))
        powers = self._powers(self.dials)
        self._profile("band", partial(self._evidence_over_depths, powers))
        self._profile("depth", lambda dials: self._evidence(self._table(powers, dials)))
        self.hops = self._hops_that_matter()
        powers = powers[: self.hops + 1]
        self.probe = self.probe.tuned(self._table(powers, self.dials))
        for name in ("detail", "focus"):
            self._profile(name, lambda dials: self._evidence(self._table(powers, dials)))
        for name in ("lookalikes", "distrust"):
            self._profile(
                name, lambda dials: self._evidence(self._table(self._powers(dials), dials)), coarse=True
            )
        table = self._table(self._powers(self.dials), self.dials)
        around = self._centred(self._links.surroundings(self._embedding, self._rows))
        self._profile(
            "contrast", lambda dials: self._evidence(torch.cat([table, dials.contrast * around], dim=1))
        )
        contrast = self.profiles[Dials._fields.index("contrast")]
        if contrast.max() - contrast[0] < _CONTRAST_NEEDS:
            self._pin("contrast")
        if self.guarded and not self.probe.judged.any():
            self._pin("votes", stop=0)
        self.held_out_votes = self._cross_fitted_votes()
        scores = self.probe.scores(table)
        self._profile(
            "votes", lambda dials: self.probe.evidence(scores, dials.votes * self.held_out_votes)[0]
        )

    def _powers(self, dials: Dials) -> Tensor:
        diffusion = Diffusion(self._links, dials, self.hops)
        source = Walker(diffusion, _WALKS) if self._sampled else diffusion
        with isolated(0, self._rows.device):  # common random numbers, so that settings differ by less noise
            return torch.stack(list(source.powers(self._embedding, self._rows)))

    def _hops_that_matter(self) -> int:
        """Hops that even a deep draw of z gives next to no weight are left out."""
        deep, wide = (read_dials(self.settings, self.loc + side * self.scale) for side in (2, -1))
        weights = hop_weights(deep._replace(band=wide.band), self.hops)
        return min(self.hops, max(2, int((weights.cumsum(0) < 0.98).sum())))

    def _table(self, powers: Tensor, dials: Dials) -> Tensor:
        diffused = torch.tensordot(hop_weights(dials, self.hops), powers, dims=1)
        return self._centred(diffused * column_factors(self._spread, dials))

    def _centred(self, values: Tensor) -> Tensor:
        size = len(self.probe.rows)
        return as_table(values[:size], values[size:].mean(0))

    def _evidence(self, table: Tensor) -> Tensor:
        return self.probe.evidence(self.probe.scores(table))[0]

    def _evidence_over_depths(self, powers: Tensor, dials: Dials) -> Tensor:
        """The best depth differs from band to band, so it is summed out."""
        index = Dials._fields.index("depth")
        evidence = [
            self._evidence(self._table(powers, dials._replace(depth=depth))) for depth in self.settings[index]
        ]
        return (torch.stack(evidence) + self.profiles[index] - self.loc.new_tensor(STOPS) ** 2 / 2).logsumexp(
            0
        )

    def _cross_fitted_votes(self) -> Tensor:
        probe = self.probe
        votes = partial(spread_votes, self._links, self.dials, self.hops, probe.rows)
        per_fit = [votes(probe.targets * member[:, None])[probe.rows] for member in probe.member]
        return probe.held_out(torch.stack(per_fit))

    def _profile(self, name: str, evidence_of: Callable[[Dials], Tensor], coarse: bool = False) -> None:
        """Evaluate each distinct setting once; ``coarse`` interpolates the second and the fourth."""
        if name in self._pinned or not self.probe.judged.any():
            return
        settings = self.settings[Dials._fields.index(name)].tolist()
        found = {
            value: evidence_of(self.dials._replace(**{name: self.loc.new_tensor(value)}))
            for value in dict.fromkeys(settings[::2] if coarse else settings)
        }
        profile = [
            found[value] if value in found else (found[settings[at - 1]] + found[settings[at + 1]]) / 2
            for at, value in enumerate(settings)
        ]
        self._add(name, torch.stack(profile))

    def _add(self, name: str, profile: Tensor) -> None:
        if name not in self._pinned:
            self.profiles[Dials._fields.index(name)] += profile - profile.max()
            self._update_posterior()

    def _pin(self, name: str, stop: int = STOPS.index(0.0)) -> None:
        index = Dials._fields.index(name)
        self.settings[index], self.profiles[index] = self.settings[index, stop].clone(), 0
        self._pinned.add(name)
        self._update_posterior()

    def _update_posterior(self) -> None:
        grid = torch.linspace(-5, 5, 501, device=self.profiles.device)[:, None]
        density = (
            interpolate(self.profiles, grid.expand(-1, len(self.profiles))) - grid.square() / 2
        ).softmax(0)
        self.loc = (density * grid).sum(0)
        self.scale = (density * (grid - self.loc).square()).sum(0).sqrt().clamp_min(0.02)
