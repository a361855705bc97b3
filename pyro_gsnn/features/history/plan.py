"""The fitted plan that turns a timeline into a table of features."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from pyro_gsnn.errors import InputError
from pyro_gsnn.features.history.aggregate import aggregate
from pyro_gsnn.features.history.labels import EarlierLabels, label_classes
from pyro_gsnn.features.history.names import feature_name, rows_name
from pyro_gsnn.features.history.selection import Selection, scaled, select
from pyro_gsnn.features.history.specs import LABELS, FeatureSpec
from pyro_gsnn.graph import Block, Graph
from pyro_gsnn.graph.timeline import Timeline

# A job's fit, rivals and analysis all ask for one timeline's plan and features. The last of each is kept
# for as long as the timeline lives, under a key of all else that it depends on.
_PLANS: WeakKeyDictionary[Timeline, tuple[bytes, Selection]] = WeakKeyDictionary()
_TABLES: WeakKeyDictionary[Timeline, tuple[bytes, np.ndarray]] = WeakKeyDictionary()
_MOST_PATHS_NAMED = 3  # their names are long
_CURE = "Give the tables of the fit, with any new rows."


@dataclass(frozen=True, eq=False)
class History:
    """Makes each example's features from the rows, and the labels, that were known at its time.

    Attributes:
        selection: the features with their scales, and what was left out.
        timed: whether each table had times at the fit.
        classes: those whose earlier labels are read; empty for a number.
        labels: the fit's, so that a later graph needs none. A graph's own visible labels are added to them.
    """

    selection: Selection
    timed: dict[str, bool]
    classes: list[str]
    labels: EarlierLabels

    @classmethod
    def fit(cls, graph: Graph) -> Self:
        """Plan from a graph with a timeline. Nothing later than its last visible label's horizon is read."""
        timeline, visible = _timeline_of(graph), graph.known_split.visible
        classes = label_classes(graph)
        labels = EarlierLabels.of(graph, classes)
        key = json.dumps(classes).encode() + labels.to_bytes()
        if timeline not in _PLANS or _PLANS[timeline][0] != key:
            _PLANS[timeline] = key, select(labels.added_to(timeline.take(visible), classes))
        selection = _PLANS[timeline][1]
        if not selection.specs:
            raise InputError(
                "Nothing that was known at their times tells the labelled examples apart. Check that the "
                f"tables are linked to {timeline.examples.kind!r}, and have rows from before the labels."
            )
        timed = {name: table.time is not None for name, table in timeline.database.tables.items()}
        return cls(selection, timed, classes, labels)

    @property
    def specs(self) -> list[FeatureSpec]:
        """What each column of the features is."""
        return self.selection.specs

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """One for each path and window, such as "orders in the last 28 days", with its columns' names."""
        blocks, start = [], 0
        for (path, window), specs in groupby(self.specs, lambda spec: (spec.path, spec.window)):
            names = tuple(map(feature_name, specs))
            blocks.append(Block(rows_name(path, window), "numbers", start, start + len(names), names))
            start += len(names)
        return tuple(blocks)

    def values(self, graph: Graph, specs: list[FeatureSpec] | None = None) -> np.ndarray:
        """(examples, specs) in the user's units, with NaN for none. By default, of the plan's own specs."""
        specs = self.specs if specs is None else specs
        table = np.empty((graph.num_nodes, len(specs)))
        for at, values in aggregate(self._with_labels(graph, self.labels_for(graph)), specs):
            table[:, at] = values
        return table

    def added_to(self, graph: Graph) -> Graph:
        """The graph with its (examples, features) table, scaled, and 0 where a value is missing."""
        timeline, labels = _timeline_of(graph), self.labels_for(graph)
        key = self._as_json + labels.to_bytes()
        if timeline not in _TABLES or _TABLES[timeline][0] != key:
            table = np.empty((len(self.specs), graph.num_nodes), np.float32)
            for at, values in aggregate(self._with_labels(graph, labels), self.specs):
                table[at] = scaled(values, self.selection.centres[at], self.selection.spreads[at])
            _TABLES[timeline] = key, np.ascontiguousarray(table.T)
        return graph.replace(features=_TABLES[timeline][1], blocks=self.blocks)

    def findings(self) -> list[str]:
        """Sentences for the summary, on what was read and what was left out."""
        paths = {spec.path for spec in self.specs}
        cut = ", ".join(f"{count:,} {reason}" for reason, count in sorted(self.selection.cut.items()))
        said = f"Each example has {len(self.specs):,} features as of its time, along {len(paths)} path(s)."
        sentences = [f"{said} Left out: {cut}." if cut else said]
        if cut_paths := self.selection.cut_paths:
            more = len(cut_paths) - _MOST_PATHS_NAMED
            sentences.append(
                f"Paths cut to bound the work: {'; '.join(cut_paths[:_MOST_PATHS_NAMED])}"
                + (f"; and {more:,} more." if more > 0 else ".")
            )
        if later := self.selection.later_dates:
            sentences.append(
                f"Left out, as they hold dates later than the examples in a table without times: "
                f"{', '.join(later)}. To use one, give its table a time column."
            )
        return sentences

    def labels_for(self, graph: Graph) -> EarlierLabels:
        """The fit's labels, with the visible ones of ``graph``."""
        horizon = int(_timeline_of(graph).examples.horizon.view(np.int64))
        return self.labels.updated(EarlierLabels.of(graph, self.classes), horizon)

    def _with_labels(self, graph: Graph, labels: EarlierLabels) -> Timeline:
        self._check(_timeline_of(graph))
        return labels.added_to(_timeline_of(graph), self.classes)

    def _check(self, timeline: Timeline) -> None:
        """Name the first table, link, time or column that the features need and the database lacks."""
        tables, kind = timeline.database.tables, self.specs[0].path.start
        if timeline.examples.kind != kind:
            raise InputError(
                f"The model labels {kind!r}, but these examples are of {timeline.examples.kind!r}."
            )
        for path in dict.fromkeys(spec.path for spec in self.specs):
            steps = [step for step in path.steps if step.child != LABELS]
            for name in (kind, *(step.end for step in steps)):
                if name not in tables:
                    raise InputError(f"The model reads the table {name!r}, which is missing. {_CURE}")
                if self.timed[name] != (tables[name].time is not None):
                    had = "had a time column" if self.timed[name] else "had no time column"
                    raise InputError(f"The table {name!r} {had} at the fit. Give it the same way now.")
            for step in steps:
                link = tables[step.child].links.get(step.link)
                if link is None or link.parent != step.parent:
                    raise InputError(
                        f"The model follows {step.child}.{step.link} to {step.parent!r}, but there is no "
                        f"such link. {_CURE}"
                    )
        for path, value, _, _ in self.specs:
            if value is None or value.reading in ("id", "calendar") or path.end == LABELS:
                continue
            if value.column not in tables[path.end].columns:
                raise InputError(f"The model reads {path.end}.{value.column}, which is missing. {_CURE}")

    @cached_property
    def _as_json(self) -> bytes:
        return json.dumps({"timed": self.timed, "classes": self.classes, **vars(self.selection)}).encode()

    def state(self) -> dict[str, np.ndarray]:
        """The plan as the bytes of its JSON, and the labels' arrays."""
        return {"plan": np.frombuffer(self._as_json, np.uint8).copy(), **vars(self.labels)}

    @classmethod
    def from_state(cls, state: dict[str, np.ndarray]) -> Self:
        """Undo ``state``."""
        plan = json.loads(state["plan"].tobytes())
        timed, classes = plan.pop("timed"), plan.pop("classes")
        selection = Selection(**plan | {"specs": [FeatureSpec.from_json(spec) for spec in plan["specs"]]})
        return cls(
            selection, timed, classes, EarlierLabels(state["keys"], state["known_from"], state["values"])
        )


def _timeline_of(graph: Graph) -> Timeline:
    if graph.timeline is None:
        raise InputError(
            "The model was fitted with times, and this graph has none. Give it a database with times."
        )
    return graph.timeline
