"""Sources that declare no keys: a folder with a file for each table, a workbook, and a dict of frames."""

import io
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from pyro_gsnn.data.database import column_values
from pyro_gsnn.data.database.schema import Selection, SourceTables
from pyro_gsnn.data.tables.files.decoding import read_bytes
from pyro_gsnn.data.tables.files.folders import is_parquet, parts_in
from pyro_gsnn.data.tables.files.formats import Format
from pyro_gsnn.data.tables.files.header import drop_titles, drop_totals, settle_header
from pyro_gsnn.data.tables.files.layout import drop_blanks
from pyro_gsnn.data.tables.files.opening import open_file
from pyro_gsnn.data.tables.table import Table
from pyro_gsnn.data.tables.typed import as_arrow
from pyro_gsnn.errors import InputError

_TABLE_FILE = re.compile(r"(?i)([^.~].*?)\.(parquet|pq|csv|tsv|jsonl|ndjson|xlsx)(?:\.(?:gz|bz2|xz|zip))?")
_LABEL_COLUMNS = ({"id", "time", "label"}, {"id", "time", "label", "split"})


def read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet as parquet

    from pyro_gsnn.data.tables.files.parquet_parts import ParquetParts

    if path.is_dir():  # its parts may differ in their types
        return column_values.from_arrow_table(ParquetParts.open(path).rows(), str(path))
    try:
        return column_values.from_arrow_table(parquet.read_table(path), str(path))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not Parquet, or is damaged ({error}). Export it again.") from error


def _read_cells(path: Path, form: Format, notes: list[str]) -> pd.DataFrame:
    """A text file or a worksheet, whose first row names its columns."""
    table = open_file(path, "nodes", form)
    if not isinstance(table, Table):
        raise InputError(f"{path} is an array, not a table. Move it out of the folder.")
    if table.header is None:
        drop_blanks(table)
        drop_totals(table, [])
        if form.skip_rows is None:
            drop_titles(table, [])
        table.header = True
        settle_header(table, [], [], None)
    table.decimal = form.decimal
    notes += table.notes
    named = (column for column in table.columns if column.named)
    return column_values.as_frame(((each.name, column_values.from_cells(each)) for each in named), str(path))


def _holds_parts(folder: Path) -> bool:
    """Whether it is one table in parts, and not a folder of results, say."""
    names = parts_in(folder)
    return bool(names) and all(name.suffix == ".parquet" or name.name.startswith("part") for name in names)


def is_parquet_table(path: Path) -> bool:
    return is_parquet(path / parts_in(path)[0] if path.is_dir() else path)


def table_files(folder: Path, leave_out: Collection[Path]) -> dict[str, Path]:
    """Each table's file, or folder of parts, by its name. ``leave_out`` holds resolved paths."""
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.name.startswith((".", "_")) and _holds_parts(path):
            name = path.name.removesuffix(".parquet").removesuffix(".csv")
        elif path.is_file() and (found := _TABLE_FILE.fullmatch(path.name)):
            name = found[1]
        else:
            continue
        if path.resolve() in leave_out or name.endswith(".labels"):
            continue
        if name in files:
            raise InputError(f"{files[name]} and {path.name} are both the table {name!r}. Move one away.")
        files[name] = path
    return files


def read_folder(
    folder: Path,
    selection: Selection,
    form: Format,
    leave_out: Collection[Path] = (),
    read: Callable[[Path], pd.DataFrame] = read_parquet,
) -> SourceTables:
    """A table for each Parquet, CSV or xlsx file, and for each folder of parts.

    Files of labels are no tables: their rows would give the answers away.

    Args:
        form: how text files were saved.
        leave_out: resolved paths of files that are not tables.
        read: what reads a Parquet table.
    """
    frames, notes = {}, list[str]()
    files = table_files(folder, leave_out)
    if not files:
        raise InputError(f"{folder} holds no Parquet or CSV files. Give a folder with a file for each table.")
    for name, path in files.items():
        if not selection.includes(name):
            continue
        frame = read(path) if is_parquet_table(path) else _read_cells(path, form, notes)
        if {column.lower() for column in frame.columns} in _LABEL_COLUMNS and not selection.names(name):
            notes.append(f"{path.name} has the columns of a file of labels, so it is not read as a table.")
        else:
            frames[name] = frame
    return SourceTables(folder.resolve().name, frames, notes=tuple(notes))


def read_sheets(path: Path, selection: Selection, form: Format) -> SourceTables:
    """A table for each visible worksheet that holds anything. The arguments are those of ``read_folder``."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            book = openpyxl.load_workbook(io.BytesIO(read_bytes(path)), read_only=True)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            filled = [sheet.title for sheet in visible if _has_cells(sheet)]
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise InputError(
            f"{path} is truncated, or is not an xlsx workbook ({error}). Save it again as xlsx, or unpack it."
        ) from error
    notes: list[str] = []
    frames = {
        name: _read_cells(path, replace(form, sheet=name), notes)
        for name in filled
        if selection.includes(name)
    }
    return SourceTables(path.stem, frames, notes=tuple(notes))


def _has_cells(sheet: Any) -> bool:
    sheet.reset_dimensions()  # some programs state them wrongly
    return any(cell is not None for row in sheet.iter_rows(values_only=True) for cell in row)


def from_pandas(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """With the few types that every source gives. ``source`` names it in a refusal."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)

    def converted(values: pd.Series) -> pd.Series:
        if values.dtype == object or isinstance(values.dtype, pd.CategoricalDtype | pd.PeriodDtype):
            return column_values.from_objects(values)
        return column_values.from_arrow(as_arrow(values))

    return column_values.as_frame(((name, converted(values)) for name, values in frame.items()), source)


def read_frames(tables: Mapping[Any, Any], selection: Selection) -> SourceTables:
    """Tables by name, each a pandas frame or anything with Arrow's stream interface, such as polars'."""
    frames = {}
    for name, table in tables.items():
        source = f"The table {name!r}"
        if not selection.includes(str(name)):
            continue
        if isinstance(table, pd.DataFrame):
            frames[str(name)] = from_pandas(table, source)
        elif hasattr(table, "__arrow_c_stream__"):
            frames[str(name)] = column_values.from_arrow_table(pa.table(table), source)
        else:
            raise InputError(f"{source} is a {type(table).__name__}. Give a DataFrame or an Arrow table.")
    return SourceTables("tables", frames)
