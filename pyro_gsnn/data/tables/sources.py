"""Opens whatever was given for each table."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from pyro_gsnn.core.options.tables import TABLES, TableOptions
from pyro_gsnn.data.tables import typed
from pyro_gsnn.data.tables.cells import listed, texts
from pyro_gsnn.data.tables.formats import Format, format_of
from pyro_gsnn.data.tables.header import drop_titles, drop_totals, settle_header
from pyro_gsnn.data.tables.layout import drop_blanks
from pyro_gsnn.data.tables.matrices import Matrix, as_matrix
from pyro_gsnn.data.tables.opening import open_file
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.errors import InputError


@dataclass(frozen=True)
class Sources:
    edges: Table | None = None
    nodes: Table | None = None
    features: Table | None = None
    labels: Table | None = None
    matrix: Matrix | None = None

    @property
    def of_nodes(self) -> list[Table]:
        """The tables whose rows are nodes."""
        return [table for table in (self.nodes, self.features, self.labels) if table is not None]

    @property
    def tables(self) -> list[Table]:
        return self.of_nodes + ([] if self.edges is None else [self.edges])


def _open(given: Any, role: str, form: Format) -> Table | Matrix:
    if isinstance(given, str | os.PathLike):
        return open_file(Path(os.path.expanduser(given)), role, form)
    if isinstance(given, pa.Table):
        return typed.from_arrow(given, role, f"the {role} table")
    if hasattr(given, "iloc"):
        return typed.from_frame(given, role)
    if isinstance(given, Mapping) and role in ("features", "labels"):
        columns = {"id": texts(map(str, given)), role: typed.as_arrow(list(given.values()))}
        return typed.from_arrow(pa.table(columns), role, f"the {role} dict")
    if role == "features" and hasattr(given, "shape"):
        return as_matrix(given, "the feature array")
    raise InputError(f"{role} is a {type(given).__name__}; give a path or a DataFrame, or use as_graph.")


def _asked_for(role: str, options: TableOptions) -> list[str]:
    ends = (options.source_column, options.target_column, options.weight_column)
    names = ends if role == "edges" else (options.id_column, options.label_column, options.split_column)
    return [name for name in names if name and name.lower() != "none"]


def _check_sheets(tables: Mapping[str, Table], options: TableOptions) -> None:
    """One sheet can hold both nodes and edges, but then flags say which columns are the edges."""
    if (edges := tables.get("edges")) is None or options.source_column or options.target_column:
        return
    for other in tables.values():
        same = other is not edges and (other.source, other.sheet) == (edges.source, edges.sheet)
        if same and (sheets := edges.sheets or other.sheets):
            raise InputError(
                f"{edges.source} has the sheets {listed(sheets)}, and it isn't clear which holds the edges "
                f"and which the {other.role}. Give --sheet edges=NAME {other.role}=NAME."
            )


def open_sources(options: TableOptions, before: Mapping[str, Any], fitted: TableOptions | None) -> Sources:
    """If a model was fitted, ``before`` holds what each table was like then, and ``fitted`` its flags."""
    tables: dict[str, Table] = {}
    matrix, unsettled = None, []
    for role in TABLES:
        form = replace(format_of(role, options), fitted=format_of(role, fitted) if fitted else None)
        if (given := getattr(options, role)) is None:
            continue
        opened = _open(given, role, form)
        if isinstance(opened, Matrix):
            if role != "features":
                raise InputError(f"{opened.source} is an array, which only --features takes. Give a table.")
            matrix = opened
            continue
        if opened.header is None:
            drop_blanks(opened)
            unsettled.append((opened, form.header))
        elif not opened.columns:
            raise InputError(f"{opened.source} has no columns. Give it one of ids, at least.")
        opened.decimal = form.decimal
        tables[role] = opened
    _check_sheets(tables, options)
    for table, _ in unsettled:
        others = [other for other in tables.values() if other is not table]
        drop_totals(table, others)
        if format_of(table.role, options).skip_rows is None:
            drop_titles(table, others)
    for table, header in reversed(unsettled):  # edges last: the others show which ids exist
        table.top = hashlib.sha256(repr(table.row(0)).encode()).hexdigest()[:16]
        then = before.get(table.role, {})
        table.header = then["header"] if header is None and then.get("top") == table.top else header
        others = [other for other in tables.values() if other is not table]
        settle_header(table, others, _asked_for(table.role, options), then.get("header"))
    for table in tables.values():
        if not len(table) and table.role in ("nodes", "features"):
            raise InputError(f"{table.source} has no rows of data. Export it again.")
    return Sources(**tables, matrix=matrix)
