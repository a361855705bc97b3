"""Opens whatever was given for each table."""

import hashlib
import itertools
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from pyro_gsnn.core.options.tables import TABLES, TableOptions
from pyro_gsnn.data.tables import typed
from pyro_gsnn.data.tables.cells import TEXT, listed, texts
from pyro_gsnn.data.tables.files.formats import FORMAT_OPTIONS, Format, format_of
from pyro_gsnn.data.tables.files.header import drop_titles, drop_totals, settle_header
from pyro_gsnn.data.tables.files.layout import drop_blanks
from pyro_gsnn.data.tables.files.matrices import Matrix, as_matrix
from pyro_gsnn.data.tables.files.opening import open_file
from pyro_gsnn.data.tables.specs import SOLE_RELATION, Specs, stem
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.data.tensors import as_array, as_cell
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.parts import NODE


@dataclass(frozen=True)
class Sources:
    """What was given for one kind of node. Only the kind to label has more than ``nodes``."""

    nodes: Table | None = None
    features: Table | None = None
    labels: Table | None = None
    matrix: Matrix | None = None

    @property
    def tables(self) -> list[Table]:
        return [table for table in (self.nodes, self.features, self.labels) if table is not None]


@dataclass(frozen=True)
class _Request:
    """A table to open. ``kinds`` are those whose ids it holds; ``before`` is what it was like in a fit."""

    given: Any
    role: str
    name: str
    kinds: tuple[str, ...]
    before: Mapping[str, Any]


def as_column(values: Iterable[Any]) -> pa.Array:
    """Python objects as a column. Beside lists, a single value is a list of one."""
    cells = [as_cell(value) for value in values]
    if any(isinstance(cell, list | tuple) for cell in cells):
        cells = [c if isinstance(c, list | tuple) else None if typed.is_absent(c) else [c] for c in cells]
    return typed.as_arrow(cells)


def label_cells(labels: Any, task: str | None) -> list[Any]:
    """A sequence or an array of labels as a table's cells. Rows of 0 and 1 become lists of class numbers."""
    cells = [as_cell(label) for label in (labels.toarray() if sp.issparse(labels) else labels)]
    if task == "number":
        return cells
    if len(getattr(labels, "shape", ())) == 2 and labels.shape[1] > 1:
        marked = [[at for at, mark in enumerate(row) if mark == 1] for row in cells]
        if task == "multi-label":
            return [each if set(row) <= {0, 1} else None for row, each in zip(cells, marked, strict=True)]
        if any(len(each) > 1 for each in marked):
            raise InputError('The labels aren\'t one-hot. Give a node one class, or task="multi-label".')
        return [each[0] if each else None for each in marked]
    return [None if isinstance(cell, int | float) and cell == -1 else cell for cell in cells]


def _open(given: Any, role: str, form: Format, task: str | None) -> Table | Matrix:
    if isinstance(given, Table):
        return given
    given = as_array(given)
    if fields := getattr(getattr(given, "dtype", None), "names", None):
        given = pa.table({name: typed.as_arrow(given[name].tolist()) for name in fields})
    elif role == "labels" and (isinstance(given, list | tuple | np.ndarray) or sp.issparse(given)):
        given = pa.table({"label": as_column(label_cells(given, task))})
    if isinstance(given, str | os.PathLike):
        return open_file(Path(os.path.expanduser(given)), role, form)
    if isinstance(given, pa.Table):
        return typed.from_arrow(given, role, f"the {role} table")
    if hasattr(given, "iloc"):
        return typed.from_frame(given, role)
    if isinstance(given, Mapping) and role in ("features", "labels"):
        columns = {"id": texts(str(as_cell(key)) for key in given)}
        columns[role] = as_column(given.values())
        return typed.from_arrow(pa.table(columns), role, f"the {role} dict")
    if role == "features" and hasattr(given, "shape"):
        return as_matrix(given, "the feature array")
    raise InputError(f"{role} is a {type(given).__name__}; give a path or a DataFrame.")


def _asked_for(request: _Request, options: TableOptions) -> list[str]:
    """Names that the flags expect in a header."""
    if request.role == "edges":
        kinds = request.kinds * (len(set(request.kinds)) > 1)
        names = (options.source_column, options.target_column, options.weight_column, *kinds)
        names += (options.edge_type_column,)
    else:
        names = (*options.id_column, options.label_column, options.split_column, *options.link_columns)
    return [name for name in names if name and name.lower() != "none"]


def _check_sheets(tables: Sequence[Table], options: TableOptions) -> None:
    """One sheet can hold both nodes and edges, but then flags say which columns are the edges."""
    for first, second in itertools.combinations(tables, 2):
        if (first.role == "edges") != (second.role == "edges"):
            apart = not (options.source_column or options.target_column)
        else:
            apart = first.role == second.role
        same = (first.source, first.sheet) == (second.source, second.sheet)
        if apart and same and (sheets := first.sheets or second.sheets):
            names = [each.name or each.role for each in tables if each.source == first.source and each.sheets]
            raise InputError(
                f"{first.source} has the sheets {listed(sheets)}, and it isn't clear which holds the "
                f"{' and which the '.join(names)}. "
                f"Give --sheet {' '.join(shlex.quote(f'{name}=NAME') for name in names)}."
            )


def _requests(specs: Specs, options: TableOptions, schema: Mapping[str, Any] | None) -> list[_Request]:
    edges_before = {each["name"]: each["table"] for each in schema["edges"]} if schema else {}
    requests = []
    for spec in specs.edges:
        name = "" if spec.name == SOLE_RELATION else spec.name
        kinds = spec.source, spec.target
        requests.append(_Request(spec.given, "edges", name, kinds, edges_before.get(spec.name, {})))
    given = [(kind, "nodes", table) for kind, table in specs.nodes.items()]
    given += [(specs.kind, role, getattr(options, role)) for role in ("features", "labels")]
    for kind, role, table in given:
        if table is not None:
            name = kind if role == "nodes" and len(specs.nodes) > 1 and kind != NODE else ""
            before = schema["kinds"][kind]["tables"].get(role, {}) if schema else {}
            requests.append(_Request(table, role, name, (kind,), before))
    return requests


def _format(request: _Request, names: set[str], options: TableOptions) -> Format:
    """A value given for a kind's or a relation's name overrides one for its role."""
    chosen = {}
    for option in FORMAT_OPTIONS:
        items = [item.partition("=") for item in getattr(options, option)]
        general = ["".join(item) for item in items if not (item[1] and item[0] in names)]
        own = [
            f"{request.role}={value}" for name, mark, value in items if mark and name == request.name != ""
        ]
        chosen[option] = (*general, *own)
    return format_of(request.role, replace(options, **chosen))  # type: ignore[arg-type]


def _settle(tables: Mapping[Table, tuple[_Request, Format]], options: TableOptions) -> None:
    """Find where the data of each text table begins and ends, by the ids of the tables that share a kind."""
    unsettled = {
        table: [t for t, (other, _) in tables.items() if t is not table and {*other.kinds} & {*request.kinds}]
        for table, (request, _) in tables.items()
        if table.header is None
    }
    for table, others in unsettled.items():
        drop_totals(table, others)
        if tables[table][1].skip_rows is None:
            drop_titles(table, others)
    for table, others in reversed(unsettled.items()):  # edges last: the others show which ids exist
        request, form = tables[table]
        table.top = hashlib.sha256(repr(table.row(0)).encode()).hexdigest()[:16]
        then = request.before
        table.header = then["header"] if form.header is None and then.get("top") == table.top else form.header
        settle_header(table, others, _asked_for(request, options), then.get("header"))


def _restore_formulas(table: Table) -> None:
    """The report's labels.csv and predictions.csv put an apostrophe before text such as "@ann"."""
    for at, column in enumerate(table.columns):
        if column.values.type == TEXT and pc.any(pc.starts_with(column.values, "'")).as_py():
            values = pc.replace_substring_regex(column.values, r"^'([=+\-@＝＋－＠])", r"\1")
            table.columns[at] = replace(column, values=values)


def open_sources(
    specs: Specs, options: TableOptions, schema: Mapping[str, Any] | None, fitted: TableOptions | None
) -> tuple[dict[str, Sources], list[Table]]:
    """Each kind's tables, and the edge tables. ``schema`` and ``fitted`` are a model's encoding and flags."""
    requests, task = _requests(specs, options, schema), options.task or (schema or {}).get("task")
    names = {*specs.nodes, *(each.name for each in requests)}
    names = (names | {each["name"] for each in schema["edges"]} if schema else names) - {"", *TABLES}
    tables: dict[Table, tuple[_Request, Format]] = {}
    found: dict[str, dict[str, Any]] = {kind: {} for kind in specs.nodes}
    for request in requests:
        form = _format(request, names, options)
        form = replace(form, fitted=_format(request, names, fitted) if fitted else None)
        form = replace(form, several_labels=request.role == "labels" and task == "multi-label")
        if not schema or schema["version"] >= 3:
            form = replace(form, name=request.name)
        opened = _open(request.given, request.role, form, task)
        if isinstance(opened, Matrix):
            if request.role != "features":
                raise InputError(f"{opened.source} is an array, which only --features takes. Give a table.")
            found[specs.kind]["matrix"] = opened
            continue
        if opened.header is None:
            drop_blanks(opened)
        elif not opened.columns:
            raise InputError(f"{opened.source} has no columns. Give it one of ids, at least.")
        if schema and schema["version"] < 3:
            opened.restore_padding()
        opened.decimal, opened.name = form.decimal, request.name
        if request.name and not (stem(request.given) or isinstance(request.given, Table)):
            opened.source += f" {request.name!r}"
        tables[opened] = request, form
    _check_sheets(list(tables), options)
    _settle(tables, options)
    for table, (request, _) in tables.items():
        if table.role == "labels":
            _restore_formulas(table)
        if table.role != "edges" and (len(table) or table.role == "labels"):
            found[request.kinds[0]][table.role] = table
        elif table.role != "edges" and not (schema and request.kinds[0] != specs.kind):
            raise InputError(f"{table.source} has no rows of data. Export it again.")
    return {kind: Sources(**each) for kind, each in found.items()}, [t for t in tables if t.role == "edges"]
