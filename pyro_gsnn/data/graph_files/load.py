"""Reads a graph file: its parser by its content, and then the rules of networks and tables."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

from pyro_gsnn.core.files import PathLike
from pyro_gsnn.core.options.base import flag
from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.graph_files import matrices, networks
from pyro_gsnn.data.npz import read_npz
from pyro_gsnn.data.reading import LoadedGraph, Reading, described, passed_on
from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.data.tables.files.decoding import as_utf8, read_bytes
from pyro_gsnn.data.tables.files.formats import Format, format_of
from pyro_gsnn.data.tables.files.records import refuse_json
from pyro_gsnn.data.tables.files.signatures import graph_format
from pyro_gsnn.data.tables.networks import load_network, load_objects, with_warning
from pyro_gsnn.data.tables.specs import stem
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Graph

_MATRIX_FORMATS = ("MATLAB", "Matrix Market")
_NAMED_BY_LABEL = ("GML", "Pajek")  # their own ids are serial numbers
_TABLES_ONLY = ("edges", "nodes", "source_column", "target_column", "label_kind")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        # The file has no such name for its ids.
        message = str(error).replace(" (networkx node)", "").replace("'networkx node'", "the ids")
        raise InputError(message if str(path) in message else f"{path}: {message}") from error.__cause__


def _parse(content: bytes, name: str, path: Path, form: Format, notes: list[str]) -> Any:
    try:
        if name == "MATLAB":
            return matrices.parse_matlab(content)
        if name in networks.XML_PARSERS:  # XML states its own encoding
            return networks.with_plain_edges(networks.XML_PARSERS[name](content))
        content = as_utf8(content, str(path), form, notes)
        if name == "Matrix Market":
            return matrices.parse_matrix_market(content)
        return networks.with_plain_edges(networks.TEXT_PARSERS[name](content.decode()))
    except (InputError, MemoryError):
        raise
    except json.JSONDecodeError as error:
        refuse_json(error, str(path))
    except Exception as error:  # networkx and scipy pass on whatever a damaged file makes them raise
        cure = "If it is truncated or damaged, export it again."
        if name in networks.XML_PARSERS and not isinstance(error, ExpatError):
            cure = "The file is whole. Correct that, or export tables for --nodes and --edges."
        raise InputError(f"{path} cannot be read as {name} ({error}). {cure}") from error


def _load_network(
    network: Any, name: str, encoding: Mapping[str, Any] | None, options: dict[str, Any], notes: list[str]
) -> LoadedGraph:
    flags = TableOptions.resolve(**{key: value for key, value in options.items() if key != "need_labels"})
    asked = [flags.label_column or "", *flags.keep_columns, *flags.link_columns, *flags.ignore_columns]
    asked += [item.rpartition("=")[0] for item in flags.column_types]
    named = name in _NAMED_BY_LABEL and networks.distinct_labels(network) == len(network)
    ids = options.pop("id_column", None) and flags.id_column[0]
    before = (encoding or {}).get("graph_file", {}).get("id_column")
    ids = ids or (before if before in networks.node_attributes(network) else None)
    ids = ids or ("label" if named and flags.label_column != "label" else None)
    if ids and (ids != "id" or ids in networks.node_attributes(network)):
        network = networks.with_ids(network, ids)
    if display := networks.display_attributes(network) - set(asked):
        notes.append(f"Left out what only draws or names the nodes: {listed(sorted(display))}.")
        networks.drop_attributes(network, display - {"label"})
    if "label" in display:  # it stays a column, since another table may name the nodes by it
        options["ignore_columns"] = [*flags.ignore_columns, "nodes:label"]
    if not encoding and (changing := networks.changing_attributes(network) - set(asked)):
        notes.append(f"Left out what changes over time: {listed(sorted(changing))}.")
        networks.drop_attributes(network, changing)
    if len(kinds := networks.neo4j_kinds(network)) > 1:
        notes.append(
            f"'labels' holds kinds of node ({listed(kinds)}), and the nodes of every kind get a prediction. "
            "To label one kind, export a table of each, and give --nodes KIND=FILE."
        )
    attributes = networks.edge_attributes(network)
    if "value" in attributes and "weight" not in map(str.lower, attributes) and not flags.weight_column:
        options["weight_column"] = None if encoding else "value"  # as GML and D3 call a weight
    used = {"weight", "relation", options.get("weight_column"), flags.edge_type_column}
    if not network.is_multigraph() and (unused := sorted(attributes - used)):
        notes.append(f"Edge attributes that are not used: {listed(unused)} (see --edge-type-column).")
    return load_network(network, encoding, **options)


def _load_matrices(
    variables: dict[str, Any],
    first_id: int | None,
    encoding: Mapping[str, Any] | None,
    options: dict[str, Any],
    notes: list[str],
) -> LoadedGraph:
    first_id = (encoding or {}).get("graph_file", {}).get("first_id") if first_id is None else first_id
    task = {"task": options.get("task") or (encoding or {}).get("task")}
    tables, unused = matrices.as_tables(variables, first_id or 0, options | task)
    ignored = TableOptions.resolve(ignore_columns=options.get("ignore_columns")).ignore_columns
    options["ignore_columns"] = [*ignored, *tables.pop("ignore_columns", [])]
    if unused:
        notes.append(f"Variables that are not used: {listed(unused)}.")
    loaded = load_objects(encoding, **tables | options)
    if first_id is None and isinstance(options.get("labels", options.get("features")), Path):
        advice = (
            "If the other tables count from 1, as the file does, give --first-id 1; if not, --first-id 0."
        )
        return with_warning(loaded, f"The nodes are the matrix's rows, numbered from 0. {advice}")
    return loaded


def _is_npz(path: Path) -> bool:
    if path.suffix.lower() == ".npz" or not (path.is_file() and zipfile.is_zipfile(path)):
        return path.suffix.lower() == ".npz"
    try:
        with zipfile.ZipFile(path) as archive:
            return any(member.endswith(".npy") for member in archive.namelist())
    except zipfile.BadZipFile:
        return False


def load_graph_file(
    path: PathLike,
    encoding: Mapping[str, Any] | None = None,
    *,
    first_id: int | None = None,
    need_labels: bool = True,
    **options: Any,
) -> LoadedGraph:
    """As ``read_graph``, with an account of how the file was read and the columns to keep."""
    file = Path(path).expanduser()
    options = {key: value for key, value in options.items() if value is not None}
    flags = TableOptions.resolve(**options)
    if _is_npz(file):
        task = options.pop("task", (encoding or {}).get("task"))
        if others := [*options, *["first_id"] * (first_id is not None)]:
            raise InputError(f"{flag(others[0])} doesn't apply to {file}: an npz file is read as it is.")
        return described(read_npz(file, task=task), Reading())
    if clash := [key for key in _TABLES_ONLY if key in options]:
        raise InputError(
            f"--graph and {flag(clash[0])} belong to different sources. Give one. "
            "Beside --graph, tables of --labels and --features may be given."
        )
    content = read_bytes(file)
    if (name := graph_format(file, content)) is None:
        raise InputError(
            f"{file} is not GraphML, GML, GEXF, Pajek, node-link JSON, MATLAB, Matrix Market or npz. "
            "Give a table of edges as --edges FILE; an adjacency list needs a name that ends in .adjlist."
        )
    if first_id not in ((None, 0, 1) if name in _MATRIX_FORMATS else (None,)):
        raise InputError("--first-id is 0 or 1, and only for MATLAB and Matrix Market files.")
    numbering = {"first_id": first_id, "id_column": flags.id_column[0] if flags.id_column else None}
    for role in ("labels", "features"):  # to a network, text would name an attribute
        options |= {role: Path(options[role])} if isinstance(options.get(role), str) else {}
    options |= {"need_labels": need_labels}
    notes: list[str] = []
    with _naming(file):
        parsed = _parse(content, name, file, format_of("nodes", flags), notes)
        if name in _MATRIX_FORMATS:
            loaded = _load_matrices(parsed, first_id, encoding, options, notes)
        else:
            loaded = _load_network(parsed, name, encoding, options, notes)
    loaded.reading.notes[:0] = [f"Read {file} as {name}.", *notes]
    encoding = encoding or {**(loaded.graph.encoding or {}), "graph_file": numbering}
    return replace(loaded, graph=loaded.graph.replace(name=stem(file) or "graph", encoding=encoding))


def read_graph(
    path: PathLike, *, encoding: Mapping[str, Any] | None = None, first_id: int | None = None, **options: Any
) -> Graph:
    """Read GraphML, GML, GEXF, Pajek, node-link JSON, an adjacency list, MATLAB, Matrix Market or npz.

    Node attributes are read as a node table's columns, and ``options`` are the table flags, such as
    ``label_column`` or ``labels``. ``first_id`` is the id of a matrix's first row: 0 by default, or 1.
    With a fitted model's ``encoding_``, the file gives that model's features.
    """
    return passed_on(load_graph_file(path, encoding, first_id=first_id, need_labels=False, **options))
