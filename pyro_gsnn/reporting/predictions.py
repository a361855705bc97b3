"""The table of predictions, as CSV that is safe in a spreadsheet and as Parquet with the exact text."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from pyro_gsnn.data.database.remembered import is_forecast
from pyro_gsnn.evaluation.tasks.columns import at_rows, joined, named, ranks, texts
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.timeline import iso_times
from pyro_gsnn.reporting.outcome import Outcome

FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
SIGNED_NUMBER = r"^[+\-](?:\d+[.,]?\d*|\.\d+)(?:[eE][+\-]?\d+)?$"


def _review_columns(outcome: Outcome) -> dict[str, Any]:
    review, size = outcome.review, outcome.graph.num_nodes
    return {
        "novelty": review.novelty.scores,
        **({"set": joined(review.sets.members, outcome.class_names)} if review.sets else {}),
        "label_next": ranks(review.queries.rows, size),
        "label_doubt": at_rows(review.suspects.rows, review.suspects.doubt.astype(np.float32), size),
    }


def _identity(graph: Graph) -> dict[str, pa.Array]:
    if timeline := graph.timeline:
        return {"node": texts(timeline.node_ids), "time": texts(iso_times(timeline.examples.time))}
    ids = np.arange(graph.num_nodes) if graph.node_ids is None else graph.node_ids
    return {"node": pa.array(ids).cast(pa.large_string())}


def predictions_table(outcome: Outcome) -> pa.Table:
    """One row for each node, or with times for each example, in input order.

    A saved model's forecast has rows for the time to predict from alone.
    """
    graph, task, prediction = outcome.graph, outcome.task, outcome.prediction
    parts, intervals = outcome.roles.parts(), outcome.review.intervals
    roles = np.full(graph.num_nodes, -1)
    for position, rows in enumerate(parts.values()):
        roles[rows] = position
    columns = {
        **_identity(graph),
        **task.answers(prediction),
        **({"low": intervals.low, "high": intervals.high} if intervals else {}),
        "given_label": task.written(outcome.given_labels),
        "role": named(roles, list(parts)),
        **task.details(prediction, *outcome.review.rankings),
        "entropy": prediction.entropy,
        "mutual_information": prediction.mutual_information,
        **_review_columns(outcome),
    }
    for name, values in outcome.loaded.kept.items():
        while name in columns:
            name = f"kept_{name}"
        columns[name] = texts(values)
    only_read = outcome.seen is None and is_forecast(graph.encoding)  # its past examples serve as history
    return pa.table(columns).take(outcome.unlabelled) if only_read else pa.table(columns)


def neutralised(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers stay as typed."""
    risky = pc.and_not(
        pc.match_substring_regex(cells, FORMULA), pc.match_substring_regex(cells, SIGNED_NUMBER)
    )
    if not pc.any(risky).as_py():
        return cells
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def _is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def write_csv(table: pa.Table, path: Path) -> None:
    """UTF-8. Text is quoted only if some cell needs it."""
    columns = [neutralised(column) if _is_text(column) else column for column in table.columns]
    # Semicolons and tabs count, because some spreadsheets split on them.
    quoted = any(pc.any(pc.match_substring_regex(c, '[",;\t\r\n]')).as_py() for c in columns if _is_text(c))
    header = io.StringIO()
    csv.writer(header).writerow(neutralised(texts(table.column_names)).to_pylist())
    settings = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    with path.open("wb") as file:
        file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
        pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), file, settings)


def write_parquet(table: pa.Table, path: Path) -> None:
    # Dictionaries are slow to try on ids and floats, which never repeat.
    pyarrow.parquet.write_table(table, path, use_dictionary=["label", "given_label", "role"])
