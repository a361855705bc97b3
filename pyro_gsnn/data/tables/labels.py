"""Labels and the split, from their columns."""

import re

import numpy as np

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import (
    MISSING_WORDS,
    coded,
    composed,
    folded,
    is_among,
    listed,
    name_key,
    natural_order,
    positions,
    shown,
    texts,
)
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import UNKNOWN, Split
from pyro_gsnn.graph.limits import check_size

_ROLES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
    "calibration": ("calibration",),
    "": (*MISSING_WORDS, "unlabelled", "unlabeled"),
}


def find_label_column(table: Table, free: list[Column], required: bool) -> Column | None:
    """By a usual name; else the only column left, or the last of a node table without names."""
    named = [column for column in free if column.key in words.LABEL]
    if len(named) > 1 or table.named("x"):  # beside x, y is a coordinate
        named = [column for column in named if column.key != "y"]
    if len(named) == 1:
        return named[0]
    if not required:
        return None
    if free and (len(free) == 1 or (not table.header and table.role != "labels")):
        return free[-1]
    raise InputError(
        f"It isn't clear which column of {table.source} holds the labels. Give --label-column, or a table "
        f"of ids and labels as --labels. {table.choices()}"
    )


def find_split_column(tables: list[Table]) -> Column | None:
    """A column with a usual name that holds nothing but roles, one of them train."""
    spellings = [word for role in _ROLES.values() for word in role]
    for column in (table.named(word) for table in tables for word in words.SPLIT):
        if column is None or not is_among(cells := folded(column.text), _ROLES["train"]).any():
            continue
        if column.key == "split" or is_among(cells, spellings).all():
            return column
    return None


def _for_nodes(
    column: Column, ids: Column, codes: np.ndarray, rows: np.ndarray, num_nodes: int, what: str
) -> np.ndarray:
    """Each node's code, or -1. Rows of one node must agree, unless blank."""
    given = np.flatnonzero((codes >= 0) & (rows >= 0))
    first = np.full(num_nodes, len(rows))
    np.minimum.at(first, rows[given], given)
    if (clash := given[codes[given] != codes[first[rows[given]]]]).size:
        earlier = first[rows[clash[0]]]
        column.refuse(
            clash[0],
            f"conflicts with the {what} {shown(column.cell(earlier))} on {column.table.place(earlier)} "
            f"for the same id, {shown(ids.cell(clash[0]))}. Keep one of them.",
        )
    return np.append(codes, UNKNOWN)[first]


def read_labels(
    column: Column, ids: Column, rows: np.ndarray, num_nodes: int, blanks: tuple[str, ...]
) -> tuple[np.ndarray, list[str]]:
    """Each node's class, and the class names in natural order. ``rows`` is the node of each table row."""
    cells = composed(column.text)
    codes, distinct = coded(cells)
    codes = np.where(is_among(distinct, ("", *blanks))[codes], UNKNOWN, codes)
    codes = _for_nodes(column, ids, codes, rows, num_nodes, "label")
    used = np.unique(codes[codes >= 0])
    check_size("classes", len(used), f"{column.table.source}, column {column.name!r},")
    names = column.text.take(positions(distinct.take(used), cells)).to_pylist()
    if len(names) > num_nodes / 2 and len(names) >= (5 if len(names) == num_nodes else 20):
        raise InputError(
            f"{column.table.source}, column {column.name!r}, has {len(names):,} classes for "
            f"{num_nodes:,} nodes ({listed(names[:3])}, ...): these look like ids or measurements. "
            f"Give --label-column a column of classes. {column.table.choices()}"
        )
    order = sorted(range(len(names)), key=lambda at: natural_order(names[at]))
    ranks = np.full(len(distinct) + 1, UNKNOWN)
    ranks[used[order]] = np.arange(len(order))
    return ranks[codes], [names[at] for at in order]


def warn_of_measurements(column: Column, labels: np.ndarray, classes: list[str], reading: Reading) -> None:
    """Not refused, because one label for each of many classes is a fair input too."""
    labelled = int((labels != UNKNOWN).sum())
    if len(classes) >= 10 and len(classes) > labelled / 2:
        reading.warnings.append(
            f"Column {column.name!r} has {len(classes):,} classes in {labelled:,} labels "
            f"({listed(classes[:3])}, ...). If these are measurements or ids, group them into classes, "
            "or give another --label-column."
        )


def warn_of_spellings(column: Column, classes: list[str], reading: Reading) -> None:
    groups: dict[str, list[str]] = {}
    for name in classes:
        number = re.fullmatch(r"([-+]?)0*(\d+(?:\.\d*[1-9])?)(?:\.?0*)", name) if "." in name else None
        key = "".join(number.groups()) if number else name if re.match(r"[-+]?\d", name) else name_key(name)
        groups.setdefault("".join(key.casefold().split()), []).append(name)
    for alike in [group for group in groups.values() if len(group) > 1][:5]:
        reading.warnings.append(
            f"The labels {listed(alike)} differ only by case, spaces or punctuation, and are separate "
            "classes. Write them alike if they are one."
        )
    for name in classes:
        if name.lower() in MISSING_WORDS or name.lower() in _ROLES[""] or (name == "-1" and len(classes) > 2):
            reading.warnings.append(
                f"The label {name!r} is read as a class. If it means unknown, give --blank-labels={name!r}."
            )
    table = column.table
    if (
        table.unterminated
        and column is table.columns[-1]
        and len(table)
        and (last := column.cell(len(table) - 1))
    ):
        longer = [name for name in classes if name != last and name.startswith(last)]
        if longer and is_among(column.text, [last]).sum() == 1:
            reading.warnings.append(
                f"{table.source} may be truncated: it ends in the label {shown(last)}, which no other row "
                f"has and which is the start of {shown(longer[0])}."
            )


def read_split(column: Column, ids: Column, rows: np.ndarray, labels: np.ndarray, reading: Reading) -> Split:
    spellings = {word: at for at, role in enumerate(_ROLES.values()) for word in role}
    found = positions(folded(column.text), texts(spellings))
    if (found < 0).any():
        column.refuse(
            found < 0,
            "is not train, val, test, calibration or blank. Correct it, or give --split-column none.",
        )
    codes = np.array(list(spellings.values()))[found]
    codes[codes == len(_ROLES) - 1] = UNKNOWN
    roles = _for_nodes(column, ids, codes, rows, len(labels), "role")
    if unlabelled := ((roles >= 0) & (labels == UNKNOWN)).sum():
        reading.notes.append(
            f"{unlabelled:,} node(s) have a role in {column.name!r} but no label, so no role."
        )
    if unused := ((roles < 0) & (labels != UNKNOWN)).sum():
        reading.notes.append(
            f"{unused:,} labelled node(s) have no role in {column.name!r}; their labels are not used."
        )
    return Split(*((roles == at) & (labels != UNKNOWN) for at in range(len(_ROLES) - 1)))
