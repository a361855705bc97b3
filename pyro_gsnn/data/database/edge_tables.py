"""The tables of ``--nodes`` and ``--edges`` as a database, in which an edge's row is an event."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from pyro_gsnn.core.options.database import DatabaseOptions
from pyro_gsnn.data.database.column_values import from_arrow, from_cells
from pyro_gsnn.data.database.key_values import as_text
from pyro_gsnn.data.database.opening import open_database
from pyro_gsnn.data.database.remembered import remembered_in
from pyro_gsnn.data.database.tables import DatabaseSource, declared_types
from pyro_gsnn.data.database.times import Times, read_times
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import TEXT, coded, is_blank, listed, positions, with_nulls
from pyro_gsnn.data.tables.columns import links_of, stated_keys
from pyro_gsnn.data.tables.edges.ends import EDGE_FLAGS, find_edge_columns, flags_for_each
from pyro_gsnn.data.tables.ids import sample
from pyro_gsnn.data.tables.keys import find_key, parts_of, reads_as_null, require_key
from pyro_gsnn.data.tables.references import Keys
from pyro_gsnn.data.tables.roles import find_ids
from pyro_gsnn.data.tables.sources import Sources, open_sources
from pyro_gsnn.data.tables.specs import SOLE_RELATION, EdgeSpec, Specs, read_specs, stem, unused_name
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError

SchemaData = dict[str, dict[str, Any]]
"""A schema as JSON data."""

_IMPLIED_KEY = "id"


def _named_edges(specs: Specs) -> list[EdgeSpec]:
    """A forecast calls a table by its file's name, which no kind of node may have too."""
    edges: list[EdgeSpec] = []
    for spec in specs.edges:
        name = (stem(spec.given) or spec.name) if spec.name == SOLE_RELATION else spec.name
        edges.append(replace(spec, name=unused_name(name, [*specs.nodes, *(each.name for each in edges)])))
    return edges


def _time_columns(
    tables: Mapping[str, Table], aliases: Mapping[str, str], items: Sequence[str], labels: Table | None
) -> dict[str, Column]:
    """A bare column is the time of each table that has it, unless another is named for that table."""
    general: dict[str, Column] = {}
    specific: dict[str, Column] = {}
    for item in items:
        name, _, spec = item.partition("=")
        named = [
            each for each, table in tables.items() if name in (each, table.role) or aliases.get(name) == each
        ]
        if spec and named:
            specific |= {each: tables[each].require(spec, "--time-column") for each in named}
        elif found := {each: column for each, table in tables.items() if (column := table.find(item))}:
            general = found | general
        elif not (labels and (name == "labels" or labels.named(item))):
            choices = " ".join(f"{table.source}: {table.choices()}" for table in tables.values())
            raise InputError(f"--time-column is {item!r}, but no table has such a column. {choices}")
    return general | specific


def _find_schema(
    tables: Mapping[str, Table],
    edges: Sequence[EdgeSpec],
    keys: Keys,
    times: Mapping[str, Column],
    options: DatabaseOptions,
) -> SchemaData:
    links: dict[str, dict[Column, str]] = {name: {} for name in tables}
    given = {name: getattr(options, name) for name in EDGE_FLAGS}
    for spec, flags in zip(edges, flags_for_each([tables[each.name] for each in edges], given), strict=True):
        table = tables[spec.name]
        # Weights and types are columns like any other here, and the time is never an end.
        flags |= {"weight_column": "none", "edge_type_column": None}
        rest = replace(table, columns=[each for each in table.columns if each is not times.get(spec.name)])
        ends = find_edge_columns(rest, spec, flags, Reading(), keys)
        links[spec.name] = {ends.source: spec.source, ends.target: spec.target}
    kinds = {table: name for name, table in tables.items() if table.role == "nodes"}
    for link in links_of(options.link_columns, kinds, [], keys):
        links[link.source] |= dict.fromkeys(link.columns, link.target)

    schema: SchemaData = {}
    for name, table in tables.items():
        key, time = None, times.get(name)
        if table in kinds:
            naming = [sample(each) for own in links.values() for each, to in own.items() if to == name]
            known = pa.concat_arrays(naming).unique() if naming else None
            key = find_ids([table], keys.stated.get(name), known, [*links[name], *filter(None, [time])])[
                "nodes"
            ]
        own = {column.name: parent for column, parent in links[name].items()}
        schema[name] = {"key": key and key.name, "time": time and time.name, "links": own}
    for parent in (parent for own in links.values() for parent in own.values()):
        schema.setdefault(parent, {"key": _IMPLIED_KEY, "time": None, "links": {}})
    return schema


def _values(column: Column, is_key: bool) -> pd.Series:
    values = from_cells(column) if column.values.type == TEXT else from_arrow(column.values)
    if is_key and values.dtype.kind in "fb":  # the ids 1.1 and 1.10 are two
        return from_arrow(with_nulls(column.text, is_blank(column.text)))
    return values


def _with_blank_nulls(column: Column, parent: Column | None) -> Column:
    """A foreign key without its words for null. One that the ``parent`` key has is an id."""
    codes, distinct = coded(column.text)
    null = reads_as_null(distinct, parent is not None)
    if parent is not None:
        null &= positions(distinct, parent.text) < 0
    return (
        replace(column, values=with_nulls(column.text, null[codes]).fill_null("")) if null.any() else column
    )


def table_frame(
    table: Table, entry: Mapping[str, Any], times: Times | None, parents: Mapping[str, Column | None]
) -> pd.DataFrame:
    """Its columns under the names that the schema has for them. ``parents`` has each table's key."""
    keys = [name for name in (entry["key"], *entry["links"]) if name]
    names = {column: column.name for column in table.columns}
    for name in filter(None, (*keys, entry["time"])):
        unlisted = name not in names.values() and name in ("the row number", "the index")
        names[_index(table, name) if unlisted else require_key(table, name, "A column of the fit")] = name
    # A composite key stands in for its parts.
    joined = [part for key in names for part in parts_of(key) if part is not key]
    names = {column: name for column, name in names.items() if column not in joined or name in keys}
    links = entry["links"]
    names = {
        _with_blank_nulls(column, parents.get(links[name])) if name in links else column: name
        for column, name in names.items()
    }
    return pd.DataFrame(
        {
            name: times.values if times and name == entry["time"] else _values(column, name in keys)
            for column, name in names.items()
        }
    )


def _index(table: Table, name: str) -> Column:
    """The ids that a fit took from no column."""
    has_index = name == "the index" and table.index is not None
    return Column(table, name, table.index if has_index else pa.array(range(len(table))))


def implied_frame(name: str, frames: Mapping[str, pd.DataFrame], schema: SchemaData) -> pd.DataFrame:
    """A row for each value that other tables name."""
    columns = [
        frames[table][column].dropna().drop_duplicates()
        for table, entry in schema.items()
        for column, parent in entry["links"].items()
        if parent == name
    ]
    if len({each.dtype for each in columns}) > 1:
        columns = list(map(as_text, columns))
    return pd.DataFrame({_IMPLIED_KEY: pd.concat(columns, ignore_index=True).drop_duplicates()})


def _warn_of_zones(times: Mapping[str, Times], reading: Reading) -> None:
    local = [name for name, each in times.items() if each.zone == "local"]
    bare = [name for name, each in times.items() if each.zone is None]
    if local and bare:
        reading.warnings.append(
            f"The times of {listed(local)} have a time zone, and those of {listed(bare)} have none, so they "
            "are taken as UTC. If they are local times, give them their zone too."
        )


def _check_same_tables(given: Collection[str], schema: SchemaData, implied: Collection[str]) -> None:
    if set(given) != (wanted := schema.keys() - set(implied)):
        raise InputError(
            f"The model was fitted on the tables {listed(sorted(wanted))}, but these are "
            f"{listed(sorted(given))}. Give the same --nodes and --edges, with their later rows."
        )


def open_edge_tables(
    options: DatabaseOptions,
    encoding: Mapping[str, Any] | None,
    reading: Reading,
    with_tables: Callable[[Specs], Specs] | None = None,
) -> tuple[DatabaseSource, dict[str, Any]]:
    """The tables as a database, and what a model must remember of them.

    Args:
        encoding: a fitted model's, whose schema then says what the columns are for.
        with_tables: puts opened tables, such as samples, in place of some of the paths.
    """
    fitted = remembered_in(encoding) if encoding else None
    files = fitted.files if fitted else None
    specs = read_specs(options, files, reading)
    sources, edge_tables = open_sources(with_tables(specs) if with_tables else specs, options, None, None)
    edges = specs.edges if files else _named_edges(specs)
    tables = {kind: each.nodes for kind, each in sources.items() if each.nodes}
    tables |= {spec.name: table for spec, table in zip(edges, edge_tables, strict=True)}
    if len(edge_tables) > len({spec.name for spec in edges}):
        raise InputError(
            "With times, each of the model's tables of edges is one file. Join those of one table."
        )
    labels = sources[specs.kind].labels
    reading.notes += [note for table in (*tables.values(), labels) if table for note in table.notes]
    aliases = {stem(given): kind for kind, given in specs.nodes.items() if stem(given)} | {
        "nodes": specs.kind
    }
    aliases |= {"edges": edges[0].name} if len(edges) == 1 else {}

    if encoding and files:
        schema = encoding["database"]["schema"]
        _check_same_tables(tables, schema, files["implied"])
        named = {name: entry["time"] for name, entry in schema.items() if entry["time"]}
        time_columns = {name: tables[name].require(each, "The fit's time") for name, each in named.items()}
    else:
        time_columns = _time_columns(tables, aliases, options.time_column, labels)
        of_nodes = {kind: Sources(each.nodes) for kind, each in sources.items()}
        keys = Keys(of_nodes, stated_keys(options.id_column, of_nodes, None), reading)
        schema = _find_schema(tables, edges, keys, time_columns, options)
        files = {
            "kind": specs.kind,
            "kinds": list(specs.nodes),
            "edges": [{"name": each.name, "source": each.source, "target": each.target} for each in edges],
            "implied": [name for name in schema if name not in tables],
            "times": {},
        }
    if specs.kind not in schema:
        raise InputError(f"No table names a node of {specs.kind!r}. Give --nodes or --edges.")
    for name, table in tables.items():
        table.name = name
    declared = declared_types(list(tables.values()), options.column_types, optional=options.column_types)
    times = {
        name: read_times(column, declared.get(column), files["times"].get(name))
        for name, column in time_columns.items()
    }
    _warn_of_zones(times, reading)
    parents = {
        name: find_key(table, schema[name]["key"]) for name, table in tables.items() if schema[name]["key"]
    }
    frames = {
        name: table_frame(table, schema[name], times.get(name), parents) for name, table in tables.items()
    }
    frames |= {name: implied_frame(name, frames, schema) for name in files["implied"]}
    title = next((stem(table.source) for table in tables.values() if not table.source.startswith("the ")), "")
    opened = replace(open_database(frames, schema, fitted=True), name=title or "tables")
    source = DatabaseSource(opened, specs.kind, labels, files["implied"], aliases)
    return source, files | {"times": {name: each.type for name, each in times.items()}}
