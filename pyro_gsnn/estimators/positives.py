"""Learning from known cases: they are told from a random sample of the unlabelled nodes.

The odds of that are in proportion to the probability of being a case (Elkan and Noto 2008), if the known
cases are a random sample of all cases. Suspects that were checked and found to be no cases join the sample.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.errors import InputError
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.graph import UNKNOWN, Graph, Split
from pyro_gsnn.graph.given_labels import GivenLabels
from pyro_gsnn.graph.keys import rows_of
from pyro_gsnn.graph.periods import dates_in_words
from pyro_gsnn.nn.state import arrays_under

_SAMPLE = 1000  # nodes at least; more than the cases, so that their noise is the smaller part
_SOFTNESS = 4  # the power of a smooth cap at 1, which keeps the ranks


def _training_negatives(graph: Graph, positive: str) -> np.ndarray:
    train = graph.known_split.train
    return train[graph.labels[train] != graph.class_names.index(positive)]


def with_negatives_chosen(graph: Graph, positive: str) -> Graph:
    """The graph with its training labels of other classes than ``positive`` marked as chosen."""
    split, negatives = graph.known_split, _training_negatives(graph, positive)
    return graph.replace(split=replace(split, chosen=np.union1d(split.chosen, negatives)))


def cases_alone(graph: Graph, positive: str) -> Graph:
    """With the classes (positive, not positive). Only training nodes keep a label of the latter."""
    split = with_negatives_chosen(graph, positive).known_split
    labels = np.where(graph.labels == graph.class_names.index(positive), 0, UNKNOWN)
    labels[_training_negatives(graph, positive)] = 1
    parts = {role: rows[labels[rows] != UNKNOWN] for role, rows in split.parts().items()}
    return graph.replace(labels=labels, classes=(positive, f"not {positive}"), split=replace(split, **parts))


def _contemporaries(graph: Graph, unlabelled: np.ndarray) -> np.ndarray:
    """Those dated among the training labels. Any other would differ from the cases by its time alone."""
    assert graph.timeline is not None
    times = graph.timeline.examples.time
    of_labels = times[graph.known_split.train]
    within = unlabelled[(times[unlabelled] >= of_labels.min()) & (times[unlabelled] <= of_labels.max())]
    if len(within) < 2:
        raise InputError(
            f"The labels are known cases {dates_in_words(of_labels)}, and no unlabelled example of that time "
            "is there to tell them from. Add rows with a blank label, or of another class, for the other "
            "nodes at those dates; or make the labels with --forecast."
        )
    return within


def with_sample(graph: Graph, seed: int) -> Graph:
    """The training labels of ``cases_alone``, and unlabelled nodes in the part of the other class."""
    train, unlabelled = graph.known_split.train, np.flatnonzero(~graph.known)
    unlabelled = _contemporaries(graph, unlabelled) if graph.timeline else unlabelled
    if len(unlabelled) < 2:
        raise InputError("Every node is a known case, so there is none to find. Add the unlabelled nodes.")
    size = min(max(_SAMPLE, len(train)), len(unlabelled) // 2)
    sample = np.random.default_rng(seed).choice(unlabelled, size, replace=False)
    labels = np.full(graph.num_nodes, UNKNOWN)
    labels[train], labels[sample] = graph.labels[train], 1
    return graph.replace(labels=labels, split=Split(np.concatenate([train, sample])))


@dataclass(frozen=True, eq=False)
class Positives:
    """What a fit on known cases alone keeps.

    Attributes:
    training_labels: the cases, the checked suspects and the sample.
    keys, held_out: sampled nodes and their out-of-fold probabilities. The model itself was trained as if
        they were no cases, and would hide those that are.
    factor: from the odds to the probability of being a case; 0 if the class's share is not known.
    """

    training_labels: GivenLabels
    keys: np.ndarray
    held_out: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, graph: Graph, given: Split, rows: np.ndarray, prediction: Prediction, share: float) -> Self:
        """From a fit on the ``graph`` of ``with_sample``.

        Args:
            given: the split before the sample joined it.
            rows, prediction: the fit's out-of-fold prediction.
            share: the class's share of all nodes, or 0.
        """
        sampled, sample_size = ~np.isin(rows, given.train), len(graph.known_split.train) - len(given.train)
        held_out = prediction.probabilities[sampled]
        factor = np.array(share * sample_size / np.count_nonzero(graph.labels == 0))
        return cls(GivenLabels.of(graph), graph.keys[rows[sampled]], held_out, factor)

    def corrected(self, prediction: Prediction, keys: np.ndarray) -> Prediction:
        """``keys`` are those of the prediction's nodes."""
        probabilities, slots = prediction.probabilities.copy(), rows_of(self.keys, keys)
        probabilities[slots >= 0] = self.held_out[slots[slots >= 0]]
        return self.rescaled(replace(prediction, probabilities=probabilities))

    def rescaled(self, prediction: Prediction) -> Prediction:
        if not self.factor:
            return prediction
        case, other = prediction.probabilities.astype(np.float64).T
        ratio = self.factor * case / np.maximum(other, 1e-12)
        chance = ratio / (1 + ratio**_SOFTNESS) ** (1 / _SOFTNESS)
        return replace(prediction, probabilities=np.stack([chance, 1 - chance], axis=1).astype(np.float32))

    def state(self) -> dict[str, Tensor]:
        arrays = {f"taught.{name}": part for name, part in vars(self.training_labels).items()}
        arrays |= {
            f"positives.{name}": part for name, part in vars(self).items() if name != "training_labels"
        }
        return {name: torch.from_numpy(part) for name, part in arrays.items()}

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self | None:
        labels = arrays_under(state, "taught.")
        return cls(GivenLabels(**labels), **arrays_under(state, "positives.")) if labels else None
