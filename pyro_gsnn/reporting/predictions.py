"""The table of predictions, as CSV that is safe in a spreadsheet and as Parquet with the exact text."""

import csv
import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from pyro_gsnn.reporting.outcome import Outcome

FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
SIGNED_NUMBER = r"^[+\-](?:\d+[.,]?\d*|\.\d+)(?:[eE][+\-]?\d+)?$"


def _texts(values: np.ndarray | list[str]) -> pa.Array:
    return pa.array(values, pa.large_string())


def _named(positions: np.ndarray, names: list[str]) -> pa.Array:
    """The name at each position, and null for -1."""
    return _texts(names).take(pa.array(positions, mask=positions < 0))


def _joined(members: np.ndarray, names: list[str]) -> pa.Array:
    """Each row's classes, joined by "|". A "|" within a name gets a backslash, and so does a backslash."""
    escaped = _texts([name.replace("\\", "\\\\").replace("|", "\\|") for name in names])
    starts = np.concatenate([[0], np.cumsum(members.sum(axis=1))])
    lists = pa.LargeListArray.from_arrays(starts, escaped.take(np.nonzero(members)[1]))
    return pc.binary_join(lists, pa.scalar("|", pa.large_string()))


def _at_rows(rows: np.ndarray, values: np.ndarray, size: int) -> pa.Array:
    """Null in the other rows."""
    places = np.full(size, -1)
    places[rows] = np.arange(len(rows))
    return pa.array(values).take(pa.array(places, mask=places < 0))


def _review_columns(outcome: Outcome) -> dict[str, pa.Array]:
    review, size = outcome.review, outcome.graph.num_nodes
    asked = review.queries.rows
    return {
        "novelty": pa.array(review.novelty.scores),
        **({"set": _joined(review.sets.members, outcome.class_names)} if review.sets else {}),
        "label_next": _at_rows(asked, np.arange(1, len(asked) + 1), size),
        "label_doubt": _at_rows(review.suspects.rows, review.suspects.doubt.astype(np.float32), size),
    }


def predictions_table(outcome: Outcome) -> pa.Table:
    """One row a node, in input order."""
    graph, prediction, names = outcome.graph, outcome.prediction, outcome.class_names
    parts = outcome.seen.parts() if outcome.seen else {}
    roles = np.full(graph.num_nodes, -1)
    for position, rows in enumerate(parts.values()):
        roles[rows] = position
    ids = np.arange(graph.num_nodes) if graph.node_ids is None else graph.node_ids
    columns = {
        "node": pa.array(ids).cast(pa.large_string()),
        "label": _named(outcome.predicted, names),
        "given_label": _named(outcome.given_labels, names),
        "role": _named(roles, list(parts)),
        "confidence": outcome.confidence,
        **{f"p_{name}": column for name, column in zip(names, prediction.probabilities.T, strict=True)},
        "entropy": prediction.entropy,
        "mutual_information": prediction.mutual_information,
        **_review_columns(outcome),
    }
    for name, values in outcome.loaded.kept.items():
        while name in columns:
            name = f"kept_{name}"
        columns[name] = _texts(values)
    return pa.table(columns)


def neutralised(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers stay as typed."""
    risky = pc.and_not(
        pc.match_substring_regex(texts, FORMULA), pc.match_substring_regex(texts, SIGNED_NUMBER)
    )
    if not pc.any(risky).as_py():
        return texts
    return pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def _is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def write_csv(table: pa.Table, path: Path) -> None:
    """UTF-8. Text is quoted only if some cell needs it."""
    columns = [neutralised(column) if _is_text(column) else column for column in table.columns]
    # Semicolons and tabs count, because some spreadsheets split on them.
    quoted = any(pc.any(pc.match_substring_regex(c, '[",;\t\r\n]')).as_py() for c in columns if _is_text(c))
    header = io.StringIO()
    csv.writer(header).writerow(neutralised(_texts(table.column_names)).to_pylist())
    settings = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    with path.open("wb") as file:
        file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
        pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), file, settings)


def write_parquet(table: pa.Table, path: Path) -> None:
    # Dictionaries are slow to try on ids and floats, which never repeat.
    pyarrow.parquet.write_table(table, path, use_dictionary=["label", "given_label", "role"])
