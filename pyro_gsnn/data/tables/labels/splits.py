"""The split, from one column of roles or a column of true and false for each role."""

from collections.abc import Sequence

import numpy as np

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import MISSING_WORDS, folded, is_among, listed, positions, texts
from pyro_gsnn.data.tables.ids import one_for_each_node
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.graph import UNKNOWN, Split

_ROLES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
    "calibration": ("calibration",),
}
ROLES = tuple(_ROLES)
_CODES = {word: at for at, role in enumerate(_ROLES.values()) for word in role}
_MASKS = {form.format(word): at for word, at in _CODES.items() for form in ("{}mask", "is{}", "mask{}", "{}")}
_CODES |= dict.fromkeys((*MISSING_WORDS, *words.UNLABELLED), UNKNOWN)


def _is_mask(column: Column) -> bool:
    return column.key in _MASKS and bool(is_among(folded(column.text), (*words.YES, *words.NO, "")).all())


def _masks(table: Table) -> list[Column]:
    return list(filter(_is_mask, table.columns))


def split_columns(named: Column) -> list[Column]:
    """One mask stands for all of its table's."""
    return _masks(named.table) if _is_mask(named) else [named]


def find_split_columns(tables: Sequence[Table]) -> list[Column]:
    """A column with a usual name that holds nothing but roles, one of them train; else masks."""
    for column in (table.named(word) for table in tables for word in words.SPLIT):
        if column is None or not is_among(cells := folded(column.text), _ROLES["train"]).any():
            continue
        if column.key == "split" or is_among(cells, _CODES).all():
            return [column]
    for masks in map(_masks, tables):
        # Alone, "train" or "is_test" may as well be a feature.
        if len(masks) > 1 or any("mask" in column.key for column in masks):
            return masks
    return []


def possible_split_columns(table: Table) -> list[Column]:
    """In a few rows of a long table, among which there may be no training node."""
    for column in filter(None, map(table.named, words.SPLIT)):
        known = is_among(cells := folded(column.text), _CODES)
        if known.all() and (column.key == "split" or is_among(cells, _ROLES["test"]).any()):
            return [column]
    return []


def _roles_of_masks(masks: Sequence[Column]) -> np.ndarray:
    roles = np.full(len(masks[0].values), UNKNOWN)
    for column in masks:
        marked = is_among(folded(column.text), words.YES)
        if (twice := marked & (roles != UNKNOWN)).any():
            column.refuse(twice, "gives the node a second role. Leave it one, or give --split-column none.")
        roles[marked] = _MASKS[column.key]
    if all(_MASKS[column.key] for column in masks):  # as in PyG data, the rest train
        roles[roles == UNKNOWN] = 0
    return roles


def _roles_of_words(column: Column) -> np.ndarray:
    if ((found := positions(folded(column.text), texts(_CODES))) < 0).any():
        column.refuse(
            found < 0,
            "is not train, val, test, calibration or blank. Correct it, or give --split-column none.",
        )
    return np.array(list(_CODES.values()))[found]


def role_codes(columns: Sequence[Column]) -> np.ndarray:
    """Each row's place in ``ROLES``, or -1."""
    return _roles_of_masks(columns) if _is_mask(columns[0]) else _roles_of_words(columns[0])


def read_split(
    columns: Sequence[Column], ids: Column, rows: np.ndarray, known: np.ndarray, reading: Reading
) -> Split:
    """``rows`` is the node of each table row, and ``known`` marks the nodes that have a label."""
    roles = one_for_each_node(columns[0], ids, role_codes(columns), rows, len(known), "role")
    names = listed([column.name for column in columns])
    if unlabelled := ((roles >= 0) & ~known).sum():
        reading.notes.append(f"{unlabelled:,} node(s) have a role in {names} but no label, so no role.")
    if unused := ((roles < 0) & known).sum():
        reading.notes.append(
            f"{unused:,} labelled node(s) have no role in {names}; their labels are not used."
        )
    return Split(*((roles == at) & known for at in range(len(_ROLES))))
