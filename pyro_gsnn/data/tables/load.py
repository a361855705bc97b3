"""Reads the tables in turn and makes the graph."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.reading import LoadedGraph, Reading, described, passed_on
from pyro_gsnn.data.tables import schema as saved
from pyro_gsnn.data.tables.assembly import build_kind
from pyro_gsnn.data.tables.cells import listed, to_numpy
from pyro_gsnn.data.tables.columns import Columns, find_columns
from pyro_gsnn.data.tables.edges.ends import advise_roles
from pyro_gsnn.data.tables.edges.features import fit_blocks, note_dates
from pyro_gsnn.data.tables.edges.neighbours import nearest_neighbours
from pyro_gsnn.data.tables.edges.relations import EdgeRows, as_fitted, make_relations, undirected
from pyro_gsnn.data.tables.features.blocks import SavedBlock
from pyro_gsnn.data.tables.ids import Nodes
from pyro_gsnn.data.tables.labelling import read_labelling
from pyro_gsnn.data.tables.own_columns import own_columns
from pyro_gsnn.data.tables.placing import edge_rows, link_rows, table_rows
from pyro_gsnn.data.tables.schema import Schema
from pyro_gsnn.data.tables.specs import SOLE_RELATION, stem, unused_name
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.data.tables.unused import idle_options
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph, Kind, Relation

_NEAREST = "nearest neighbours"


def _edge_blocks(
    columns: Columns, schema: Schema | None, with_edges: bool, reading: Reading
) -> dict[str, list[SavedBlock]]:
    """How to read the other columns of each edge table, by its name."""
    blocks = {each["name"]: each.get("blocks", []) for each in schema["edges"]} if schema else {}
    labels = [column.key for column in columns.roles[columns.kind].labels if column.named]
    of_nodes = {(table.source, table.sheet) for each in columns.sources.values() for table in each.tables}
    for ends in columns.edges:
        table, name = ends.source.table, ends.spec.name
        if (table.source, table.sheet) in of_nodes:  # as with staff and their managers: the nodes' columns
            continue
        if not schema:
            advise_roles(ends, (columns.options.weight_column or "").lower() == "none", reading)
        if with_edges and not schema:
            blocks[name] = fit_blocks(ends, columns.declared.types, columns.declared.ignored, labels, reading)
            continue
        read = [table.named(block["name"]) for block in blocks.get(name, [])]
        if unread := [column.name for column in ends.rest if column not in read]:
            reading.notes.append(f"{table.source}: not used: {listed(unread)}.")
    return blocks


def _nodes(columns: Columns, schema: Schema | None, reading: Reading) -> dict[str, Nodes]:
    """Without a table, a node to label may well be called NULL, as a word or a surname is."""
    nodes, reads_words = {}, not schema or schema["version"] >= 3
    for kind, roles in columns.roles.items():
        ids = roles.ids.get("nodes")
        null_words = reads_words and (ids is not None or kind != columns.kind)
        nodes[kind] = Nodes(ids, columns.options.unknown_nodes, reading, null_words)
    return nodes


def _place(
    columns: Columns, edge_blocks: Mapping[str, list[SavedBlock]], schema: Schema | None, reading: Reading
) -> tuple[dict[str, Nodes], dict[str, dict[str, np.ndarray]], list[EdgeRows]]:
    """Each kind's nodes, the node of each row of each of its tables, and the edges between them."""
    options, links, nodes = columns.options, columns.declared.links, _nodes(columns, schema, reading)
    several = len(schema["edges"] if schema else columns.edges) + len(links) > 1
    edges: list[EdgeRows] = []
    for ends in columns.edges:
        edges += edge_rows(ends, edge_blocks.get(ends.spec.name, []), nodes, several, reading)
    rows = {
        kind: table_rows(columns.sources[kind], columns.roles[kind], nodes[kind], options.feature_rows)
        for kind in nodes
    }
    for link in links:
        parts = list(link_rows(link, rows[link.source], nodes, reading))
        values = np.concatenate([part.events.target for part in parts])
        if not (schema or nodes[link.target].column) and len(np.unique(values)) == len(values):
            reading.warnings.append(f"No two rows share a value of {link.name!r}, so it links nothing.")
        edges += parts
    if not len(nodes[columns.kind]):
        raise InputError("The tables name no node. Give --edges or --nodes a table with rows.")
    for each in nodes.values():
        each.warn_of_spellings()
    return nodes, rows, edges


def _with_nearest(
    relations: list[Relation], own: Kind, k: int, schema: Schema | None, reading: Reading
) -> list[Relation]:
    """Beside a sole relation they join it, at its median weight; beside several they are one more."""
    nearest = nearest_neighbours(own.features, k)
    nearest = nearest.maximum(nearest.T)
    reading.notes.append(f"Linked each node to its {k} nearest neighbours by features.")
    present = [[each.name, each.source, each.target] for each in relations]
    wanted = schema["relations"] if schema else present or [[SOLE_RELATION, own.name, own.name]]
    if len(wanted) > 1 or list(wanted[0][1:]) != [own.name, own.name]:
        return [
            *relations,
            Relation(unused_name(_NEAREST, [r[0] for r in present]), nearest, own.name, own.name),
        ]
    name = wanted[0][0]
    edges = next((each.edges for each in relations if each.name == name), sp.csr_array(nearest.shape))
    joined = edges.maximum(nearest * (np.median(edges.data) if edges.nnz else 1))
    events = next((each.events for each in relations if each.name == name), None)
    return [
        Relation(name, joined, own.name, own.name, events),
        *(each for each in relations if each.name != name),
    ]


def _kept(columns: Sequence[Column], rows: Mapping[str, np.ndarray], num_nodes: int) -> dict[str, np.ndarray]:
    kept: dict[str, np.ndarray] = {}
    for column in columns:
        cells, places = np.full(num_nodes, "", dtype=object), rows[column.table.role]
        cells[places[places >= 0]] = to_numpy(column.text)[places >= 0]
        kept.setdefault(column.name, cells)
    return kept


def _name(columns: Columns) -> str:
    own = columns.sources[columns.kind]
    tables = [own.nodes, *(ends.source.table for ends in columns.edges), own.features or own.matrix]
    return next(
        (stem(each.source) for each in tables if each and not each.source.startswith("the ")), "tables"
    )


def _load(
    options: TableOptions,
    given: TableOptions,
    encoding: Schema | None,
    need_labels: bool,
    directed: bool,
    empty_relations: Sequence[Sequence[str]] | None,
) -> LoadedGraph:
    """``options`` are those that were ``given``, perhaps with some of a fit's."""
    schema, reading = encoding and saved.as_schema(encoding), Reading()
    columns = find_columns(options, schema, need_labels, reading)
    options, kind = columns.options, columns.kind
    with_edges = empty_relations is None
    read = columns if with_edges else replace(columns, edges=[], declared=replace(columns.declared, links=[]))
    edge_blocks = _edge_blocks(columns, schema, with_edges, reading)
    nodes, rows, edges = _place(read, edge_blocks, schema, reading)
    sizes = {name: len(each) for name, each in nodes.items()}
    classes = schema["classes"] if schema else ()
    labelling = read_labelling(
        columns.roles[kind], rows[kind], sizes[kind], options, classes, need_labels, reading
    )
    kinds, encodings = [], []
    for name, sources in columns.sources.items():
        before = schema["kinds"][name]["blocks"] if schema else None
        made, blocks = build_kind(
            name, nodes[name], sources, columns.roles[name], rows[name], before, reading
        )
        kinds.append(made)
        if not schema:
            note_dates(blocks, reading)
        encodings.append(saved.kind_encoding(name, sources, columns.roles[name], blocks))

    relations = make_relations(edges, sizes, reading)
    if not directed:
        relations = list(map(undirected, relations))
    if options.knn:
        relations = _with_nearest(relations, kinds[0], options.knn, schema, reading)
    if empty_relations is not None:
        fitted = schema["relations"] if schema else []  # release 0.2.0 saved none from a cluster
        relations = as_fitted([], fitted or empty_relations, sizes, Reading())
    elif schema:
        relations = as_fitted(relations, schema["relations"], sizes, reading)
    graph = Graph(
        features=kinds[0].features,
        blocks=kinds[0].blocks,
        node_ids=kinds[0].node_ids,
        relations=relations,
        num_nodes=sizes[kind],
        kind=kind,
        other_kinds=kinds[1:],
        name=_name(columns) or "tables",
        **labelling,
    )
    encoding = encoding or saved.make_encoding(
        graph, options, encodings, columns.edges, edge_blocks, columns.declared
    )
    reading.warnings += idle_options(given, columns, fitted=schema is not None)
    kept = _kept(columns.declared.kept, rows[kind], sizes[kind])
    own = {
        name: own_columns(columns.roles[name], columns.declared, rows[name], sizes[name]) for name in nodes
    }
    return replace(described(graph.replace(encoding=encoding), reading, kept), own_columns=own)


def load_tables(
    options: TableOptions,
    encoding: Mapping[str, Any] | None = None,
    *,
    need_labels: bool = True,
    directed: bool = True,
    empty_relations: Sequence[Sequence[str]] | None = None,
) -> LoadedGraph:
    """The graph in the tables, with an account of how it was read and the columns to keep.

    With a fitted model's ``encoding`` no labels are needed. Edges that are not ``directed`` hold both ways.
    With ``empty_relations``, each a name, a source and a target, the graph has those and no edges.
    """
    if encoding is None or "version" not in encoding:  # a model of arrays remembers only its task
        options = replace(options, task=options.task or (encoding or {}).get("task"))
        return _load(options, options, None, need_labels and encoding is None, directed, empty_relations)
    schema = saved.as_schema(encoding)
    # 1,234 is a number under either mark, so the fit's goes first.
    if (first_try := saved.with_saved_formats(options, schema, ["decimal"])) is not options:
        with suppress(InputError):
            return _load(first_try, options, encoding, False, directed, empty_relations)
    try:
        return _load(options, options, encoding, False, directed, empty_relations)
    except InputError:
        # A later file may be laid out differently, so the fit's other flags go last.
        if (second_try := saved.with_saved_formats(options, schema)) is not options:
            with suppress(InputError):
                return _load(second_try, options, encoding, False, directed, empty_relations)
        raise


def read_tables(
    edges: Any = None, nodes: Any = None, *, encoding: Mapping[str, Any] | None = None, **options: Any
) -> Graph:
    """Read a graph from paths or DataFrames. ``options`` are the table flags, such as ``label_column``.

    Linked tables come as dicts: ``nodes={"user": ...}`` and ``edges={("user", "device"): ...}``.
    With a fitted model's ``encoding_``, the tables give that model's features, and need no labels.
    What may spoil the result is issued as a ``ReadingWarning``.
    """
    return passed_on(load_tables(TableOptions.resolve(edges=edges, nodes=nodes, **options), encoding))
