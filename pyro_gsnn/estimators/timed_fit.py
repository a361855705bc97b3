"""What a fit with times keeps, so that later predictions can be checked and given sets without its labels."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.evaluation.prediction import NumberPrediction, Prediction
from pyro_gsnn.features.drift import InputProfile
from pyro_gsnn.features.history.specs import FeatureSpec
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.database import TIME
from pyro_gsnn.graph.periods import recent
from pyro_gsnn.nn.state import arrays_under


def nonconformity(prediction: NumberPrediction | Prediction, labels: np.ndarray) -> np.ndarray:
    """(labels,) how badly each was predicted."""
    if isinstance(prediction, NumberPrediction):
        return prediction.scores(labels)
    return -prediction.probabilities[np.arange(len(labels)), labels]


@dataclass(frozen=True, eq=False)
class TimedFit:
    """It is saved with the model.

    Attributes:
        known_until: when the last label of the fit became known.
        spacing: the longer of the horizon and the usual time between the labels' dates.
        profile: of the labelled examples' features.
        errors: the ``nonconformity`` of the latest labels, each by a fit on earlier ones.
    """

    known_until: np.datetime64
    spacing: np.timedelta64
    profile: InputProfile
    errors: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, labelled: Graph, specs: list[FeatureSpec]) -> Self:
        """From the graph of the labelled examples alone, with their features."""
        assert labelled.timeline is not None and labelled.features is not None
        examples = labelled.timeline.examples
        gaps = np.diff(np.unique(examples.time))
        spacing = max(examples.horizon, np.median(gaps)) if len(gaps) else examples.horizon
        features = labelled.features if specs else np.empty((labelled.num_nodes, 0), np.float32)
        return cls(examples.known_from.max(), spacing, InputProfile.fit(labelled.timeline, features, specs))

    def with_errors(self, graph: Graph, scored: list[tuple[np.ndarray, Any]]) -> Self:
        """From pairs of the graph's rows and a prediction for them that did not see their labels."""
        assert graph.timeline is not None
        if not scored or graph.task == "multi-label":
            return self
        errors = np.concatenate([nonconformity(guess, graph.labels[rows]) for rows, guess in scored])
        rows = np.concatenate([rows for rows, _ in scored])
        kept = recent(graph.timeline.examples.time[rows], graph.labels[rows])
        return replace(self, errors=errors[kept].astype(np.float64))

    def state(self) -> dict[str, Tensor]:
        times = np.array([self.known_until.astype(np.int64), self.spacing.astype(np.int64)])
        arrays = {"times": times, "errors": self.errors}
        arrays |= {f"profile.{name}": part for name, part in vars(self.profile).items()}
        return {f"timed.{name}": torch.from_numpy(part) for name, part in arrays.items()}

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self | None:
        """Undo ``state``; None for a model without times."""
        if not (arrays := arrays_under(state, "timed.")):
            return None
        known_until, spacing = arrays["times"]
        profile = InputProfile(**arrays_under(state, "timed.profile."))
        return cls(known_until.astype(TIME), spacing.astype("timedelta64[us]"), profile, arrays["errors"])
