"""Everything that the uncertainty functions say about one prediction, as columns and metrics."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pyro_gsnn.core.metrics import auroc
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.held_out import labelled_test_nodes
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.given_labels import labels_among
from pyro_gsnn.uncertainty.active_learning import Queries, find_queries
from pyro_gsnn.uncertainty.analysis import analyse
from pyro_gsnn.uncertainty.novel import Novelty, find_novelty
from pyro_gsnn.uncertainty.sets import PredictionSets, find_sets
from pyro_gsnn.uncertainty.suspects import SuspectLabels, find_suspects

FIRST_QUERIES = 20
SUSPECT_ABOVE = 0.5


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
class Review:
    """Test labels serve ``check`` and ``novelty_auroc`` alone.

    Attributes:
        check: the sets on the test labels, or else on the calibration labels.
        novelty_auroc: for telling test nodes of classes without a given label from the others.
    """

    novelty: Novelty
    queries: Queries
    suspects: SuspectLabels
    sets: PredictionSets | None
    check: SetCheck | None
    novelty_auroc: float | None

    @classmethod
    def of(
        cls, classifier: Classifier[Any], graph: Graph, probabilities: np.ndarray, coverage: float | None
    ) -> Self:
        analysis = analyse(classifier, graph, probabilities)
        novelty, sets, check = (
            find_novelty(analysis),
            find_sets(analysis, coverage) if coverage else None,
            None,
        )
        test = labelled_test_nodes(graph)
        labels = labels_among(classifier.classes_, graph)[test]
        if sets and (scored := labels >= 0).any():
            check = SetCheck.of("test", sets.members[test[scored]], labels[scored])
        elif sets and len(sets.calibration):
            check = SetCheck.of("calibration", sets.members[sets.calibration], sets.calibration_labels)
        unseen = ~np.isin(labels, analysis.fitted.labels[analysis.fitted.known_split.visible])
        found = auroc(novelty.scores[test], unseen) if 0 < unseen.sum() < len(test) else None
        return cls(novelty, find_queries(analysis), find_suspects(analysis), sets, check, found)

    @property
    def set_sizes(self) -> np.ndarray:
        """Of the unlabelled nodes, or of all if there are none."""
        assert self.sets is not None
        sizes = self.sets.members.sum(axis=1)
        return sizes[self.queries.rows] if len(self.queries.rows) else sizes

    @property
    def num_suspects(self) -> int:
        return int((self.suspects.doubt > SUSPECT_ABOVE).sum())

    def metrics(self) -> dict[str, float]:
        found = {
            "outlying_share": self.novelty.outlying,
            "test_novelty_auroc": self.novelty_auroc,
            "label_next_gain": float(self.queries.gains[:FIRST_QUERIES].sum()),
            "suspect_labels": self.num_suspects,
        }
        if self.sets:
            sizes = self.set_sizes
            found |= {"set_size": float(sizes.mean()), "empty_sets": float((sizes == 0).mean())}
            found["calibration_labels"] = len(self.sets.calibration)
        if self.check and self.check.basis == "test":
            found |= {f"test_{name}": value for name, value in self.check.metrics().items()}
        return {name: value for name, value in found.items() if value is not None}

    def sentences(self) -> Iterator[str]:
        if self.sets:
            tested = self.check.metrics()["coverage"] if self.check and self.check.basis == "test" else None
            level, labels = 100 * self.sets.coverage, len(self.sets.calibration)
            yield (
                f"The {level:g}% prediction sets hold {self.set_sizes.mean():.2f} classes on average. "
                f"They were sized on {labels:,} labels that the fit did not see"
                + ("." if tested is None else f", and cover {tested:.1%} of the test labels.")
            )
        if count := self.num_suspects:
            looks = "label looks" if count == 1 else "labels look"
            yield f"{count:,} given {looks} doubtful: see the report, or the column label_doubt."
