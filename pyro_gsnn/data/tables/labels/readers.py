"""Labels from their columns: a class, several classes or a number for each node."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import (
    TEXT,
    coded,
    composed,
    folded,
    is_among,
    is_blank,
    listed,
    map_distinct,
    matches,
    natural_order,
    positions,
    texts,
    to_numpy,
    with_nulls,
)
from pyro_gsnn.data.tables.features.items import LIST_PATTERN, joined_items, split_cell
from pyro_gsnn.data.tables.features.numbers import read_numbers, unit_warnings
from pyro_gsnn.data.tables.ids import one_for_each_node
from pyro_gsnn.data.tables.labels.class_checks import other_task, separator_warnings
from pyro_gsnn.data.tables.sources import as_column
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.data.tables.typed import from_arrow, is_list
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import UNKNOWN
from pyro_gsnn.graph.labels import known_mask
from pyro_gsnn.graph.limits import LIMITS, check_size

NO_CLASS = "none"


@dataclass(frozen=True, eq=False)
class LabelCells:
    """The label columns of one table, and the node of each of its rows (-1 for a dropped one).

    ``blanks`` are the labels that mean unknown, and ``classes`` those that a model already has.
    """

    columns: Sequence[Column]
    ids: Column
    rows: np.ndarray
    num_nodes: int
    blanks: Sequence[str]
    classes: Sequence[str] = ()

    def is_unknown(self, column: Column) -> np.ndarray:
        return is_among(composed(column.text), ("", *self.blanks))


def _are_indicators(columns: Sequence[Column]) -> bool:
    marks = (*words.YES, *words.NO, "")
    return len(columns) > 1 and all(is_among(folded(column.text), marks).all() for column in columns)


def find_label_columns(table: Table, free: list[Column], task: str, required: bool) -> list[Column]:
    """By a usual name; else the only column left, or the last of a node table without names."""
    named = [column for column in free if column.key in words.LABEL]
    if len(named) > 1 or table.named("x"):  # beside x, y is a coordinate
        named = [column for column in named if column.key != "y"]
    if len(named) == 1 or not required:
        return named if len(named) == 1 else []
    if free and (len(free) == 1 or (not table.header and table.role != "labels")):
        return free[-1:]
    if table.role == "labels" and (_are_indicators(free) or (free and not table.header)):
        if task == "multi-label":
            return free
        several = np.sum(
            [~is_among(folded(c.text), ("", *words.NO * _are_indicators(free))) for c in free], 0
        )
        if task == "class" and (several > 1).any():
            raise InputError(
                f"{table.source} gives {(several > 1).sum():,} of its {len(table):,} rows more than one "
                f"label, from {table.place(int(np.argmax(several > 1)))}, but the task is one class a node. "
                "Give --task multi-label, or name one column with --label-column."
            )
    raise InputError(
        f"It isn't clear which column of {table.source} holds the labels. Give --label-column, or a table "
        f"of ids and labels as --labels. {table.choices()}"
    )


def _in_natural_order(codes: np.ndarray, distinct: pa.Array, cells: pa.Array) -> tuple[np.ndarray, list[str]]:
    """The codes as positions among the classes that they use, and those classes as ``cells`` spell them."""
    used = np.unique(codes[codes >= 0])
    names = cells.take(positions(distinct.take(used), composed(cells))).to_pylist()
    order = sorted(range(len(names)), key=lambda at: natural_order(names[at]))
    ranks = np.full(len(distinct) + 1, UNKNOWN)
    ranks[used[order]] = np.arange(len(order))
    return ranks[codes], [names[at] for at in order]


def read_classes(given: LabelCells) -> tuple[np.ndarray, list[str]]:
    [column] = given.columns
    if (
        is_list(column.values)
        and (lengths := to_numpy(pc.list_value_length(column.values).fill_null(0))).max() > 1
    ):
        column.refuse(lengths > 1, "is several labels. Give a node one class, or --task multi-label.")
    codes, distinct = coded(composed(column.text))
    codes = np.where(given.is_unknown(column), UNKNOWN, codes)
    cure = "Keep one of them, or give --task multi-label."
    codes = one_for_each_node(column, given.ids, codes, given.rows, given.num_nodes, "label", cure)
    count, where = len(np.unique(codes[codes >= 0])), f"{column.table.source}, column {column.name!r},"
    most_nodes = count > given.num_nodes / 2 and count >= (5 if count == given.num_nodes else 20)
    if most_nodes or count > LIMITS["classes"]:
        names = distinct.take(np.unique(codes[codes >= 0])[: LIMITS["classes"]]).to_pylist()
        fault = "these look like ids or measurements" if most_nodes else f"the limit is {LIMITS['classes']:,}"
        raise InputError(
            f"{where} has {count:,} classes for {given.num_nodes:,} nodes ({listed(names[:3])}, ...): "
            f"{fault}. {other_task(names, sure=True) or 'Give --label-column a column of classes.'} "
            f"{column.table.choices()}"
        )
    return _in_natural_order(codes, distinct, column.text)


def _marked_classes(given: LabelCells) -> tuple[np.ndarray, pa.Array, np.ndarray]:
    """A column for each class. Every class is named once for no row, so that one without a node stays."""
    unknown = np.stack([given.is_unknown(column) for column in given.columns], axis=1)
    if (partial := unknown & ~unknown.all(axis=1, keepdims=True)).any():
        row, at = np.argwhere(partial)[0]
        given.columns[at].refuse(
            row, "is blank beside other labels of its row. Write 0 for no, or leave the whole row blank."
        )
    marks = np.stack([is_among(folded(column.text), words.YES) for column in given.columns], axis=1)
    rows, which = np.nonzero(marks)
    names = pa.array([column.name for column in given.columns], TEXT)
    return np.append(rows, np.full(len(names), -1)), pa.concat_arrays([names.take(which), names]), unknown


def _other_separator(given: LabelCells, column: Column) -> str | None:
    """What joins the labels of a cell in place of "|", as ``split_cell`` takes it."""
    if column.values.type != TEXT:
        return None
    cells = column.text.filter(~given.is_unknown(column)).unique()
    lists = matches(cells, LIST_PATTERN)
    # A lone "[other]" among plain names is a name too.
    are_lists = lists.sum() > len(cells) / 2 or (lists & matches(cells, "(?s).*['\",].*")).any()
    marks = (mark for mark in "|;," if pc.any(pc.match_substring(cells, mark)).as_py())
    mark = "[" if are_lists else next(marks, "|")
    if mark == "|" or any(split_cell(name, mark) != [name] for name in given.classes):
        return None
    nodes = given.rows[given.rows >= 0]
    one_cell_a_node = len(given.columns) == 1 and len(np.unique(nodes)) == len(nodes)
    # Where a node has other ways to several labels, "Paris, TX" is one, unless its parts recur.
    parts = [split_cell(cell, mark) for cell in cells.to_pylist()]
    counts = Counter(part for each in parts for part in set(each))
    recurring = any(len(each) > 1 and all(counts[part] > 1 for part in each) for each in parts)
    return mark if mark == "[" or one_cell_a_node or recurring else None


def _joined_by_bars(given: LabelCells, column: Column) -> Column:
    if (mark := _other_separator(given, column)) is None:
        return column
    return replace(column, values=map_distinct(column.text, lambda cell: "|".join(split_cell(cell, mark))))


def _named_classes(given: LabelCells) -> tuple[np.ndarray, pa.Array, np.ndarray]:
    unknown = np.stack([given.is_unknown(column) for column in given.columns], axis=1)
    items = [joined_items(_joined_by_bars(given, column)) for column in given.columns]
    rows, names = np.concatenate([each.rows for each in items]), pa.concat_arrays([e.values for e in items])
    real = ~(is_blank(names) | is_among(pc.ascii_lower(names), [NO_CLASS]) | is_among(names, given.blanks))
    return rows[real], names.filter(real), unknown


def read_sets(given: LabelCells) -> tuple[np.ndarray, list[str]]:
    """A node has every class that any of its rows or columns gives it."""
    rows, names, unknown = (_marked_classes if _are_indicators(given.columns) else _named_classes)(given)
    nodes = np.append(given.rows, -1)[rows]
    codes, distinct = coded(composed(names))
    check_size(
        "classes", len(distinct), f"{given.columns[0].table.source}, column {given.columns[0].name!r},"
    )
    codes, classes = _in_natural_order(np.where((nodes >= 0) | (rows < 0), codes, UNKNOWN), distinct, names)
    labels = np.full((given.num_nodes, len(classes)), np.nan, np.float32)
    labels[given.rows[(given.rows >= 0) & ~unknown.all(axis=1)]] = 0
    labels[nodes[nodes >= 0], codes[nodes >= 0]] = 1
    return labels, classes


def with_classes(
    labels: np.ndarray, classes: list[str], first: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    """Sets of labels over the classes ``first``, such as a fit's, and then any others."""
    known = known_mask(labels) if classes else np.zeros(len(labels), bool)
    places = {name: at for at, name in enumerate(dict.fromkeys([*first, *classes]))}
    wider = np.where(known[:, None], np.zeros(len(places), np.float32), np.float32("nan"))
    wider[:, [places[name] for name in classes]] = labels
    return wider, list(places)


def classes_of_cells(cells: Sequence[str], classes: Sequence[Any] | None) -> tuple[np.ndarray, list[Any]]:
    """From each node's class by name, blank where unknown. The ``classes`` default to those that occur."""
    names = texts(cells)
    if classes is None:
        codes, distinct = coded(composed(names))
        return _in_natural_order(np.where(is_blank(names), UNKNOWN, codes), distinct, names)
    labels = positions(composed(names), composed(texts(map(str, classes))))
    if strangers := names.filter((labels < 0) & ~is_blank(names)).to_pylist():
        raise InputError(f"The label {min(strangers)!r} is not among the classes {classes}. Add it to them.")
    return np.where(is_blank(names), UNKNOWN, labels), list(classes)


def sets_of_cells(cells: list[Any], classes: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """From a list of classes, or text that joins them, for each node."""
    column = from_arrow(pa.table({"label": as_column(cells)}), "labels", "the labels").columns[0]
    return with_classes(
        *read_sets(LabelCells([column], column, np.arange(len(cells)), len(cells), (), classes)), classes
    )


def _without_unknown(given: LabelCells) -> Column:
    [column] = given.columns
    blanked = with_nulls(column.values, given.is_unknown(column))
    return replace(column, values=blanked.fill_null("") if blanked.type == TEXT else blanked)


def read_values(given: LabelCells) -> tuple[np.ndarray, list[str]]:
    [column] = given.columns
    cure = "Correct or blank it, name it in --blank-labels, or give another --task."
    values = read_numbers(_without_unknown(given), cure)
    if np.isinf(values).any():
        column.refuse(np.isinf(values), f"is not a finite number. {cure}")
    codes, distinct = coded(pa.array(values))
    codes = np.where(np.isnan(values), UNKNOWN, codes)
    codes = one_for_each_node(column, given.ids, codes, given.rows, given.num_nodes, "label")
    return np.append(to_numpy(distinct), np.nan)[codes], []


def mixture_warnings(given: LabelCells, task: str, classes: Sequence[str]) -> Iterable[str]:
    """On the labels ``given`` for a ``task``, if they mix units or ways of joining their ``classes``."""
    if task == "number":
        return unit_warnings(_without_unknown(given))
    return separator_warnings(classes) if task == "multi-label" else ()


LABEL_READERS = {"class": read_classes, "multi-label": read_sets, "number": read_values}
