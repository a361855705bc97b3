"""Finds the nodes of each kind, and the node that each row of each table speaks of."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import TEXT, is_blank, matches, shown, to_numpy
from pyro_gsnn.data.tables.edges.ends import (
    EdgeColumns,
    check_ends,
    check_guessed_ends,
    warn_of_mistaken_keys,
    warn_of_two_kinds,
)
from pyro_gsnn.data.tables.edges.features import read_features
from pyro_gsnn.data.tables.edges.links import Link, linked_values
from pyro_gsnn.data.tables.edges.relations import EdgeRows, by_type
from pyro_gsnn.data.tables.edges.weights import read_weights
from pyro_gsnn.data.tables.features.blocks import SavedBlock
from pyro_gsnn.data.tables.ids import DROPPED, NULL, Nodes
from pyro_gsnn.data.tables.keys import is_stored
from pyro_gsnn.data.tables.roles import Roles
from pyro_gsnn.data.tables.sources import Sources
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.events import NO_NODE, Events


def _ends(ends: EdgeColumns, starts: Nodes, stops: Nodes, reading: Reading) -> list[np.ndarray]:
    """The source and the target of each row, as ``Nodes.rows_of`` gives them."""
    check_ends(ends, starts, stops)
    for column in () if ends.nullable else (ends.source, ends.target):
        if (blank := is_blank(column.text)).any():
            column.refuse(
                blank,
                "is blank, but an id is needed. Fill it in, or delete the row if it holds units or remarks. "
                f"If such a row links nothing, give --source-column {ends.source.spelling}.",
            )
    if starts is stops:
        found = starts.rows_of([ends.source, ends.target], "edges", defining=True)
        check_guessed_ends(ends, starts.ids, reading)
        warn_of_two_kinds(ends, reading)
    else:
        found = starts.rows_of([ends.source], "edges", defining=True)
        found += stops.rows_of([ends.target], "edges", defining=True)
    warn_of_mistaken_keys(ends, starts, stops, reading)
    for column, rows in zip((ends.source, ends.target), found, strict=True):
        if (null := rows == NULL).any():
            first = int(np.argmax(null))
            reading.notes.append(
                f"{column.table.source}: {null.sum():,} of {len(rows):,} rows have no {column.name!r} and "
                f"link nothing, such as {shown(column.cell(first))} on {column.table.place(first)}."
            )
    return found


def edge_rows(
    ends: EdgeColumns,
    blocks: Sequence[SavedBlock],
    nodes: Mapping[str, Nodes],
    several: bool,
    reading: Reading,
) -> Iterator[EdgeRows]:
    """The rows of each relation in one edge table, less those that name an unknown node.

    Args:
        blocks: how to read its other columns.
        several: whether there are other tables or links. A type of edge is then named after its table too.
    """
    spec = ends.spec
    starts, stops = nodes[spec.source], nodes[spec.target]
    sources, targets = _ends(ends, starts, stops, reading)
    kept = (sources != DROPPED) & (targets != DROPPED)
    events = Events(
        np.maximum(sources, NO_NODE),
        np.maximum(targets, NO_NODE),
        (len(starts), len(stops)),
        read_weights(ends.weight) if ends.weight else None,
        *read_features(ends.source.table, blocks, reading),
    )
    if ends.type:
        prefix = f"{spec.name}/" if several else ""
        for name, rows in by_type(ends.type, reading):
            yield EdgeRows(prefix + name, spec.source, spec.target, events.take(rows[kept[rows]]))
    else:
        events = events if kept.all() else events.take(np.flatnonzero(kept))
        yield EdgeRows(spec.name, spec.source, spec.target, events)


def link_rows(
    link: Link, rows: Mapping[str, np.ndarray], nodes: Mapping[str, Nodes], reading: Reading
) -> Iterator[EdgeRows]:
    """``rows`` gives the node of each row of each table of the link's source kind."""
    for column in link.columns:
        cells, named = linked_values(column, reading)
        [targets] = nodes[link.target].rows_of([named], "links", defining=True)
        shape = len(nodes[link.source]), len(nodes[link.target])
        events = Events(rows[column.table.role][cells], np.maximum(targets, NO_NODE), shape)
        yield EdgeRows(link.name, link.source, link.target, events)


def _counting(count: int) -> pa.Array:
    return pa.array(np.arange(count)).cast(TEXT)


def _rows_without_ids(source: str, count: int, nodes: Nodes, how: str) -> np.ndarray:
    """The node of each row of an array, or of a table without ids. Two possible orders are refused."""
    if not len(nodes):
        nodes.ids = _counting(count)
    listed = 0 if nodes.column is None else len(nodes.column.values)
    numbered = matches(nodes.ids, r"0|[1-9]\d{0,17}").all()
    numbers = to_numpy(nodes.ids.cast("int64")) if numbered else np.array([count])
    by_id = np.full(count, -1)
    if numbered and numbers.max() < count:
        by_id[numbers] = np.arange(len(nodes))
    in_order = np.arange(count)
    if how == "auto" and count == listed and (by_id >= 0).all() and (by_id != in_order).any():
        raise InputError(
            f"The rows of {source} may follow the node table's order or the ids, which are the numbers "
            f"0 to {count - 1:,} in another order. Give --feature-rows order or --feature-rows ids."
        )
    if how != "ids" and count == listed:
        return in_order
    if (by_id >= 0).any() and (how == "ids" or (how == "auto" and nodes.column is None)):
        return by_id
    raise InputError(
        f"{source} has {count:,} rows, but there are {len(nodes):,} nodes, such as "
        f"{shown(nodes.ids[0].as_py())}. Give --nodes a row for each of its rows, in the same order; "
        "or, if the ids are its row numbers, give --feature-rows ids."
    )


def table_rows(sources: Sources, roles: Roles, nodes: Nodes, how: str) -> dict[str, np.ndarray]:
    """The node of each row of each of one kind's tables, once the edges have named theirs."""
    rows = {"nodes": np.arange(len(sources.nodes) if sources.nodes else 0)}
    if sources.matrix and not len(nodes):
        nodes.ids = _counting(sources.matrix.values.shape[0])
    for role, what in (("features", "feature rows"), ("labels", "labels")):
        if column := roles.ids.get(role):
            table = column.table
            without_ids = not is_stored(column) and table.index is None
            counted = nodes.column is None or nodes.ids.equals(_counting(len(nodes)))
            if without_ids and (role == "features" or not counted):
                rows[role] = _rows_without_ids(table.source, len(table), nodes, how)
            else:
                if without_ids and nodes.column is None and len(nodes):
                    _rows_without_ids(table.source, len(table), nodes, how)  # refuses other ids
                if without_ids and nodes.column and len(table) != len(rows["nodes"]):
                    nodes.reading.warnings.append(
                        f"{table.source} has no ids, so its {len(table):,} rows are taken for the nodes 0 to "
                        f"{len(table) - 1:,}, of {len(nodes):,}. If they are others, add a column of ids."
                    )
                [rows[role]] = nodes.rows_of([column], what)
    if array := sources.matrix:
        rows["features"] = _rows_without_ids(array.source, array.values.shape[0], nodes, how)
    return rows
