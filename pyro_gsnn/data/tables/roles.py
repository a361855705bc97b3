"""What each column of the node, feature and label tables is for."""

import fnmatch
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from pyro_gsnn.core.options.tables import COLUMN_TYPES, TableOptions
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import listed, name_key
from pyro_gsnn.data.tables.edges.links import Link
from pyro_gsnn.data.tables.edges.weights import named_weight
from pyro_gsnn.data.tables.ids import find_id_column, require_distinct, row_numbers
from pyro_gsnn.data.tables.keys import find_key, is_stored, parts_of, require_key
from pyro_gsnn.data.tables.labels.chosen import find_chosen_column
from pyro_gsnn.data.tables.labels.readers import find_label_columns
from pyro_gsnn.data.tables.labels.splits import find_split_columns, split_columns
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError


@dataclass(frozen=True)
class Declared:
    """What the flags say of columns, in the tables of any kind."""

    ignored: list[Column]
    kept: list[Column]
    types: dict[Column, str]
    links: list[Link]

    @property
    def linking(self) -> dict[Column, str]:
        return {column: link.target for link in self.links for column in parts_of(*link.columns)}


@dataclass
class Roles:
    """One kind's columns. ``features`` maps those left to their declared types; None is for a guess."""

    ids: dict[str, Column] = field(default_factory=dict)
    labels: list[Column] = field(default_factory=list)
    second_labels: list[Column] = field(default_factory=list)
    split: list[Column] = field(default_factory=list)
    unused_split: list[Column] = field(default_factory=list)
    chosen: list[Column] = field(default_factory=list)
    features: dict[Column, str | None] = field(default_factory=dict)


def _like(columns: Sequence[Column], pattern: str, spelt: Callable[[str], str]) -> list[Column]:
    pattern = spelt(pattern).replace("[", "[[]")
    return [column for column in columns if fnmatch.fnmatchcase(spelt(column.name), pattern)]


def matching(tables: Sequence[Table], spec: str, flag: str) -> list[Column]:
    """A name counts in every table, and a position in the first. ``features:3`` picks the table."""
    if not tables:
        raise InputError(f"{flag} names a column of --nodes, --features or --labels, but none is a table.")
    if named := [column for table in tables if (column := table.named(spec))]:
        return named
    for table, prefix in [(t, f"{name}:") for t in tables for name in (t.name, t.role) if name]:
        if spec.startswith(prefix):
            return matching([table], spec.removeprefix(prefix), flag)
    columns = [column for table in tables for column in table.columns]
    wild = _like(columns, spec, str.casefold) or (_like(columns, spec, name_key) if "*" in spec else [])
    return wild or [tables[0].require(spec, flag)]


def _all_matching(tables: Sequence[Table], specs: Sequence[str], flag: str) -> list[Column]:
    return list(dict.fromkeys(column for spec in specs for column in matching(tables, spec, flag)))


def matching_keys(tables: Sequence[Table], spec: str, flag: str) -> list[Column]:
    """As ``matching``, but names that are joined by "|" are a composite key."""
    keys = [key for table in tables if "|" in spec and (key := find_key(table, spec))]
    return keys or matching(tables, spec, flag)


def _of_nodes_first(tables: Sequence[Table], spec: str, flag: str) -> list[Column]:
    """A person's weight is not that of an edge, so a name means an edge's column only if no node has one."""
    columns = matching(tables, spec, flag)
    return [column for column in columns if column.table.role != "edges"] or columns


def declared_columns(
    tables: Sequence[Table], own: Sequence[Table], options: TableOptions, links: list[Link]
) -> Declared:
    """``tables`` are those of nodes and then those of edges.

    ``own`` are the tables of the kind to label, whose columns alone can be copied to the output.
    """
    types: dict[Column, str] = {}
    for item in options.column_types:
        spec, _, kind = item.rpartition("=")
        if not spec or kind.strip().lower() not in COLUMN_TYPES:
            raise InputError(
                f"--column-types has {item!r}; write COLUMN=TYPE with one of {', '.join(COLUMN_TYPES)}."
            )
        types |= dict.fromkeys(_of_nodes_first(tables, spec, "--column-types"), kind.strip().lower())
    ignored = _all_matching(tables, options.ignore_columns, "--ignore-columns")
    meant = [
        each for spec in options.ignore_columns for each in _of_nodes_first(tables, spec, "--ignore-columns")
    ]
    ignored = [column for column in ignored if column in meant or column is not named_weight(column.table)]
    return Declared(ignored, _all_matching(own, options.keep_columns, "--keep-columns"), types, links)


def find_ids(
    tables: Sequence[Table], spec: str | None, known: pa.Array | None, taken: list[Column]
) -> dict[str, Column]:
    """The flag is for the first table; the others follow its name where they can."""
    ids: dict[str, Column] = {}
    for table in tables:
        main = next(iter(ids.values()), None)
        if main is None and spec:
            column = row_numbers(table) if spec.lower() == "none" else require_key(table, spec, "--id-column")
        else:
            same_name = find_key(table, main.name) if main and main.named else None
            column = same_name or find_id_column(table, known, taken)
        if table.role != "labels":
            flag = f"--id-column {table.name}=COLUMN" if table.name else "--id-column"
            require_distinct(
                column,
                f"Give each node one row, or name the ids with {flag}, once for each of their columns.",
            )
        if main is None and (table.role == "nodes" or known is None):
            known = column.text
        ids[table.role] = column
    return ids


def _named_labels(tables: Sequence[Table], options: TableOptions) -> list[Column]:
    spec = options.label_column or ""
    specs = [spec] if any(table.named(spec) for table in tables) else spec.split("|")
    columns = _all_matching(tables, specs, "--label-column")
    columns = [column for column in columns if column.table is columns[0].table]
    if len(columns) > 1 and options.task != "multi-label":
        raise InputError(
            f"--label-column names {listed([column.name for column in columns])}. "
            "Name one column, or give --task multi-label."
        )
    return columns


def _labels_in_order(column: Column, tables: Sequence[Table]) -> list[Column]:
    """A table of one column has labels for the nodes in their order, or else ids without labels."""
    in_order = any(len(table) == len(column.table) for table in tables if table is not column.table)
    if (
        (in_order and column.key not in words.ID)
        or column.key in words.LABEL
        or column.table.index is not None
    ):
        return [column]
    raise InputError(
        f"{column.table.source} has one column. Give it a column of ids and one of labels; or, if it holds "
        f"the label of each node in order, give --label-column {column.spelling}."
    )


def label_roles(
    tables: Sequence[Table],
    options: TableOptions,
    declared: Declared,
    id_column: str | None,
    known: pa.Array | None,
    required: bool,
) -> Roles:
    """The ids, labels and split of the kind to label. ``known`` is a sample of the ids that edges name."""
    roles, first = Roles(), sorted(tables, key=lambda table: table.role != "labels")
    apart = bool(tables) and first[0].role == "labels"
    if options.label_column:
        roles.labels = _named_labels(first, options)
        if apart and roles.labels[0].table is not first[0]:
            roles.second_labels, roles.labels = roles.labels, []
    spoken_for = {*declared.ignored, *declared.types, *declared.linking}
    if options.split_column and options.split_column.lower() != "none":
        roles.split = split_columns(matching(first, options.split_column, "--split-column")[0])
    elif not {*(guess := find_split_columns(first))} & {*declared.types, *roles.labels}:
        guess = [column for column in guess if column not in spoken_for]
        roles.split, roles.unused_split = ([], guess) if options.split_column else (guess, [])
    if tables and (chosen := find_chosen_column(first[0])) and chosen not in {*spoken_for, *roles.labels}:
        roles.chosen = [chosen]
    if apart and len(only := first[0].columns) == 1 and not roles.labels:
        roles.labels = _labels_in_order(only[0], tables)
    roles.ids = find_ids(
        tables, id_column, known, [*roles.labels, *roles.split, *roles.chosen, *declared.linking]
    )
    for column in roles.labels:
        if column in parts_of(*roles.ids.values()) or column in declared.linking:
            use, flag = (
                ("a link", "--link-columns") if column in declared.linking else ("the id", "--id-column")
            )
            raise InputError(
                f"{column.table.source}: {column.name!r} cannot be both {use} and the label. "
                f"Give {flag} and --label-column different columns."
            )
    if tables and not roles.labels:
        spoken_for |= {*parts_of(*roles.ids.values()), *roles.split, *roles.unused_split, *roles.chosen}
        free = [column for column in first[0].columns if column not in spoken_for]
        free = [column for column in free if column not in declared.kept or column.key in words.LABEL]
        roles.labels = find_label_columns(first[0], free, options.task or "class", required or apart)
    return roles


def _labels_again(tables: Sequence[Table], labels: Sequence[Column]) -> list[Column]:
    """A second copy of the labels, in a table of features, would give them away."""
    keys = {*(label.key for label in labels), *words.LABEL[:5]}
    others = [table for table in tables if labels and table is not labels[0].table]
    return [column for table in others for column in table.columns if column.named and column.key in keys]


def settle_features(
    tables: Sequence[Table], roles: Roles, declared: Declared, fitted: bool, reading: Reading
) -> None:
    """The columns without another use become ``roles.features``; the reading lists the others."""
    uses = dict.fromkeys([*declared.ignored, *roles.unused_split], "ignored")
    uses |= dict.fromkeys(declared.kept, "copied to the output")
    uses |= {column: f"links to {kind!r}" for column, kind in declared.linking.items()}
    uses |= dict.fromkeys(roles.split, "split") | dict.fromkeys(roles.chosen, "how the label was chosen")
    uses |= dict.fromkeys(roles.second_labels, "left out: the labels come from --labels")
    uses |= {
        part: "part of the node id" for part in parts_of(*roles.ids.values()) if part not in declared.types
    }
    uses |= dict.fromkeys(roles.labels, "label") | dict.fromkeys(roles.ids.values(), "node id")
    for column in [] if fitted else _labels_again(tables, roles.labels):
        if column not in uses and column not in declared.types:
            uses[column] = f"left out: the labels come from {roles.labels[0].table.source}"
            roles.second_labels.append(column)
    for table in tables:
        if not is_stored(roles.ids[table.role]):
            reading.columns.append((roles.ids[table.role].title, "node id"))
        for column in table.columns:
            if column in uses or table.role == "labels":
                reading.columns.append((column.title, uses.get(column, "not used")))
            else:
                roles.features[column] = declared.types.get(column)
