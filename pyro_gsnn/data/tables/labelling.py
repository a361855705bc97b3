"""A graph's labels, classes and split, checked against each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import composed, is_among, listed, shown, to_numpy
from pyro_gsnn.data.tables.labels.chosen import read_chosen
from pyro_gsnn.data.tables.labels.class_checks import spelling_warnings, task_warnings, truncation_warnings
from pyro_gsnn.data.tables.labels.readers import LABEL_READERS, LabelCells, mixture_warnings, with_classes
from pyro_gsnn.data.tables.labels.splits import read_split
from pyro_gsnn.data.tables.roles import Roles
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import UNKNOWN
from pyro_gsnn.graph.labels import known_mask


def _check_agreement(
    roles: Roles, rows: Mapping[str, np.ndarray], labels: np.ndarray, classes: list[str], reading: Reading
) -> None:
    """Two columns that use the same classes must not contradict each other, unless a report corrected one."""
    first, second = roles.labels[0], roles.second_labels[0]
    theirs = to_numpy(second.text)
    ours = np.array([*classes, ""], dtype=object)[np.append(labels, UNKNOWN)[rows[second.table.role]]]
    both = np.isin(theirs, classes) & (ours != "")
    clash = both & (theirs != ours)
    if clash.any() and roles.chosen:
        reading.notes.append(
            f"{first.table.source} corrects {clash.sum():,} label(s) of {second.table.source}, "
            f"column {second.name!r}."
        )
    elif clash.any():
        second.refuse(
            clash,
            f"conflicts with the same node's label {shown(ours[clash][0])} in {first.table.source}. "
            f"Correct one, or give --ignore-columns {second.table.role}:{second.spelling}.",
        )


def read_labelling(
    roles: Roles,
    rows: Mapping[str, np.ndarray],
    num_nodes: int,
    options: TableOptions,
    fitted_classes: Sequence[str],
    required: bool,
    reading: Reading,
) -> dict[str, Any]:
    """Graph's arguments. ``rows`` gives the node of each row of each table."""
    task = options.task or "class"
    if not roles.labels:
        if not required:
            return {"task": task, "classes": fitted_classes}
        raise InputError(
            "There are no labels. Give --labels a table of ids and labels, or --nodes with a label column."
        )
    column, role = roles.labels[0], roles.labels[0].table.role
    cells = LabelCells(
        roles.labels, roles.ids[role], rows[role], num_nodes, options.blank_labels, fitted_classes
    )
    labels, classes = LABEL_READERS[task](cells)
    if task == "multi-label":
        labels, classes = with_classes(labels, classes, fitted_classes)
    known = known_mask(labels) & (task == "number" or bool(classes))
    if required and not known.any():
        raise InputError(
            f"{column.table.source}, column {column.name!r}, has no labels. "
            "Add some, or check --label-column."
        )
    reading.warnings += spelling_warnings(classes)
    reading.warnings += mixture_warnings(cells, task, classes)
    if task == "class":
        if roles.second_labels:
            _check_agreement(roles, rows, labels, classes, reading)
        reading.warnings += truncation_warnings(column, classes)
        reading.warnings += task_warnings(f"Column {column.name!r}", classes, int(known.sum()))
    split = None
    if roles.split and known.any():
        role = roles.split[0].table.role
        split = read_split(roles.split, roles.ids[role], rows[role], known, reading)
        if required and not len(split.train):
            raise InputError(
                f"No labelled node is a train node in {listed([each.name for each in roles.split])}. "
                "Mark some as train, or give --split-column none."
            )
    for chosen in roles.chosen:
        split = read_chosen(chosen, rows[chosen.table.role], known, split, reading)
    return {"task": task, "labels": labels, "classes": classes, "split": split}


def unmatched_blanks(roles: Roles, blanks: Sequence[str]) -> list[str]:
    """The items of --blank-labels that no label is."""
    cells = [composed(column.text).unique() for column in roles.labels]
    return [blank for blank in blanks if cells and not any(is_among(each, [blank]).any() for each in cells)]
