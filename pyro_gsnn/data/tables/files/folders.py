"""The parts in a folder that Spark, Dask, DuckDB or Arrow wrote for one table."""

import re
from pathlib import Path

from pyro_gsnn.data.tables.files.decoding import read_bytes
from pyro_gsnn.data.tables.files.layout import names_columns
from pyro_gsnn.errors import InputError


def parts_in(folder: Path) -> list[Path]:
    """Their names under ``folder``, without markers, checksums and unfinished parts, such as _SUCCESS."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted((name for name in names if not any(map(_is_hidden, name.parts))), key=_by_number)


def _by_number(name: Path) -> list[str]:
    """Dask's part.2 comes before its part.10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), each) for each in name.parts]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def is_parquet(path: Path) -> bool:
    """Whether the file at ``path`` is Parquet, by its name or its first bytes."""
    with path.open("rb") as file:
        return path.suffix == ".parquet" or file.read(4) == b"PAR1"


def joined_text(folder: Path, names: list[Path]) -> bytes:
    """The CSV or JSON parts of these ``names`` under ``folder``, one after another, under one header."""
    if nested := next((name for name in names if "=" in str(name.parent)), None):
        raise InputError(
            f"{folder} keeps a column in the names of folders, such as {nested.parent}, which is read for "
            "Parquet alone. Export the table as Parquet, or without partitioning by a column."
        )
    parts = [part for name in names if (part := read_bytes(folder / name))]
    tops = {part.partition(b"\n")[0].strip() for part in parts}
    # Without headers, only a writer's numbered parts can be trusted to have the same columns.
    numbered = all(re.match(r"part\W?\d|\d+\.part", name.name) for name in names)
    if len(tops) > 1 and (any(map(_is_header, tops)) or not numbered):
        raise InputError(
            f"{folder} holds files that begin with different lines, so they are not parts of one table. "
            "Name one file, or give a folder with a file for each table as --database."
        )
    if len(tops) == 1 and not parts[0].startswith(b"{"):
        parts[1:] = [part.partition(b"\n")[2] for part in parts[1:]]
    return b"".join(part.removesuffix(b"\n") + b"\n" for part in parts if part)


def _is_header(line: bytes) -> bool:
    cells = re.split(r"[\",;|\s]+", line.decode(errors="replace"))
    return not line.startswith(b"{") and names_columns(cells, [])
