"""Reads the tables in turn and makes the graph."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.reading import LoadedGraph, Reading, describe
from pyro_gsnn.data.tables import schema as saved
from pyro_gsnn.data.tables.assembly import build_features, rows_of_array
from pyro_gsnn.data.tables.cells import TEXT, listed, shown, to_numpy
from pyro_gsnn.data.tables.edges import EdgeColumns, check_guessed_ends, find_edge_columns, link, read_weights
from pyro_gsnn.data.tables.ids import Nodes
from pyro_gsnn.data.tables.labels import read_labels, read_split, warn_of_measurements, warn_of_spellings
from pyro_gsnn.data.tables.neighbours import nearest_neighbours
from pyro_gsnn.data.tables.roles import Roles, assign_roles
from pyro_gsnn.data.tables.sources import Sources, open_sources
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import UNKNOWN, Graph

_SAMPLE = 5000


def _for_nodes(column: Column, rows: np.ndarray, num_nodes: int) -> np.ndarray:
    cells = np.full(num_nodes, "", dtype=object)
    cells[rows[rows >= 0]] = to_numpy(column.text)[rows >= 0]
    return cells


def _sample_of_ends(ends: EdgeColumns) -> pa.Array:
    rows = np.unique(np.linspace(0, len(ends.source.values) - 1, _SAMPLE).astype(int))
    columns = (ends.source, ends.target) if len(ends.source.values) else ()
    return pa.concat_arrays([pa.array([], TEXT), *(column.text.take(rows) for column in columns)]).unique()


def _place_rows(
    sources: Sources, roles: Roles, ends: EdgeColumns | None, options: TableOptions, reading: Reading
) -> tuple[Nodes, dict[str, np.ndarray]]:
    """The nodes, and the node of each row of each table ("source" and "target" for the edges)."""
    nodes = Nodes(roles.ids.get("nodes"), options.unknown_nodes, reading)
    listed_nodes = len(nodes)
    rows = {"nodes": np.arange(listed_nodes)}
    if ends:
        rows["source"], rows["target"] = nodes.rows_of([ends.source, ends.target], "edges")
        check_guessed_ends(ends, nodes.ids, reading)
    elif sources.matrix and not listed_nodes:
        nodes.ids = pa.array(np.arange(sources.matrix.values.shape[0])).cast(TEXT)
    for role, what in (("features", "feature rows"), ("labels", "labels")):
        if column := roles.ids.get(role):
            if role == "features" and column not in column.table.columns and column.table.index is None:
                rows[role] = rows_of_array(
                    column.table.source, len(column.table), nodes, listed_nodes, options.feature_rows
                )
            else:
                [rows[role]] = nodes.rows_of([column], what)
    if not len(nodes):
        raise InputError("The tables name no node. Give --edges or --nodes a table with rows.")
    if array := sources.matrix:
        rows["features"] = rows_of_array(
            array.source, array.values.shape[0], nodes, listed_nodes, options.feature_rows
        )
    nodes.warn_of_spellings()
    return nodes, rows


def _check_agreement(
    second: Column, rows: np.ndarray, first: Column, labels: np.ndarray, classes: list[str]
) -> None:
    """Two columns that use the same classes must not contradict each other."""
    theirs = to_numpy(second.text)
    ours = np.array([*classes, ""], dtype=object)[np.append(labels, UNKNOWN)[rows]]
    both = np.isin(theirs, classes) & (ours != "")
    if (clash := both & (theirs != ours)).any():
        second.refuse(
            clash,
            f"conflicts with the same node's label {shown(ours[clash][0])} in {first.table.source}. "
            f"Correct one, or give --ignore-columns {second.table.role}:{second.spelling}.",
        )


def _labelling(
    roles: Roles,
    rows: Mapping[str, np.ndarray],
    num_nodes: int,
    options: TableOptions,
    need_labels: bool,
    reading: Reading,
) -> dict[str, Any]:
    """Graph's labels, classes and split."""
    if (column := roles.label) is None:
        if not need_labels:
            return {}
        raise InputError(
            "There are no labels. Give --labels a table of ids and labels, or --nodes with a label column."
        )
    labels, classes = read_labels(
        column, roles.ids[column.table.role], rows[column.table.role], num_nodes, options.blank_labels
    )
    if len(classes) < 2 and need_labels:
        found = f"only the class {listed(classes)}" if classes else "no labels"
        raise InputError(
            f"{column.table.source}, column {column.name!r}, has {found}, but at least two classes need a "
            "labelled node. Add labels, or check --label-column."
        )
    if second := roles.second_label:
        _check_agreement(second, rows[second.table.role], column, labels, classes)
    warn_of_spellings(column, classes, reading)
    warn_of_measurements(column, labels, classes, reading)
    split = None
    if marks := roles.split:
        split = read_split(marks, roles.ids[marks.table.role], rows[marks.table.role], labels, reading)
        if need_labels and len(np.unique(labels[split.train])) < 2:
            raise InputError(
                f"The train nodes of column {marks.name!r} cover fewer than two classes. "
                "Mark more labelled nodes as train, or give --split-column none."
            )
    return {"labels": labels, "classes": classes, "split": split}


def _name(options: TableOptions) -> str:
    paths = [
        given for given in (options.nodes, options.edges, options.features) if isinstance(given, str | Path)
    ]
    return Path(paths[0]).name.partition(".")[0] or "tables" if paths else "tables"


def _load(
    options: TableOptions, encoding: Mapping[str, Any] | None, need_labels: bool = False
) -> LoadedGraph:
    fitted = encoding is not None
    if options.edges is None and not (options.knn or (encoding and encoding["options"]["knn"])):
        raise InputError(
            "There are no edges. Give --edges FILE, or --knn 10 to link nodes with like features."
        )
    formats = saved.with_saved_formats(TableOptions(), encoding) if encoding else None
    sources = open_sources(options, encoding["tables"] if encoding else {}, formats)
    if encoding:
        options = saved.with_saved_columns(options, sources, encoding)
    reading = Reading(notes=[note for table in sources.tables for note in table.notes])
    ends = None
    if sources.edges is not None:
        if not len(sources.edges) and need_labels and not options.knn:
            raise InputError(f"{sources.edges.source} has no edges. Export it again, or give --knn 10.")
        ends = find_edge_columns(sources.edges, options, reading)
        if (
            encoding
            and encoding["columns"].get("weight_column")
            and not (ends.weight or options.weight_column)
        ):
            reading.warnings.append("The model was fitted on weighted edges, but these have no weights.")
    roles = assign_roles(sources, options, ends and _sample_of_ends(ends), fitted, need_labels, reading)
    nodes, rows = _place_rows(sources, roles, ends, options, reading)
    labelling = _labelling(roles, rows, len(nodes), options, need_labels, reading)
    weights = read_weights(ends.weight) if ends and ends.weight else None
    features, blocks = build_features(sources, roles, rows, len(nodes), encoding, reading)

    links = sp.csr_array((len(nodes), len(nodes)), dtype=np.float32)
    if ends:
        links = link(rows["source"], rows["target"], weights, len(nodes), reading)
    if options.knn:
        typical = np.median(links.data) if links.nnz else 1
        links = links.maximum(nearest_neighbours(features, options.knn) * typical)
        reading.notes.append(f"Linked each node to its {options.knn} nearest neighbours by features.")
    graph = Graph(
        links,
        features,
        node_ids=to_numpy(nodes.ids),
        name=_name(options),
        encoding=encoding or saved.make_encoding(options, sources, roles, ends, blocks),
        **labelling,
    )
    described = describe(graph)
    reading.facts, reading.class_counts = described.facts, described.class_counts
    reading.warnings += described.warnings
    kept = {
        column.name: _for_nodes(column, rows[column.table.role], len(nodes))
        for column in reversed(roles.kept)
    }
    return LoadedGraph(graph, reading, {column.name: kept[column.name] for column in roles.kept})


def load_tables(options: TableOptions, encoding: Mapping[str, Any] | None = None) -> LoadedGraph:
    """The graph in the tables, with an account of how it was read and the columns to keep."""
    if encoding is None:
        return _load(options, None, need_labels=True)
    saved.check_encoding(encoding)
    # 1,234 is a number under either mark, so the fit's goes first.
    if (first_try := saved.with_saved_formats(options, encoding, ["decimal"])) is not options:
        with suppress(InputError):
            return _load(first_try, encoding)
    try:
        return _load(options, encoding)
    except InputError:
        # A later file may be laid out differently, so the fit's other flags go last.
        if (second_try := saved.with_saved_formats(options, encoding)) is not options:
            with suppress(InputError):
                return _load(second_try, encoding)
        raise


def read_tables(
    edges: Any = None, nodes: Any = None, *, encoding: Mapping[str, Any] | None = None, **options: Any
) -> Graph:
    """Read a graph from paths or DataFrames. ``options`` are the table flags, such as ``label_column``.

    With a fitted model's ``encoding_``, the tables give that model's features, and need no labels.
    """
    return load_tables(TableOptions.resolve(edges=edges, nodes=nodes, **options), encoding).graph


def read_unlabelled(
    edges: Any, nodes: Any = None, *, encoding: Mapping[str, Any] | None, **given: Any
) -> Graph:
    """As ``read_tables``, but labels are optional, as they are in any Graph."""
    options = TableOptions.resolve(edges=edges, nodes=nodes, **given)
    return (load_tables(options, encoding) if encoding else _load(options, None)).graph
