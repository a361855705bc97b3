"""What a node's card shows beside its columns in the table: its own cells, its chances and its history."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyro_gsnn.data.tables.own_columns import MOST_COLUMNS
from pyro_gsnn.evaluation.tasks import PositiveTask
from pyro_gsnn.features.history.aggregate import aggregate
from pyro_gsnn.features.history.specs import FeatureSpec, Path, Step
from pyro_gsnn.graph.timeline import Timeline, iso_times
from pyro_gsnn.reporting.names import shortened
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.page.charts import Json
from pyro_gsnn.reporting.page.nodes import Column

# Each part has its share of the page, so that none of them pushes nodes out of it.
_CELL_BYTES, _CHANCES, _PAST_EXAMPLES = 1_800_000, 120_000, 50_000
_LONGEST_CELL = 300
_FEWEST_CHANCES, _MOST_CHANCES = 3, 50  # classes a node, in the largest and the smallest page
_FEWEST_PAST, _MOST_PAST = 4, 40  # dates a node, likewise
_MOST_COUNTED_TABLES = 3  # columns that fit in the card


def _texts(cells: pa.Array) -> list[str]:
    """A missing cell is blank, and a date has no midnight."""
    if pa.types.is_floating(cells.type):
        return [
            text or "" for text in pc.if_else(pc.is_nan(cells), None, cells).cast(pa.string()).to_pylist()
        ]
    texts = ("" if cell is None else str(cell) for cell in cells.to_pylist())
    return [shortened(text.removesuffix(" 00:00:00"), _LONGEST_CELL) for text in texts]


def _cells_of(outcome: Outcome, kind: str, rows: np.ndarray) -> tuple[dict[str, pa.Array], int]:
    """The first columns at these rows, and how many columns there are."""
    if timeline := outcome.graph.timeline:
        frame = timeline.nodes.columns
        shown = frame.iloc[timeline.examples.node[rows], :MOST_COLUMNS]
        return {name: pa.array(column) for name, column in shown.items()}, frame.shape[1]
    own = outcome.loaded.own_columns.get(kind)
    return (own.at(rows), own.total) if own else ({}, 0)


def own_cells(outcome: Outcome, rows_by_kind: dict[str, np.ndarray]) -> list[Json]:
    """For each kind, the ``columns`` that there is room for, and how many are ``missing``."""
    kinds, nodes = [], sum(map(len, rows_by_kind.values()))
    for kind, rows in rows_by_kind.items():
        (cells, total), columns = _cells_of(outcome, kind, rows), []
        room = _CELL_BYTES * len(rows) / max(nodes, 1)
        for name, values in cells.items():
            texts = _texts(values)
            # JSON quotes each text, and spells a character beyond ASCII with six.
            size = sum(3 + len(text) * (1 if text.isascii() else 6) for text in texts)
            if size <= room:
                columns.append([shortened(name, _LONGEST_CELL), texts])
                room -= size
        kinds.append({"columns": columns, "missing": total - len(columns)})
    return kinds


def class_chances(outcome: Outcome, rows: np.ndarray) -> list[list[int]] | None:
    """For each row its likeliest classes, each followed by its chance in thousandths. None in other tasks."""
    if outcome.task.name not in ("class", "multi-label"):
        return None
    chances = outcome.prediction.probabilities[rows]
    count = np.clip(_CHANCES // max(len(rows), 1), _FEWEST_CHANCES, _MOST_CHANCES)
    likeliest = np.argsort(-chances, axis=1, kind="stable")[:, :count]
    thousandths = (1000 * np.take_along_axis(chances, likeliest, axis=1)).round().astype(int)
    return np.stack([likeliest, thousandths], axis=2).reshape(len(rows), 2 * likeliest.shape[1]).tolist()


def _rows_so_far(timeline: Timeline, table: str, link: str) -> list[int]:
    """How many rows of ``table`` refer to each example's node by its time."""
    kind = timeline.examples.kind
    count = FeatureSpec(Path(kind, joins=(Step("children", table, link, kind),)), None, "count")
    [(_, counts)] = aggregate(timeline, [count])
    return counts.astype(int).tolist()


def _latest_examples(timeline: Timeline, nodes: np.ndarray) -> np.ndarray:
    """Those of the sorted ``nodes``, node by node, the latest first."""
    examples = timeline.examples
    rows = np.flatnonzero(np.isin(examples.node, nodes))
    rows = rows[np.lexsort((-examples.time[rows].astype(np.int64), examples.node[rows]))]
    turns = np.arange(len(rows)) - np.searchsorted(examples.node[rows], examples.node[rows])
    return rows[turns < np.clip(_PAST_EXAMPLES // max(len(nodes), 1), _FEWEST_PAST, _MOST_PAST)]


def _past_predictions(outcome: Outcome, predicted: Column) -> tuple[Column, np.ndarray]:
    """Held-out predictions where there are any, and a mask of the others whose label trained the model."""
    task, trained = outcome.task, np.zeros(outcome.graph.num_nodes, bool)
    ranking = isinstance(task, PositiveTask)
    value_of = task.chance if isinstance(task, PositiveTask) else task.decided
    values = value_of(outcome.prediction).copy()
    trained[outcome.roles.train] = True
    if held_out := outcome.held_out:
        values[held_out.nodes], trained[held_out.nodes] = value_of(held_out.prediction), False
    return Column(
        "Chance" if ranking else "Predicted", "share" if ranking else predicted.kind, values
    ), trained


def histories(outcome: Outcome, rows: np.ndarray, columns: dict[str, Column]) -> Json | None:
    """With times, the examples of each row's node. Those of row k are ``starts[node[k]]`` up to the next."""
    if (timeline := outcome.graph.timeline) is None:
        return None
    examples = timeline.examples
    nodes, node_of_row = np.unique(examples.node[rows], return_inverse=True)
    past = _latest_examples(timeline, nodes)
    owners, times = examples.node[past], examples.time[past]
    moments, moment_of_example = np.unique(times, return_inverse=True)
    predictions, trained = _past_predictions(outcome, columns["predicted"])
    timed = [
        (table, link) for table, link in timeline.database.children(examples.kind) if table.time is not None
    ]
    names = [table.name for table, _ in timed]
    counts = [
        {
            "title": table.name if names.count(table.name) == 1 else f"{table.name} ({link})",
            "values": _rows_so_far(timeline.take(past), table.name, link),
        }
        for table, link in timed[:_MOST_COUNTED_TABLES]
    ]
    return {
        "node": node_of_row.tolist(),
        "starts": [*np.searchsorted(owners, nodes).tolist(), len(past)],
        "totals": np.bincount(examples.node)[nodes].tolist(),
        "moments": iso_times(moments).tolist(),
        "moment": moment_of_example.tolist(),
        "predicted": {"title": predictions.title, "kind": predictions.kind, "values": predictions.at(past)},
        "known": columns["known"].at(past),
        "trained": trained[past].astype(int).tolist(),
        "counts": counts,
    }
