"""How a graph is read from tables."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from pyro_gsnn.core.options.base import Options, option

TABLES = ("edges", "nodes", "features", "labels")
COLUMN_TYPES = ("number", "category", "text", "tags", "indices", "vector", "date", "date-dmy", "date-mdy")
_FOR_ONE = "For one table alone, write"


@dataclass(frozen=True, kw_only=True)
class TableOptions(Options):
    """A table is a path or a DataFrame. A column goes by name or by position (0 is the first, -1 the last).

    In Python, a list-valued option also takes a single value, and a dict in place of ``KEY=VALUE`` items.
    """

    edges: Any = option(
        None,
        "Table of edges: source, target, and perhaps a weight and more. Repeat it for several relations; "
        "KIND:KIND=FILE links two kinds of node.",
    )
    nodes: Any = option(
        None,
        "Table with a row for each node: its id, features and label. For several kinds, repeat KIND=FILE.",
    )
    features: Any = option(None, "More features: a table with ids, .npy, sparse .npz, or JSON by id.")
    labels: Any = option(None, "Table of ids and labels. A blank label means unknown.")
    knn: int | None = option(
        None, "Link each node to this many nearest neighbours by features.", low=1, high=1000
    )

    link_columns: tuple[str, ...] = option(
        (),
        "Link the rows that share a value in such a column. 'actor_*' is one relation; COLUMN=KIND says "
        "whose ids the values are.",
    )
    task: str | None = option(
        None,
        "What a label is: one class, several classes joined by |, or a number. [class]",
        choices=("class", "multi-label", "number"),
    )

    label_kind: str | None = option(None, "The kind of node to label. [that of the first --nodes]")
    id_column: tuple[str, ...] = option(
        (),
        "Column of node ids, or 'none' to number the rows from 0. Repeat it for a key of several columns. "
        "For another kind, write KIND=COLUMN.",
    )
    label_column: str | None = option(None, "Column of labels, in --labels if given, else in --nodes.")
    split_column: str | None = option(None, "Column that says train, val, test or calibration, or 'none'.")
    source_column: str | None = option(None, "Column of --edges where an edge starts.")
    target_column: str | None = option(None, "Column of --edges where an edge ends.")
    weight_column: str | None = option(None, "Column of --edges with the weights, or 'none'.")
    edge_type_column: str | None = option(None, "Column of --edges whose values are relations of their own.")
    ignore_columns: tuple[str, ...] = option((), "Columns that are not features; * stands for any text.")
    keep_columns: tuple[str, ...] = option((), "Columns to copy to the predictions; they are not features.")
    column_types: tuple[str, ...] = option(
        (),
        f"COLUMN=TYPE, where TYPE is {', '.join(COLUMN_TYPES)}; for a time also epoch-days, epoch-seconds or "
        "epoch-spreadsheet.",
    )
    blank_labels: tuple[str, ...] = option((), "Labels that mean unknown, such as NA or ?.")
    unknown_nodes: str = option(
        "auto",
        "Edges and labels of ids that the node table lacks: drop them, or add the nodes. auto drops a few "
        "and refuses many.",
        choices=("auto", "drop", "add"),
    )
    feature_rows: str = option(
        "auto",
        "Whether the rows of a feature array follow the node table's order, or the ids as numbers.",
        choices=("auto", "order", "ids"),
    )

    header: tuple[str, ...] = option((), f"yes or no: whether columns have names. {_FOR_ONE} edges=no.")
    separator: tuple[str, ...] = option(
        (), f"comma, semicolon, tab, space, pipe or one character. {_FOR_ONE} edges=tab."
    )
    decimal: tuple[str, ...] = option((), f"The decimal mark: point or comma. {_FOR_ONE} nodes=comma.")
    text_encoding: tuple[str, ...] = option((), f"Such as utf-8 or cp1251. {_FOR_ONE} nodes=cp1251.")
    skip_rows: tuple[str, ...] = option((), f"Lines above the table. {_FOR_ONE} nodes=2.")
    sheet: tuple[str, ...] = option((), f"The worksheet of an xlsx file. {_FOR_ONE} edges=Links.")

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = getattr(self, spec.name)
            if spec.type == tuple[str, ...]:
                object.__setattr__(self, spec.name, _as_items(value))
            elif spec.name.endswith("_column") and value is not None:
                object.__setattr__(self, spec.name, "|".join(_as_items(value)))
        super().__post_init__()


def _as_text(value: Any) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)


def _as_items(value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    if isinstance(value, Mapping):
        return tuple(f"{key}={_as_text(item)}" for key, item in value.items())
    return (_as_text(value),) if isinstance(value, str | Real) else tuple(map(_as_text, value))
