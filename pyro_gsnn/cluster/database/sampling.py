"""Reads a folder's small tables whole, and of each large one a sample that the workers draw."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from pyro_gsnn.cluster.inputs import Source
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.data.database.column_values import from_arrow_table
from pyro_gsnn.data.database.folders import is_parquet_table, read_folder, read_parquet, table_files
from pyro_gsnn.data.database.schema import Selection, SourceTables
from pyro_gsnn.data.database.statements import find_name
from pyro_gsnn.data.tables.files.formats import Format
from pyro_gsnn.data.tables.files.parquet_parts import ParquetParts
from pyro_gsnn.errors import InputError

MOST_HELD = 100_000
"""Rows of a table that the client reads whole. It would hold a sample of that size anyway."""
_MOST_TEXT_BYTES = 2**26  # of a table that is not Parquet, which only the client can read


def _every(source: Source, step: int, piece: int) -> list[pa.Table]:
    return [rows.filter(numbers % step == 0) for numbers, rows in source.batches(piece)]


def _check_size(path: Path) -> None:
    size = sum(each.stat().st_size for each in (path.rglob("*") if path.is_dir() else [path]))
    if size > _MOST_TEXT_BYTES:
        raise InputError(
            f"--scheduler can't serve {path}, of {size / 1e6:,.0f} MB: the workers read only Parquet. "
            "Export it as Parquet."
        )


@dataclass(frozen=True, eq=False)
class SamplingReader:
    """A ``Reader`` for ``open_database``. It notes the ``large`` tables, by name.

    The client holds the table to label in any case, so no table with fewer rows counts as large.
    """

    workers: Workers
    label_kind: str | None
    large: dict[str, Source] = field(default_factory=dict)

    def __call__(
        self, source: Any, selection: Selection, form: Format, label_files: Collection[Path]
    ) -> SourceTables:
        folder = Path(source).expanduser()
        files = {n: path for n, path in table_files(folder, label_files).items() if selection.includes(n)}
        labelled = find_name(self.label_kind or next(iter(files), ""), files)
        sizes = {name: len(ParquetParts.open(path)) for name, path in files.items() if is_parquet_table(path)}
        for name in files.keys() - sizes.keys() - {labelled}:
            _check_size(files[name])
        most = max(MOST_HELD, sizes.get(labelled or "", 0))
        large = {files[name]: Source.open(files[name], name) for name, size in sizes.items() if size > most}

        def read(path: Path) -> pd.DataFrame:
            return self._sample(large[path]) if path in large else read_parquet(path)

        found = read_folder(folder, selection, form, label_files, read)
        self.large.update({each.role: each for each in large.values() if each.role in found.frames})
        return replace(found, sampled=frozenset(self.large))

    def _sample(self, source: Source) -> pd.DataFrame:
        task = partial(_every, source, math.ceil(len(source.parts) / MOST_HELD))
        drawn = self.workers.map(f"Sampling {source.role}", task, source.pieces)
        rows = pa.concat_tables([batch for batches in drawn for batch in batches])
        return from_arrow_table(rows, source.parts.source)
