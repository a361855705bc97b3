"""What each column of the node, feature and label tables is for."""

import fnmatch
from dataclasses import dataclass, field

import pyarrow as pa

from pyro_gsnn.core.options.tables import COLUMN_TYPES, TableOptions
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.ids import find_id_column, require_distinct, row_numbers
from pyro_gsnn.data.tables.labels import find_label_column, find_split_column
from pyro_gsnn.data.tables.sources import Sources
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError


@dataclass
class Roles:
    """``features`` maps each column that is left to its declared type, or to None for a guess."""

    ids: dict[str, Column] = field(default_factory=dict)
    label: Column | None = None
    second_label: Column | None = None
    split: Column | None = None
    kept: list[Column] = field(default_factory=list)
    features: dict[Column, str | None] = field(default_factory=dict)


def _matching(tables: list[Table], spec: str, flag: str) -> list[Column]:
    """A name counts in every table, and a position in the first. ``features:3`` picks the table."""
    if not tables:
        raise InputError(f"{flag} names a column of --nodes, --features or --labels, but none is a table.")
    if named := [column for table in tables if (column := table.named(spec))]:
        return named
    for table in tables:
        if spec.startswith(f"{table.role}:"):
            return _matching([table], spec.removeprefix(f"{table.role}:"), flag)
    pattern = spec.casefold().replace("[", "[[]")
    columns = (column for table in tables for column in table.columns)
    wild = [column for column in columns if fnmatch.fnmatchcase(column.name.casefold(), pattern)]
    return wild or [tables[0].require(spec, flag)]


def _declared_types(tables: list[Table], items: tuple[str, ...]) -> dict[Column, str]:
    types: dict[Column, str] = {}
    for item in items:
        spec, _, kind = item.rpartition("=")
        if not spec or kind.strip().lower() not in COLUMN_TYPES:
            raise InputError(
                f"--column-types has {item!r}; write COLUMN=TYPE with one of {', '.join(COLUMN_TYPES)}."
            )
        types |= dict.fromkeys(_matching(tables, spec, "--column-types"), kind.strip().lower())
    return types


def _find_ids(
    tables: list[Table], spec: str | None, known: pa.Array | None, taken: list[Column | None]
) -> dict[str, Column]:
    """The flag is for the first table; the others follow its name where they can."""
    ids: dict[str, Column] = {}
    for table in tables:
        main = next(iter(ids.values()), None)
        if main is None and spec:
            column = row_numbers(table) if spec.lower() == "none" else table.require(spec, "--id-column")
        else:
            same_name = table.named(main.name) if main and main.named else None
            column = same_name or find_id_column(table, known, taken)
        if table.role != "labels":
            require_distinct(column, "Give each node one row, or name the ids with --id-column.")
        if main is None and (table.role == "nodes" or known is None):
            known = column.text
        ids[table.role] = column
    return ids


def _is_labels_again(column: Column, label: Column | None) -> bool:
    """A second copy of the labels, in a table of features, would give them away."""
    if label is None or column.table is label.table or not column.named:
        return False
    return column.key == label.key or column.key in words.LABEL[:5]


def assign_roles(
    sources: Sources,
    options: TableOptions,
    edge_ends: pa.Array | None,
    fitted: bool,
    need_labels: bool,
    reading: Reading,
) -> Roles:
    """For a ``fitted`` model, a split is read only on request."""
    tables, roles = sources.of_nodes, Roles()
    label_tables = sorted(tables, key=lambda table: table.role != "labels")
    ignored = {c for spec in options.ignore_columns for c in _matching(tables, spec, "--ignore-columns")}
    kept = (column for spec in options.keep_columns for column in _matching(tables, spec, "--keep-columns"))
    roles.kept = list(dict.fromkeys(kept))
    types = _declared_types(tables, options.column_types)
    if options.label_column:
        roles.label = _matching(label_tables, options.label_column, "--label-column")[0]
        if sources.labels is not None and roles.label.table is not sources.labels:
            roles.second_label, roles.label = roles.label, None
    if options.split_column and options.split_column.lower() != "none":
        roles.split = _matching(label_tables, options.split_column, "--split-column")[0]
    elif (
        not fitted
        and (guess := find_split_column(label_tables))
        and guess not in {*ignored, *types, roles.label}
    ):
        roles.split = None if options.split_column else guess
        ignored.add(guess)
    roles.ids = _find_ids(tables, options.id_column, edge_ends, [roles.label, roles.split])
    if roles.label and roles.label in roles.ids.values():
        raise InputError(
            f"{roles.label.table.source}: {roles.label.name!r} cannot be both the id and the label. "
            "Give --id-column and --label-column different columns."
        )
    spoken_for = {*roles.ids.values(), roles.split, *ignored, *types}
    if roles.label is None and tables:
        free = [column for column in label_tables[0].columns if column not in spoken_for]
        free = [column for column in free if column not in roles.kept or column.key in words.LABEL]
        roles.label = find_label_column(label_tables[0], free, need_labels or sources.labels is not None)

    uses: dict[Column | None, str] = dict.fromkeys(ignored, "ignored")
    uses |= dict.fromkeys(roles.kept, "copied to the output")
    uses |= {
        roles.split: "split",
        roles.second_label: "left out: the labels come from --labels",
        roles.label: "label",
    }
    uses |= dict.fromkeys(roles.ids.values(), "node id")
    for table in tables:
        if roles.ids[table.role] not in table.columns:
            reading.columns.append((f"{roles.ids[table.role].name} ({table.role})", "node id"))
        for column in table.columns:
            if (
                column not in uses
                and column not in types
                and not fitted
                and _is_labels_again(column, roles.label)
            ):
                uses[column] = f"left out: the labels come from {roles.label.table.source}"  # type: ignore[union-attr]
                roles.second_label = column
            if column in uses or table.role == "labels":
                reading.columns.append((f"{column.name} ({table.role})", uses.get(column, "not used")))
            else:
                roles.features[column] = types.get(column)
    return roles
