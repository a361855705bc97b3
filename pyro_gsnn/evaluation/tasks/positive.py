"""Finding the nodes of one class, from labels of every class or from known cases alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pyro_gsnn.core.metrics import auroc, average_precision, binary_reliability, hits_in_top, log_loss
from pyro_gsnn.evaluation.held_out import HeldOut, Plan
from pyro_gsnn.evaluation.measures import Measure
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.evaluation.tasks import columns
from pyro_gsnn.evaluation.tasks.base import BaseTask
from pyro_gsnn.evaluation.tasks.classes import OneClassEach
from pyro_gsnn.graph import UNKNOWN, Graph

NEXT = 100
"""How many nodes the user is taken to look into."""

_MOST_TO_RANK_AMONG = 8000  # unlabelled nodes; 80 of them then mark the top 1%
_FEWEST_AS_OTHERS = 200  # unlabelled nodes that stand in for the other class in a simple model
_CASE, _OTHER = 0, 1


@dataclass(frozen=True)
class PositiveTask(OneClassEach):
    """``position`` is that of the class to find, in ``classes``."""

    position: int

    name = "positive"
    constant_rival = "random_order", "picking at random"

    @property
    def positive(self) -> str:
        return self.classes[self.position]

    def chance(self, prediction: Prediction) -> np.ndarray:
        """What the nodes are ranked by."""
        return prediction.probabilities[:, self.position]

    def ranked(self, prediction: Prediction, rows: np.ndarray) -> np.ndarray:
        """These rows, the likeliest first."""
        return rows[np.argsort(-self.chance(prediction)[rows], kind="stable")]

    def doubt(self, prediction: Prediction) -> np.ndarray:
        return 1 - abs(2 * self.chance(prediction) - 1)

    def top(self, count: int) -> int:
        """The k of precision and recall among ``count`` labels: a tenth of them, up to ``NEXT``."""
        return int(np.clip(count // 10, 1, NEXT))

    def _cases(self, labels: np.ndarray) -> int:
        return int((labels == self.position).sum())

    def _by(self, score: Any, prediction: Prediction, labels: np.ndarray) -> float:
        hits = labels == self.position
        return score(self.chance(prediction), hits) if hits.any() else math.nan

    def measures(self, count: int) -> list[Measure]:
        k = self.top(count)
        precision = partial(self._by, lambda chance, hits: hits_in_top(chance, hits, k) / k)
        recall = partial(self._by, lambda chance, hits: hits_in_top(chance, hits, k) / int(hits.sum()))
        return [
            Measure("average_precision", "average precision", partial(self._by, average_precision)),
            Measure("precision_at_k", f"precision in the top {k}", precision, lambda _: k, decides=False),
            Measure("recall_at_k", f"recall in the top {k}", recall, self._cases, decides=False),
            Measure("auroc", "AUROC", partial(self._by, auroc)),
        ]

    def other_scores(self, prediction: Prediction, labels: np.ndarray) -> dict[str, float]:
        chance, hits = self.chance(prediction), labels == self.position
        return {
            "nll": log_loss(np.where(hits, chance, 1 - chance)),
            "ece": binary_reliability(chance, hits).ece,
            "k": self.top(len(labels)),
            "positives": self._cases(labels),
        }

    def claim(self, scores: dict[str, float]) -> str:
        return (
            f"held-out {self.positive!r} {self.noun} are found with an average precision of "
            f"{scores['average_precision']:.2f}"
        )

    def caveats(self, evidence: HeldOut, graph: Graph) -> Iterator[str]:
        counts = self.counts(evidence.labels)
        yield from self.too_few_to_judge(counts, evidence, np.arange(len(counts)) == self.position)

    def outlook(self, prediction: Prediction, unlabelled: np.ndarray) -> dict[str, float]:
        chance = self.chance(prediction)[self.ranked(prediction, unlabelled)].astype(np.float64)
        return {
            f"expected_in_next_{NEXT}": float(chance[:NEXT].sum()),
            "expected_in_all": float(chance.sum()),
        }

    def overview(self, prediction: Prediction, unlabelled: np.ndarray) -> str:
        if not len(unlabelled):
            return "Every node has a label, so none is ranked."
        soon, in_all = self.outlook(prediction, unlabelled).values()
        return self.expectation(soon, in_all, len(unlabelled))

    def expectation(self, soon: float, in_all: float, unlabelled: int) -> str:
        """The ``outlook`` in words."""
        return (
            f"By the model's probabilities, expect about {soon:,.0f} {self.positive!r} among the next "
            f"{min(NEXT, unlabelled)} {self.noun} by the column rank, and {in_all:,.0f} among all "
            f"{unlabelled:,} unlabelled ones."
        )

    def ranks(self, prediction: Prediction, *rankings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of all ``rankings``, and the place of each in its own, from 1."""
        rows = np.concatenate([self.ranked(prediction, each) for each in rankings])
        return rows, np.concatenate([np.arange(1, len(each) + 1) for each in rankings])

    def details(self, prediction: Prediction, *rankings: np.ndarray) -> dict[str, Any]:
        rank = columns.at_rows(*self.ranks(prediction, *rankings), len(prediction.probabilities))
        return {"rank": rank} | super().details(prediction)


def _sample(num_nodes: int, left_out: np.ndarray, most: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(np.delete(np.arange(num_nodes), left_out))[:most]


def _with_contemporaries(plan: Plan, others: np.ndarray) -> Plan:
    """Each fold of cases is ranked among those of the shuffled ``others`` that lie within its own dates."""
    assert plan.examples is not None
    times, most, folds = plan.examples.time, _MOST_TO_RANK_AMONG // len(plan.folds), []
    for fold in plan.folds:
        within = (times[others] >= times[fold].min()) & (times[others] <= times[fold].max())
        folds.append(np.union1d(fold, others[within][:most]))
    return replace(plan, folds=tuple(folds))


def _recall_in_top(share: float, chance: np.ndarray, hits: np.ndarray) -> float:
    """The cases' mean chance of a place among this share of the other nodes, with ties broken at random."""
    others = np.sort(chance[~hits])
    below, not_above = (np.searchsorted(others, chance[hits], side) for side in ("left", "right"))
    places = share * (len(others) + 1) - (len(others) - not_above)
    return float(np.clip(places / (not_above - below + 1), 0, 1).mean())


@dataclass(frozen=True)
class PositiveUnlabelledTask(PositiveTask):
    """The classes are the one to find and "not" it. Held-out cases are ranked among unlabelled nodes.

    No random sample of non-cases is known, so precision can't be measured; recall can.

    Attributes:
        share_is_known: whether the class's share of all nodes was stated, so that scores are probabilities.
        checked: how many labels of other classes the fit had.
    """

    share_is_known: bool
    checked: int = 0

    name = "positive-unlabelled"

    def in_own_terms(self, graph: Graph) -> np.ndarray:
        """Test labels may name other classes."""
        return np.where(super().in_own_terms(graph) == _CASE, _CASE, np.where(graph.known, _OTHER, UNKNOWN))

    def examples(self, rows: np.ndarray, labels: np.ndarray, num_nodes: int) -> tuple[np.ndarray, np.ndarray]:
        others = _sample(num_nodes, rows, max(5 * len(rows), _FEWEST_AS_OTHERS), seed=1)
        return np.concatenate([rows, others]), np.concatenate([labels, np.full(len(others), _OTHER)])

    def completed(self, plan: Plan, graph: Graph) -> Plan:
        """Each fold gets unlabelled nodes of its own, so that one fit scores both sides of a comparison."""
        held = np.concatenate(plan.folds)
        if (self.in_own_terms(graph)[held] == _OTHER).any():
            return plan
        left_out = np.union1d(held, graph.known_split.visible)
        if plan.examples is not None:  # A fit's own forward folds hold a part of its sample already.
            others = _sample(graph.num_nodes, left_out, graph.num_nodes, seed=0)
            return plan if plan.within_fit else _with_contemporaries(plan, others)
        others = _sample(graph.num_nodes, left_out, _MOST_TO_RANK_AMONG, seed=0)
        count = len(plan.folds)
        return replace(
            plan, folds=tuple(np.union1d(fold, others[at::count]) for at, fold in enumerate(plan.folds))
        )

    def judging(self, labels: np.ndarray) -> BaseTask[Prediction]:
        return PositiveTask(self.classes, _CASE, noun=self.noun) if (labels == _OTHER).any() else self

    def measures(self, count: int) -> list[Measure]:
        recalls = [
            Measure(
                f"recall_in_top_{percent}_percent",
                f"recall in the top {percent}%",
                partial(self._by, partial(_recall_in_top, percent / 100)),
                self._cases,
                decides=False,
            )
            for percent in (1, 10)
        ]
        return [Measure("auroc", "AUROC", partial(self._by, auroc)), *recalls]

    def other_scores(self, prediction: Prediction, labels: np.ndarray) -> dict[str, float]:
        return {"labels": self._cases(labels)}

    def claim(self, scores: dict[str, float]) -> str:
        return (
            f"on average a held-out {self.positive!r} ranks above {scores['auroc']:.0%} of the unlabelled "
            f"{self.noun}"
        )

    def outlook(self, prediction: Prediction, unlabelled: np.ndarray) -> dict[str, float]:
        return super().outlook(prediction, unlabelled) if self.share_is_known else {}

    def overview(self, prediction: Prediction, unlabelled: np.ndarray) -> str:
        start = (
            f"Only {self.positive!r} was labelled, so the other {self.noun} count as unlabelled, not as "
            "negative."
        )
        if self.checked:
            start = (
                f"The {self.checked:,} label(s) that are not {self.positive!r} were taken for checked "
                "suspects, which can't stand for the other nodes, so the cases were told from unlabelled "
                "nodes too. If the labels are a random sample, fit without --positive."
            )
        if self.share_is_known:
            return f"{start} {super().overview(prediction, unlabelled)}"
        return (
            f"{start} The scores rank them (the column rank), but are no probabilities: those need the "
            "class's share of all nodes, from --class-prior."
        )
