"""Opens ``--database``, or ``--nodes`` and ``--edges``: small tables whole, and samples of large ones."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from pyro_gsnn.cluster.database.samples import Framing, WitnessedTable, sample_of
from pyro_gsnn.cluster.inputs import Source
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.core.options.database import DatabaseOptions
from pyro_gsnn.data.database.checks import missing_parents
from pyro_gsnn.data.database.column_values import from_arrow_table
from pyro_gsnn.data.database.edge_tables import implied_frame, open_edge_tables, table_frame
from pyro_gsnn.data.database.folders import (
    from_pandas,
    is_parquet_table,
    read_folder,
    read_parquet,
    table_files,
)
from pyro_gsnn.data.database.key_values import as_text
from pyro_gsnn.data.database.load import database_source
from pyro_gsnn.data.database.opening import in_order
from pyro_gsnn.data.database.schema import OpenedDatabase, Selection, SourceTables
from pyro_gsnn.data.database.schema_file import schema_as_json
from pyro_gsnn.data.database.statements import find_name
from pyro_gsnn.data.database.table_times import stated_type, with_dates
from pyro_gsnn.data.database.tables import DatabaseSource
from pyro_gsnn.data.database.times import read_times
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import TEXT, listed
from pyro_gsnn.data.tables.files.formats import Format
from pyro_gsnn.data.tables.files.parquet_parts import ParquetParts
from pyro_gsnn.data.tables.keys import reads_as_null
from pyro_gsnn.data.tables.specs import Specs
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.data.tables.typed import from_arrow
from pyro_gsnn.errors import InputError

MOST_HELD = 100_000
"""Rows of a table that the client reads whole. It would hold a sample of that size anyway."""
_MOST_TEXT_BYTES = 2**26  # of a table that is not Parquet, which only the client can read


class Sampled(NamedTuple):
    """A ``source`` that has only a sample of each ``large`` table. ``files`` is as for ``load_timed``."""

    source: DatabaseSource
    large: dict[str, tuple[Source, Framing]]
    files: dict[str, Any] | None = None


def _large(paths: Collection[Path], labelled: Path | None) -> list[Path]:
    """The client holds the table to label in any case, so no table with fewer rows counts as large."""
    sizes = {path: len(ParquetParts.open(path)) for path in paths if is_parquet_table(path)}
    for path in set(paths) - sizes.keys() - {labelled}:
        size = sum(each.stat().st_size for each in (path.rglob("*") if path.is_dir() else [path]))
        if size > _MOST_TEXT_BYTES:
            raise InputError(
                f"--scheduler can't serve {path}, of {size / 1e6:,.0f} MB: the workers read only Parquet. "
                "Export it as Parquet."
            )
    most = max(MOST_HELD, sizes.get(labelled, 0) if labelled else 0)
    return [path for path, size in sizes.items() if size > most]


@contextmanager
def _without_row_numbers(tables: Collection[str]) -> Iterator[None]:
    """A refusal counts the rows at hand, which in these tables are not those of the files."""
    try:
        yield
    except InputError as error:
        for name in tables:
            if found := re.match(rf"({re.escape(f'The table {name!r}')}), row \d+", str(error)):
                raise InputError(f"{found[1]}, one of its rows{str(error)[found.end() :]}") from error
        raise


def _database_frame(
    name: str, time: str | None, column_types: tuple[str, ...], rows: pa.Table
) -> pd.DataFrame:
    """The ``Framing`` of a table of ``--database``."""
    with _without_row_numbers([name]):
        return with_dates(name, from_arrow_table(rows, f"The table {name!r}"), time, column_types)[0]


def sample_database(
    options: DatabaseOptions, encoding: Mapping[str, Any] | None, workers: Workers
) -> Sampled:
    large: dict[str, WitnessedTable] = {}

    def read_sampled(
        given: Any, selection: Selection, form: Format, leave_out: Collection[Path]
    ) -> SourceTables:
        folder = Path(given).expanduser()
        files = {
            name: path for name, path in table_files(folder, leave_out).items() if selection.includes(name)
        }
        labelled = files.get(find_name(options.label_kind or next(iter(files), ""), files) or "")
        sources = {path: Source.open(path, "rows") for path in _large(files.values(), labelled)}
        sampled: dict[Path, WitnessedTable] = {}

        def read(path: Path) -> pd.DataFrame:
            if path not in sources:
                return read_parquet(path)
            sample = sample_of(sources[path], MOST_HELD, workers)
            sampled[path] = WitnessedTable.of(sources[path], sample)
            return from_arrow_table(pa.concat_tables(rows for _, rows in sample), str(path))

        found = read_folder(folder, selection, form, leave_out, read)
        large.update({name: sampled[files[name]] for name in found.frames if files[name] in sampled})
        return replace(found, sampled=frozenset(large))

    with _without_row_numbers(large):
        source = database_source(options, encoding, read_sampled)
    schema, types = source.opened.schema, (*options.column_types, *source.opened.date_orders)
    framed = {
        name: each.framed(partial(_database_frame, name, schema[name].time, types))
        for name, each in large.items()
        if name in schema
    }
    return Sampled(source, framed)


@dataclass(frozen=True, eq=False)
class _FileFraming:
    """The ``Framing`` of a table of ``--nodes`` or ``--edges``.

    Attributes:
        entry: its part of the schema, as JSON data.
        time_types: how its times are written, as declared and as the sample showed.
        null_ids: for each kind with a table, the ids that look like a word for null.
        date_orders: how the sample's other dates are written.
    """

    name: str
    source: str
    entry: Mapping[str, Any]
    time_types: tuple[str | None, str | None]
    null_ids: Mapping[str, pa.Array]
    date_orders: tuple[str, ...]
    decimal: Any

    def __call__(self, rows: pa.Table) -> pd.DataFrame:
        table, names = from_arrow(rows, "edges", self.source), rows.column_names
        table.decimal, table.locate = self.decimal, lambda _: "one of its rows"
        entry = {role: self.entry[role] if self.entry[role] in names else None for role in ("key", "time")}
        entry["links"] = {column: parent for column, parent in self.entry["links"].items() if column in names}
        times = entry["time"] and read_times(table.require(entry["time"], "--time-column"), *self.time_types)
        parents = {kind: Column(table, kind, ids) for kind, ids in self.null_ids.items()}
        frame = from_pandas(table_frame(table, entry, times, parents), self.source)
        return with_dates(self.name, frame, None, self.date_orders)[0]


def _null_ids(opened: OpenedDatabase, implied: Collection[str]) -> dict[str, pa.Array]:
    found = {}
    for name, roles in opened.schema.items():
        if roles.key and name not in implied:
            ids = pa.array(as_text(opened.frames[name][roles.key[0]]), TEXT)
            found[name] = ids.filter(reads_as_null(ids, beside_a_table=True))
    return found


def _distinct(source: Source, framing: Framing, columns: list[str], piece: int) -> list[dict[str, pd.Series]]:
    frames = (framing(rows.select(columns)) for _, rows in source.batches(piece))
    return [{name: frame[name].dropna().drop_duplicates() for name in columns} for frame in frames]


def _with_all_implied(sampled: Sampled, workers: Workers) -> OpenedDatabase:
    """A kind without a table has a row for every value that the whole tables name."""
    opened, implied = sampled.source.opened, sampled.source.implied
    schema, named = schema_as_json(opened.schema), dict[str, Any](opened.frames)
    for name, (source, framing) in sampled.large.items():
        if columns := [column for column, parent in schema[name]["links"].items() if parent in implied]:
            task = partial(_distinct, source, framing, columns)
            for piece, batches in enumerate(workers.map(f"Listing what {name} names", task, source.pieces)):
                for at, values in enumerate(batches):
                    named[part := f"{name}/{piece}/{at}"], schema[part] = values, schema[name]
    whole = {name: from_pandas(implied_frame(name, named, schema), name) for name in implied}
    whole = {
        name: in_order(frame, opened.schema[name]).reset_index(drop=True) for name, frame in whole.items()
    }
    return replace(opened, frames={**opened.frames, **whole})


def sample_files(
    options: DatabaseOptions, encoding: Mapping[str, Any] | None, workers: Workers, reading: Reading
) -> Sampled:
    samples: dict[Table, WitnessedTable] = {}

    def with_samples(specs: Specs) -> Specs:
        given = [*specs.nodes.values(), *(spec.given for spec in specs.edges)]
        paths = {each: path for each in filter(None, given) if (path := Path(each).expanduser()).exists()}
        large = _large(paths.values(), paths.get(specs.nodes[specs.kind]))

        def opened(each: Any, role: str) -> Any:
            if paths.get(each) not in large:
                return each
            source = Source.open(each, role)
            sample = sample_of(source, MOST_HELD, workers)
            samples[table := source.parts.joined(role, sample)] = WitnessedTable.of(source, sample)
            return table

        nodes = {kind: opened(each, "nodes") for kind, each in specs.nodes.items()}
        return Specs(nodes, [replace(spec, given=opened(spec.given, "edges")) for spec in specs.edges])

    source, files = open_edge_tables(options, encoding, reading, with_samples)
    opened, large = source.opened, dict[str, tuple[Source, Framing]]()
    entries, null_ids = schema_as_json(opened.schema), _null_ids(opened, source.implied)
    for table, each in samples.items():
        name, entry, parts = table.name, entries[table.name], each.source.parts
        if made := [column for column in opened.frames[name] if column not in parts.schema.names]:
            raise InputError(
                f"--scheduler can't serve {parts.source} with times, as {listed(made)} is no column of "
                "its files. Store it as one, or give the tables as --database with a schema."
            )
        types = stated_type(name, entry["time"] or "", options.column_types), files["times"].get(name)
        framing = _FileFraming(name, parts.source, entry, types, null_ids, opened.date_orders, table.decimal)
        large[name] = each.framed(framing)
    of_samples = set(missing_parents(opened, ())) - set(missing_parents(opened, large))
    opened = _with_all_implied(Sampled(source, large), workers)
    opened = replace(opened, warnings=tuple(text for text in opened.warnings if text not in of_samples))
    return Sampled(replace(source, opened=opened), large, files)
