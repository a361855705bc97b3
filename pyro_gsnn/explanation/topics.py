"""A history's features in topics. All windows of one quantity say much the same, so they make one reason."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyro_gsnn.evaluation.measures import in_units
from pyro_gsnn.explanation.reasons import Reason
from pyro_gsnn.features.history import FeatureSpec, History
from pyro_gsnn.features.history.names import feature_name, path_name, rows_name, span_name, value_name
from pyro_gsnn.features.history.specs import Path, Value, Window

# A topic is told by its most unusual feature. These scale how unusual the less readable ones count as.
_OF_A_FADING_WINDOW, _OF_AN_ABSENT_FLAG, _OF_A_TREND = 0.6, 0.4, 0.01


def _all_rows(path: Path) -> Path:
    """The path through all children, where it takes the latest few."""
    steps = (step._replace(way="children", latest=0) if step.latest else step for step in path.steps)
    return Path(path.start, joins=tuple(steps))


def _topic_of(spec: FeatureSpec) -> tuple[str, str]:
    """The rows that it reads, and what of them: a column, or their number, recency or age."""
    rows = path_name(_all_rows(spec.path))
    if spec.reads_labels:
        return rows, "label"
    if spec.value:
        return rows, spec.value.column or spec.value.detail
    if spec.reduction == "age":
        return rows, "recency" if spec.window.rows else "age"
    return rows, "count"


def _number(value: float) -> str:
    return in_units(value if abs(value) >= 1000 else float(f"{value:.3g}") + 0.0)


def _is_plain_count(spec: FeatureSpec) -> bool:
    return (
        spec.reduction == "count" and bool(spec.path.joins) and not (spec.path.lookups or spec.window.fades)
    )


def earlier_window(spec: FeatureSpec) -> FeatureSpec | None:
    """For a count over the latest span, the count over the span before it."""
    if _is_plain_count(spec) and spec.window.span and not spec.window.lag:
        return spec._replace(window=Window(spec.window.span, lag=spec.window.span))
    return None


def _with_readable_label(spec: FeatureSpec) -> FeatureSpec:
    """An earlier label's class is stored as a column of numbers, named such as "label = yes"."""
    if spec.reads_labels and spec.value and (name := spec.value.column.partition(" = ")[2]):
        return spec._replace(value=Value("label", "category", name))
    return spec


def _own_cell(spec: FeatureSpec, value: float, typical: float) -> str:
    assert spec.value is not None
    if not spec.value.is_flag:
        return f"{_number(value)}; {_number(typical)} is typical"
    return "not " * (not value) + ("missing" if spec.value.reading == "missing" else spec.value.detail)


def _phrase(spec: FeatureSpec, value: float, typical: float, before: float) -> str:
    """Such as "3 orders in the last 28 days, against 11 in the 28 days before; 5 is typical"."""
    rows, of_last_row = rows_name(spec.path, spec.window), spec.window == Window(rows=1)
    if math.isnan(value):
        return f"{feature_name(spec)}: none"
    if spec.is_own and spec.reduction == "age":
        return f"days since it joined {rows}: {_number(value)}; {_number(typical)} is typical"
    if _is_plain_count(spec):
        span = span_name(spec.window.span)
        against = "" if math.isnan(before) else f", against {_number(before)} in the {span} before"
        count = "1 of the" if value == 1 else _number(value)
        return f"{count} {rows}{against}; {_number(typical)} is typical"
    if spec.value and spec.value.is_flag and spec.reduction == "mean":
        if value in (0, 1) and (of_last_row or not spec.path.joins):
            return f"{value_name(spec.value)} in {rows}: {'yes' if value else 'no'}"
        return f"{feature_name(spec)}: {value:.0%}; {typical:.0%} is typical"
    name = feature_name(spec).removeprefix("mean ") if of_last_row else feature_name(spec)
    return f"{name}: {_number(value)}; {_number(typical)} is typical"


@dataclass(frozen=True, eq=False)
class Topics:
    """The features of a plan, grouped by the rows and the column that they read."""

    history: History

    @cached_property
    def _grouped(self) -> dict[tuple[str, str], list[int]]:
        grouped = defaultdict(list)
        for at, spec in enumerate(self.history.specs):
            grouped[_topic_of(spec)].append(at)
        return grouped

    @cached_property
    def features(self) -> list[list[int]]:
        """Those of each topic, by their positions."""
        return list(self._grouped.values())

    @cached_property
    def masks(self) -> np.ndarray:
        """(topics, features) which features each topic has."""
        return np.array([np.isin(np.arange(len(self.history.specs)), each) for each in self.features])

    def most_unusual(self, topic: int, table: np.ndarray) -> np.ndarray:
        """(examples,) the feature that tells the topic, for each row of the scaled ``table``."""
        features = np.array(self.features[topic])
        specs, values = [self.history.specs[at] for at in features], table[:, features]
        sizes = abs(values) * [_OF_A_FADING_WINDOW if spec.window.fades else 1 for spec in specs]
        is_flag = np.array([bool(spec.value and spec.value.is_flag) for spec in specs])
        sizes[is_flag & (values < 0)] *= _OF_AN_ABSENT_FLAG
        for at in (at for at, spec in enumerate(specs) if spec.reduction == "trend"):
            # A count is shown against the span before, which tells of its trend in plainer words.
            if (count := specs[at]._replace(reduction="count")) in specs:
                sizes[:, specs.index(count)] = sizes[:, [at, specs.index(count)]].max(axis=1)
            sizes[:, at] *= _OF_A_TREND
        return features[sizes.argmax(axis=1)]

    def reason(self, feature: int, value: float, before: float) -> Reason:
        """Without its effect.

        Args:
            value: the feature's, in the user's units.
            before: that of its ``earlier_window``; NaN if it has none.
        """
        spec, typical = self.history.specs[feature], self.history.selection.centres[feature]
        rows, name = _topic_of(spec)
        if spec.is_own and spec.value and spec.value.reading in ("number", "equals", "category", "missing"):
            return Reason("column", name, value=_own_cell(spec, value, typical))
        phrase = _phrase(_with_readable_label(spec), value, typical, before)
        return Reason("history", name, value=phrase, source=rows)
