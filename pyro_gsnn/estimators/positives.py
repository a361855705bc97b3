"""Learning from known cases alone: they are told from a random sample of the unlabelled nodes.

The odds of that are in proportion to the probability of being a case (Elkan and Noto 2008), if the known
cases are a random sample of all cases.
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
from pyro_gsnn.nn.state import arrays_under

_SAMPLE = 1000  # nodes at least; more than the cases, so that their noise is the smaller part
_SOFTNESS = 4  # the power of a smooth cap at 1, which keeps the ranks


def cases_alone(graph: Graph, positive: str) -> Graph:
    """With the classes (positive, not positive), and no labels but the former's."""
    labels = np.where(graph.labels == graph.class_names.index(positive), 0, UNKNOWN)
    parts = {role: rows[labels[rows] == 0] for role, rows in graph.known_split.parts().items()}
    return graph.replace(labels=labels, classes=(positive, f"not {positive}"), split=Split(**parts))


def with_sample(graph: Graph, seed: int) -> Graph:
    """The training cases, and unlabelled nodes in the part of the other class."""
    cases, unlabelled = graph.known_split.train, np.flatnonzero(~graph.known)
    if len(unlabelled) < 2:
        raise InputError("Every node is a known case, so there is none to find. Add the unlabelled nodes.")
    size = min(max(_SAMPLE, len(cases)), len(unlabelled) // 2)
    sample = np.random.default_rng(seed).choice(unlabelled, size, replace=False)
    labels = np.full(graph.num_nodes, UNKNOWN)
    labels[cases], labels[sample] = 0, 1
    return graph.replace(labels=labels, split=Split(np.concatenate([cases, sample])))


@dataclass(frozen=True, eq=False)
class Positives:
    """What a fit on known cases alone keeps.

    Attributes:
    training_labels: the cases and the sample.
    keys, held_out: sampled nodes and their out-of-fold probabilities. The model itself was trained as if
        they were no cases, and would hide those that are.
    factor: from the odds to the probability of being a case; 0 if the class's share is not known.
    """

    training_labels: GivenLabels
    keys: np.ndarray
    held_out: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, graph: Graph, rows: np.ndarray, prediction: Prediction, share: float) -> Self:
        """``graph`` is that of ``with_sample``; the prediction is out-of-fold, for these rows."""
        sampled, counts = graph.labels[rows] == 1, np.bincount(graph.labels[graph.known_split.train])
        held_out, factor = prediction.probabilities[sampled], np.array(share * counts[1] / counts[0])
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
