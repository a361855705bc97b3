"""Finds the nodes of each kind, and the node that each row of each table speaks of."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import TEXT, matches, shown, to_numpy
from pyro_gsnn.data.tables.edges.ends import EdgeColumns, check_ends, check_guessed_ends, warn_of_two_kinds
from pyro_gsnn.data.tables.edges.links import Link, linked_values
from pyro_gsnn.data.tables.edges.relations import EdgeRows, by_type
from pyro_gsnn.data.tables.edges.weights import read_weights
from pyro_gsnn.data.tables.ids import Nodes
from pyro_gsnn.data.tables.roles import Roles
from pyro_gsnn.data.tables.sources import Sources
from pyro_gsnn.errors import InputError


def edge_rows(
    tables: Sequence[EdgeColumns], nodes: Mapping[str, Nodes], several: bool, reading: Reading
) -> Iterator[EdgeRows]:
    """Among ``several`` tables, a type is named after its table too."""
    for ends in tables:
        spec = ends.spec
        starts, stops = nodes[spec.source], nodes[spec.target]
        check_ends(ends, starts, stops)
        if starts is stops:
            sources, targets = starts.rows_of([ends.source, ends.target], "edges", defining=True)
            check_guessed_ends(ends, starts.ids, reading)
            warn_of_two_kinds(ends, reading)
        else:
            [sources] = starts.rows_of([ends.source], "edges", defining=True)
            [targets] = stops.rows_of([ends.target], "edges", defining=True)
        weights = read_weights(ends.weight) if ends.weight else None
        rows = EdgeRows(spec.name, spec.source, spec.target, sources, targets, weights)
        yield from (
            by_type(rows, ends.type, f"{spec.name}/" if several else "", reading) if ends.type else [rows]
        )


def link_rows(
    link: Link, rows: Mapping[str, np.ndarray], values: Nodes, reading: Reading
) -> Iterator[EdgeRows]:
    """``rows`` gives the node of each row of each table of the link's source kind."""
    for column in link.columns:
        cells, named = linked_values(column, reading)
        [targets] = values.rows_of([named], "links", defining=True)
        yield EdgeRows(link.name, link.source, link.target, rows[column.table.role][cells], targets)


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
            without_ids = column not in table.columns and table.index is None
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
