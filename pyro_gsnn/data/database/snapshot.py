"""The tables that a graph with times was read from, kept so that they can be read again with more rows."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from pyro_gsnn.core.files import PathLike, write_text
from pyro_gsnn.data.database.column_values import from_arrow_table
from pyro_gsnn.data.database.tables import DatabaseSource
from pyro_gsnn.data.tables.cells import name_key
from pyro_gsnn.data.tables.keys import JOINER
from pyro_gsnn.graph.timeline import Snapshot

MOST_BYTES = 2**28
"""Larger tables would add much to a fit's memory, and take too long to read again for each request."""
_INDEX = "tables.json"


def snapshot_of(source: DatabaseSource, encoding: Mapping[str, Any], forecast: Any) -> Snapshot | None:
    """The columns that a model with this encoding reads; None if they are too large.

    Args:
        forecast: the question's ``Forecast``, if it has one.
    """
    fitted, frames = encoding["timeline"], {}
    for name, frame in source.opened.frames.items():
        roles = source.opened.schema[name]
        read = [*roles.key, *roles.linking, roles.time, *fitted["types"][name]]
        for child in source.opened.schema.values():
            read += [each for link, to in child.referred.items() if child.links[link] == name for each in to]
        if forecast and forecast.table == name:
            read.append(forecast.column)
        if fitted["at_own_times"] and name == source.kind:
            for option in ("label_column", "split_column"):
                read += (fitted["options"][option] or option.removesuffix("_column")).split(JOINER)
        wanted = set(map(name_key, filter(None, read)))
        frames[name] = frame[[column for column in frame if name_key(column) in wanted]]
    size = sum(frame.memory_usage().sum() for frame in frames.values())
    return Snapshot(frames, dict(source.aliases)) if size <= MOST_BYTES else None


def write_snapshot(snapshot: Snapshot, folder: PathLike) -> None:
    """A Parquet file for each table, by its number, since a table's name may be no file's."""
    Path(folder).mkdir()
    for number, frame in enumerate(snapshot.frames.values()):
        table = pa.Table.from_pandas(frame, preserve_index=False)
        pyarrow.parquet.write_table(table, Path(folder, f"{number}.parquet"))
    write_text(
        Path(folder, _INDEX), json.dumps({"tables": list(snapshot.frames), "aliases": snapshot.aliases})
    )


def read_snapshot(folder: PathLike) -> Snapshot:
    """Undo ``write_snapshot``."""
    index = json.loads(Path(folder, _INDEX).read_text(encoding="utf-8"))
    frames = {
        name: from_arrow_table(pyarrow.parquet.read_table(Path(folder, f"{number}.parquet")), name)
        for number, name in enumerate(index["tables"])
    }
    return Snapshot(frames, index["aliases"])
