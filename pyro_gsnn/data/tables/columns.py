"""Opens every table and decides what each of its columns is for, before any is read as data."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables import schema as saved
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.data.tables.edges.ends import (
    EDGE_FLAGS,
    EdgeColumns,
    find_edge_columns,
    flags_for_each,
)
from pyro_gsnn.data.tables.edges.links import Link, find_links, stated_kind
from pyro_gsnn.data.tables.ids import sample
from pyro_gsnn.data.tables.keys import JOINER
from pyro_gsnn.data.tables.references import Keys
from pyro_gsnn.data.tables.roles import (
    Declared,
    Roles,
    declared_columns,
    find_ids,
    label_roles,
    matching_keys,
    settle_features,
)
from pyro_gsnn.data.tables.schema import Schema
from pyro_gsnn.data.tables.sources import Sources, open_sources
from pyro_gsnn.data.tables.specs import EdgeSpec, read_specs
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError


@dataclass(frozen=True)
class Columns:
    """``sources`` and ``roles`` go by kind, the one to label first. ``options`` include a fit's."""

    options: TableOptions
    sources: dict[str, Sources]
    roles: dict[str, Roles]
    edges: list[EdgeColumns]
    declared: Declared

    @property
    def kind(self) -> str:
        return next(iter(self.sources))

    @property
    def tables(self) -> list[Table]:
        of_nodes = [table for sources in self.sources.values() for table in sources.tables]
        return of_nodes + [ends.source.table for ends in self.edges]


def _edge_columns(
    specs: Sequence[EdgeSpec],
    tables: Sequence[Table],
    options: TableOptions,
    schema: Schema | None,
    keys: Keys,
    declared: Declared,
) -> list[EdgeColumns]:
    reading, no_weights = keys.reading, {*declared.types, *declared.ignored}
    before = {each["name"]: each for each in schema["edges"]} if schema else {}
    given, found = {name: getattr(options, name) for name in EDGE_FLAGS}, []
    for spec, table, flags in zip(specs, tables, flags_for_each(tables, given), strict=True):
        if then := before.get(spec.name):
            flags = saved.with_saved_edge_flags(flags, table, then)
        found.append(
            ends := find_edge_columns(table, spec, flags, reading, None if schema else keys, no_weights)
        )
        if then and then["columns"]["weight_column"] and not (ends.weight or flags["weight_column"]):
            reading.warnings.append(
                f"The model was fitted on weighted edges, but {table.source} has no weights."
            )
    return found


def _named_ids(kind: str, edges: Sequence[EdgeColumns], links: Sequence[Link]) -> pa.Array | None:
    """A sample of the ids of this kind that edges and links name."""
    columns = [ends.source for ends in edges if ends.spec.source == kind]
    columns += [ends.target for ends in edges if ends.spec.target == kind]
    columns += [column for link in links if link.target == kind != link.source for column in link.columns]
    return pa.concat_arrays(list(map(sample, columns))).unique() if columns else None


def stated_keys(
    items: Sequence[str], sources: Mapping[str, Sources], schema: Schema | None
) -> dict[str, str]:
    """An item is KIND=COLUMN, or a column of the kind to label. Several for one kind are a composite key."""
    given: dict[str, dict[str, None]] = {}
    for item in items:
        kind, _, name = item.partition("=")
        kind, name = (kind, name) if name and kind in sources else (next(iter(sources)), item)
        given.setdefault(kind, {})[name] = None
    fitted = {
        kind: saved.saved_id_column(each, schema["kinds"][kind]) for kind, each in sources.items() if schema
    }
    stated = {kind: name for kind, name in fitted.items() if name}
    return stated | {kind: JOINER.join(names) for kind, names in given.items()}


def links_of(
    items: Sequence[str], kinds: Mapping[Table, str], taken: Sequence[str], keys: Keys
) -> list[Link]:
    """Those that the items of --link-columns name. The other arguments are as for ``find_links``."""
    specs = {item: stated_kind(item, keys.tables)[0] for item in items}
    matches = {item: matching_keys(list(kinds), spec, "--link-columns") for item, spec in specs.items()}
    return find_links(matches, kinds, taken, keys, keys.reading)


def _check_linked(
    sources: Mapping[str, Sources], relations: Sequence[EdgeSpec | Link], knn: int | None
) -> None:
    """A misspelt kind would otherwise be a table without edges beside edges without a table."""
    if not (relations or knn):
        raise InputError(
            "There are no edges. Give --edges FILE, --link-columns to link rows that share a value, "
            "or --knn 10 to link nodes with like features."
        )
    linked = list(dict.fromkeys(kind for each in relations for kind in (each.source, each.target)))
    for kind in list(sources)[bool(knn) :]:
        if kind not in linked:
            raise InputError(
                f"No edges name the kind {kind!r}"
                + (f"; they name {listed(linked)}. " if linked else ". ")
                + "Give each table of edges its kinds, as --edges KIND:KIND=FILE, spelt as in --nodes."
            )


def _check_label_kind(kinds: Mapping[Table, str], kind: str, options: TableOptions) -> None:
    """The first of --nodes is labelled by default, but the labels may well be in a later one."""
    if options.labels is not None or (options.label_kind and not options.label_column):
        return
    names = [options.label_column] if options.label_column else words.LABEL
    found = {kinds[table]: column for table in kinds for name in names if (column := table.named(name))}
    if found and kind not in found:
        other, column = next(iter(found.items()))
        raise InputError(
            f"The kind to label is {kind!r}, but the column {column.name!r} is in {column.table.source}. "
            f"Give --label-kind {shlex.quote(other)}, or name a column of {kind!r} with --label-column."
        )


def find_columns(
    options: TableOptions, schema: Schema | None, need_labels: bool, reading: Reading
) -> Columns:
    """With a fitted model's ``schema``, what the options leave open is as in the fit."""
    specs = read_specs(options, schema, reading)
    formats = saved.with_saved_formats(TableOptions(), schema) if schema else None
    sources, edge_tables = open_sources(specs, options, schema, formats)
    kinds = {table: kind for kind, each in sources.items() for table in each.tables}
    reading.notes += [note for table in (*kinds, *edge_tables) for note in table.notes]
    keys = Keys(sources, stated_keys(options.id_column, sources, schema), reading)
    if schema:
        options = saved.with_saved_columns(options, sources[specs.kind], schema)
        links = saved.saved_links(sources, schema)
    else:
        _check_label_kind(kinds, specs.kind, options)
        links = links_of(options.link_columns, kinds, [spec.name for spec in specs.edges], keys)
        sources |= {link.target: Sources() for link in links if link.target not in sources}
    _check_linked({} if schema else sources, [*specs.edges, *links], options.knn)
    if need_labels and not (options.knn or links or any(map(len, edge_tables))):
        raise InputError(f"{edge_tables[0].source} has no edges. Export it again, or give --knn 10.")
    declared = declared_columns([*kinds, *edge_tables], sources[specs.kind].tables, options, links)
    edges = _edge_columns(specs.edges, edge_tables, options, schema, keys, declared)

    roles = {}
    for kind, each in sources.items():
        id_column, known = keys.stated.get(kind), _named_ids(kind, edges, links)
        if schema:
            saved.check_positions(each, schema["kinds"][kind])
        if kind == specs.kind:
            roles[kind] = label_roles(each.tables, options, declared, id_column, known, need_labels)
        else:
            roles[kind] = Roles(find_ids(each.tables, id_column, known, list(declared.linking)))
        settle_features(each.tables, roles[kind], declared, schema is not None, reading)
    return Columns(options, sources, roles, edges, declared)
