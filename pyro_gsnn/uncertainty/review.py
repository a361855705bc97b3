"""Everything that the uncertainty functions say about one prediction, as columns and metrics."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from pyro_gsnn.core.metrics import auroc
from pyro_gsnn.evaluation.held_out import labelled_test_nodes
from pyro_gsnn.evaluation.measures import in_units
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.periods import rankings
from pyro_gsnn.uncertainty.active_learning import Queries, find_queries
from pyro_gsnn.uncertainty.analysis import Analysis
from pyro_gsnn.uncertainty.intervals import PredictionIntervals, far_outside_labels, find_intervals
from pyro_gsnn.uncertainty.novel import Novelty, find_novelty
from pyro_gsnn.uncertainty.sets import PredictionSets, find_sets
from pyro_gsnn.uncertainty.suspects import SuspectLabels, find_suspects, no_suspects

FIRST_QUERIES = 20  # about what one labels in a sitting
SUSPECT_ABOVE = 0.5  # more likely wrong than right


@dataclass(frozen=True, eq=False)
class SetCheck:
    """How the sets fared on labelled nodes: for each class, its labels and those that their set holds."""

    basis: str
    labels: np.ndarray
    covered: np.ndarray
    mean_size: float
    empty: float

    @classmethod
    def of(cls, basis: str, members: np.ndarray, labels: np.ndarray) -> Self:
        """``members`` has a row for each label."""
        classes, sizes = members.shape[1], members.sum(axis=1)
        covered = np.bincount(labels[members[np.arange(len(labels)), labels]], minlength=classes)
        counts = np.bincount(labels, minlength=classes)
        return cls(basis, counts, covered, float(sizes.mean()), float((sizes == 0).mean()))

    def metrics(self) -> dict[str, float]:
        shares = self.covered[self.labels > 0] / self.labels[self.labels > 0]
        return {
            "coverage": float(self.covered.sum() / self.labels.sum()),
            "worst_class_coverage": float(shares.min()),
            "set_size": self.mean_size,
            "empty_sets": self.empty,
        }


@dataclass(frozen=True, eq=False)
class IntervalCheck:
    """How the intervals fared: for each third of the degrees, its test labels and those covered."""

    labels: np.ndarray
    covered: np.ndarray

    @classmethod
    def of(cls, intervals: PredictionIntervals, rows: np.ndarray, values: np.ndarray) -> Self:
        thirds, covered = intervals.thirds[rows], intervals.covers(rows, values)
        return cls(np.bincount(thirds, minlength=3), np.bincount(thirds[covered], minlength=3))

    def metrics(self) -> dict[str, float]:
        thirds = zip(("low", "middle", "high"), self.covered.tolist(), self.labels.tolist(), strict=True)
        by_degree = {f"coverage_{name}_degree": hits / count for name, hits, count in thirds if count}
        return {"coverage": float(self.covered.sum() / self.labels.sum())} | by_degree


def _check_sets(sets: PredictionSets, test: np.ndarray, labels: np.ndarray) -> SetCheck | None:
    if len(test):
        return SetCheck.of("test", sets.members[test], labels)
    rows = sets.calibration
    return SetCheck.of("calibration", sets.members[rows], sets.calibration_labels) if len(rows) else None


def _novelty_auroc(analysis: Analysis, graph: Graph, novelty: Novelty) -> float | None:
    if not graph.task == analysis.fitted.task == "class":
        return None
    test, fitted = labelled_test_nodes(graph), analysis.fitted
    unseen = ~np.isin(analysis.task.in_own_terms(graph)[test], fitted.labels[fitted.known_split.visible])
    return auroc(novelty.scores[test], unseen) if 0 < unseen.sum() < len(test) else None


@dataclass(frozen=True, eq=False)
class Review:
    """With a coverage, classes get ``sets`` and numbers ``intervals``. Test labels serve only the last three.

    Attributes:
        rankings: the unlabelled rows; with times, those of each date apart, the latest last.
        timed: whether the graph has times. It then has no queries and no suspects.
        check: the sets on the test labels, or else on the calibration labels.
        novelty_auroc: for telling test nodes of classes without a given label from the others.
    """

    rankings: list[np.ndarray]
    timed: bool
    novelty: Novelty
    queries: Queries
    suspects: SuspectLabels
    sets: PredictionSets | None
    intervals: PredictionIntervals | None
    check: SetCheck | None
    interval_check: IntervalCheck | None
    novelty_auroc: float | None
    range_warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, analysis: Analysis, graph: Graph, coverage: float | None) -> Self:
        """``graph`` is the one that was analysed, with its test labels."""
        novelty, scored = find_novelty(analysis), analysis.task.relabelled(graph)
        test = labelled_test_nodes(scored)
        sets = find_sets(analysis, coverage) if coverage and scored.task == "class" else None
        intervals = find_intervals(analysis, coverage) if coverage and scored.task == "number" else None
        if graph.timeline:
            ranked = rankings(graph.timeline.examples, analysis.unlabelled)
            queries, suspects = Queries(np.empty(0, np.int64), np.empty(0)), no_suspects(analysis)
        else:
            ranked, queries, suspects = [analysis.unlabelled], find_queries(analysis), find_suspects(analysis)
        return cls(
            ranked,
            graph.timeline is not None,
            novelty,
            queries,
            suspects,
            sets,
            intervals,
            _check_sets(sets, test, scored.labels[test]) if sets else None,
            IntervalCheck.of(intervals, test, scored.labels[test]) if intervals and len(test) else None,
            _novelty_auroc(analysis, graph, novelty),
            list(far_outside_labels(analysis)),
        )

    @property
    def unlabelled(self) -> np.ndarray:
        """The sorted rows without a given label, test nodes among them."""
        return np.sort(np.concatenate(self.rankings))

    @property
    def warnings(self) -> list[str]:
        conformal = self.sets or self.intervals
        return [*self.range_warnings, *(conformal.warnings if conformal else [])]

    @property
    def interval_width(self) -> float:
        """The median, over the unlabelled nodes, or over all if there are none."""
        assert self.intervals is not None
        widths = self.intervals.high - self.intervals.low
        return float(np.median(widths[self.unlabelled] if len(self.unlabelled) else widths))

    @property
    def set_sizes(self) -> np.ndarray:
        """Of the unlabelled nodes, or of all if there are none."""
        assert self.sets is not None
        sizes = self.sets.members.sum(axis=1)
        return sizes[self.unlabelled] if len(self.unlabelled) else sizes

    @property
    def num_suspects(self) -> int:
        return int((self.suspects.doubt > SUSPECT_ABOVE).sum())

    def metrics(self) -> dict[str, float]:
        found = {"outlying_share": self.novelty.outlying, "test_novelty_auroc": self.novelty_auroc}
        if not self.timed:
            found["label_next_gain"] = float(self.queries.gains[:FIRST_QUERIES].sum())
            found["suspect_labels"] = self.num_suspects
        if self.sets:
            sizes = self.set_sizes
            found |= {"set_size": float(sizes.mean()), "empty_sets": float((sizes == 0).mean())}
            found["calibration_labels"] = self.sets.sized_on
        if self.intervals:
            found["interval_width"] = self.interval_width
            found["calibration_labels"] = self.intervals.sized_on
        found |= {f"test_{name}": value for name, value in self._tested().items()}
        return {name: value for name, value in found.items() if value is not None}

    def _tested(self) -> dict[str, float]:
        check = self.check if self.check and self.check.basis == "test" else self.interval_check
        found = check.metrics() if check else {}
        return {name: value for name, value in found.items() if not (self.timed and "degree" in name)}

    def sentences(self) -> Iterator[str]:
        if conformal := self.sets or self.intervals:
            size = (
                f"sets hold {self.set_sizes.mean():.2f} classes on average"
                if self.sets
                else f"intervals have a median width of {in_units(self.interval_width)}"
            )
            tested = self._tested().get("coverage")
            basis = "recent labels, each predicted from earlier ones"
            basis = basis if self.timed else "labels that the fit did not see"
            yield (
                f"The {100 * conformal.coverage:g}% prediction {size}. "
                f"They were sized on {conformal.sized_on:,} {basis}"
                + ("." if tested is None else f", and cover {tested:.1%} of the test labels.")
            )
        if self.timed:
            yield "With times, label_next and label_doubt are off: they would judge examples by later ones."
        if count := self.num_suspects:
            looks = "label looks" if count == 1 else "labels look"
            yield f"{count:,} given {looks} doubtful: see the column label_doubt."
