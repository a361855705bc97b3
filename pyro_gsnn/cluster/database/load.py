"""Reads a database with times as ``load_database`` does, with the workers going through the large tables."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from pyro_gsnn.cluster.database.executor import PartitionedDatabase
from pyro_gsnn.cluster.database.linking import HeldParent, SortedParent, SortedTable, linked
from pyro_gsnn.cluster.database.opening import MOST_HELD, sample_database, sample_files
from pyro_gsnn.cluster.database.samples import Framing, WitnessedTable
from pyro_gsnn.cluster.database.sorting import SourceRows
from pyro_gsnn.cluster.database.stored import StoredTable
from pyro_gsnn.cluster.inputs import Source, partitions_for
from pyro_gsnn.cluster.workers import Workers
from pyro_gsnn.core.options.database import DatabaseOptions
from pyro_gsnn.data.database.checks import title
from pyro_gsnn.data.database.column_values import from_arrow_table
from pyro_gsnn.data.database.columns import GUESSED_FROM, ColumnTypes, Typing, read_column, with_columns
from pyro_gsnn.data.database.key_values import key_text
from pyro_gsnn.data.database.linking import (
    check_times,
    first_mention,
    link_name,
    link_tables,
    links_that_date,
)
from pyro_gsnn.data.database.load import completed
from pyro_gsnn.data.database.schema import Columns, OpenedDatabase, Schema
from pyro_gsnn.data.database.tables import ColumnFlags, DatabaseSource, as_table
from pyro_gsnn.data.database.timed import InMemory, load_timed
from pyro_gsnn.data.reading import LoadedGraph, Reading
from pyro_gsnn.data.tables.files.parquet_parts import ParquetParts
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.database import Database, DatabaseTable, Link, period_of, spaced

_BYTES_A_ROW, _COPIES_OF_A_ROW = 200, 6  # what a task needs at its peak, as measured


def _of_the_workers(schema: Schema, large: Collection[str], kind: str) -> list[str]:
    """The large tables and all that refer to them, so that the client's own make a whole database."""
    refers = nx.DiGraph({name: list(roles.links.values()) for name, roles in schema.items()})
    found = {each for name in large for each in (name, *nx.ancestors(refers, name))}
    for name in sorted(found, key=lambda name: name != kind):
        roles = schema[name]
        for columns, parent in roles.links.items():
            if parent not in found:
                continue
            cause = None
            if name == kind:
                cause = "it leads from the table to label to a larger one"
            elif columns in roles.referred:
                cause = f"the workers find the rows of {parent!r} by their key alone"
            elif any(back != columns or parent != name for back in _links_to(schema, parent, name)):
                cause = f"{parent!r} refers back to {name!r}, so one of the two may have been set later"
            if cause:
                raise InputError(
                    f"--scheduler can't serve the link {title(name, columns)}: {cause}. Take it out of the "
                    "schema, or leave out --scheduler."
                )
    return sorted(found)


def _links_to(schema: Schema, child: str, parent: str) -> list[Columns]:
    return [columns for columns, each in schema[child].links.items() if each == parent]


def _sample_of(stored: StoredTable, rows: np.ndarray) -> DatabaseTable:
    """These rows with their links and times."""
    links = {name: Link(parent, stored.parent_rows(name, rows)) for name, parent in stored.parents.items()}
    return replace(stored.take(rows, (), with_ids=False), links=links)


def _type(table: SortedTable, types: Mapping[str, tuple[str, str, str | None]], partition: int) -> None:
    """``types`` has, by the fit's name for a column, its name in the source, its type and any declared."""
    name, key, columns = table.rows.name, table.rows.roles.key, dict[str, object]()
    frame = table.frame((*key, *(spelling for spelling, _, _ in types.values())), partition)
    cells = as_table(name, frame, key)
    for fitted, (spelling, kind, declared) in types.items():
        columns |= read_column(replace(cells.require(spelling, spelling), name=fitted), kind, declared)[0]
    ids = key_text(frame, key) if table.stored.has_ids else None
    table.stored.save_columns(partition, pd.DataFrame(columns, copy=False), ids)


@dataclass(eq=False)
class _OnWorkers(InMemory):
    """The ``source`` that the steps are given has no rows of the tables ``names``.

    Attributes:
        opened: has those tables whole, or a sample of the ``large`` ones.
        count: the partitions of each large table; None to go by the workers' memory.
    """

    workers: Workers
    opened: OpenedDatabase
    names: list[str]
    large: Mapping[str, tuple[Source, Framing]]
    count: int | None
    tables: dict[str, SortedTable] = field(default_factory=dict)

    def _source(self, name: str) -> tuple[Source, Framing, int]:
        """With its number of partitions."""
        if name in self.large:
            source, framing = self.large[name]
            needed = len(source.parts) * (_BYTES_A_ROW + _COPIES_OF_A_ROW * source.row_bytes)
            return source, framing, self.count or partitions_for(needed, self.workers.memory_limits)
        self.opened.frames[name].to_parquet(path := self.workers.new_folder() / "rows.parquet", index=False)
        source = Source(ParquetParts.open(path), name, 0)
        whole = [batch for piece in range(source.pieces) for batch in source.batches(piece)]
        return *WitnessedTable.of(source, whole).framed(partial(from_arrow_table, source=name)), 1

    def _sorted(self, name: str, reading: Reading) -> SortedTable:
        roles, sample = self.opened.schema[name], self.opened.frames[name]
        source, framing, count = self._source(name)
        rows = SourceRows.plan(name, sample, roles, framing, count, self.workers.new_folder())
        sizes, untimed, periods, digests = zip(*rows.sort(source, self.workers), strict=True)
        check_times(name, roles.time or "", sum(untimed), sum(sizes), reading)
        stored = StoredTable(
            name,
            rows.partitions,
            starts=np.cumsum([0, *sizes]),
            parents={link_name(columns): parent for columns, parent in sorted(roles.links.items())},
            has_time=roles.time is not None,
            has_ids=any(name in each.links.values() for each in self.opened.schema.values()),
            period=period_of(np.concatenate(periods)),
            digest=hashlib.sha256(b"".join(digests)).digest(),
        )
        return SortedTable(rows, stored)

    def _parent(self, name: str, columns: Columns) -> HeldParent | SortedParent:
        schema = self.opened.schema
        if (parent := schema[name].links[columns]) in self.tables:
            return SortedParent.matched(self.tables[name], columns, self.tables[parent], self.workers)
        referred = schema[name].referred.get(columns, schema[parent].key)
        return HeldParent(self.opened.frames[parent][list(referred)])

    def _as_stated(self, tables: Mapping[str, DatabaseTable]) -> Database:
        """Without the times that tables take from others, since those are not lent on."""
        schema = self.opened.schema
        return Database(
            {n: each if schema[n].time else replace(each, time=None) for n, each in tables.items()}
        )

    def _parts_of(self, table: DatabaseTable) -> Iterator[DatabaseTable]:
        if table.name not in self.tables:
            yield table
            return
        stored = replace(self.tables[table.name].stored, has_time=table.time is not None)
        yield from (_sample_of(stored, np.arange(start, stop)) for start, stop in pairwise(stored.starts))

    def link_tables(self, source: DatabaseSource, reading: Reading) -> Database:
        self.tables.update({name: self._sorted(name, reading) for name in self.names})
        remote = PartitionedDatabase(self.workers, self.tables)
        tables = dict(link_tables(source, reading).tables)
        stated = self._as_stated(tables)
        for name in self.names:
            lenders = links_that_date(stated.tables[name], stated, source.kind)
            dating = {
                link: remote.stored(tables[each.parent])
                for link, each in tables[name].links.items()
                if each in lenders
            }
            parents = {columns: self._parent(name, columns) for columns in self.opened.schema[name].links}
            self.tables[name] = linked(self.tables[name], parents, dating, self.workers, reading)
        for name, table in self.tables.items():
            sample = _sample_of(table.stored, spaced(table.stored.size, MOST_HELD))
            tables[name] = replace(sample, remote=table.stored)
        stated = self._as_stated(tables)
        for name in source.implied:
            tables[name] = replace(tables[name], time=first_mention(name, stated, self._parts_of))
        return Database(tables, remote)

    def with_columns(
        self, database: Database, source: DatabaseSource, typing: Typing, reading: Reading
    ) -> tuple[Database, ColumnTypes]:
        """The types are guessed from the very rows that one process guesses them from."""
        tables, frames = dict(database.tables), dict(source.opened.frames)
        for name, table in self.tables.items():
            rows = table.stored.spaced_known(typing.known_by, GUESSED_FROM)
            tables[name] = _sample_of(table.stored, rows)
            frames[name] = table.rows.frame(table.stored.cells("rows", rows))
        sampled = replace(source, opened=replace(source.opened, frames=frames))
        sampled.tables.update({name: each for name, each in source.tables.items() if name not in self.tables})
        same = {
            before: after
            for name in self.tables
            for before, after in zip(source.tables[name].columns, sampled.tables[name].columns, strict=True)
        }
        declared = {same.get(column, column): kind for column, kind in typing.flags.types.items()}
        ignored = [same.get(column, column) for column in typing.flags.ignored]
        flags = ColumnFlags(declared, ignored, typing.flags.kept)
        typed, types = with_columns(Database(tables), sampled, typing._replace(flags=flags), reading)
        tables = dict(typed.tables)
        for name, table in self.tables.items():
            columns = {each: sampled.tables[name].require(each, each) for each in types[name]}
            read = {
                each: (cells.name, types[name][each], declared.get(cells)) for each, cells in columns.items()
            }
            self.workers.map(f"Typing {name}", partial(_type, table, read), table.rows.partitions.count)
            tables[name] = replace(tables[name], remote=table.stored)
        return Database(tables, database.remote), types


def load_on_cluster(
    options: DatabaseOptions, encoding: Mapping[str, Any] | None, workers: Workers, count: int | None
) -> LoadedGraph:
    """The graph of examples, which needs the ``workers`` for as long as it is used.

    Args:
        encoding: a fitted model's, or None for a fit.
        count: the partitions of each large table; None to go by the workers' memory.
    """
    options = completed(options, encoding)
    if not options.has_times:
        raise InputError(
            "--scheduler can't serve --database without times. Give --horizon, or the tables as --nodes "
            "KIND=FOLDER and --edges KIND:KIND=FOLDER."
        )
    reading = Reading()
    if options.database is None:
        source, large, files = sample_files(options, encoding, workers, reading)
    else:
        source, large, files = sample_database(options, encoding, workers)
    opened = source.opened
    if not (names := _of_the_workers(opened.schema, large, source.kind)):
        reading.notes.append(
            f"No table has more rows than both {source.kind!r} and {MOST_HELD:,}, so the workers hold none."
        )
        return load_timed(source, options, encoding, files, reading)
    rows = _OnWorkers(workers, opened, names, large, count)
    frames = {name: frame.iloc[:0] if name in names else frame for name, frame in opened.frames.items()}
    source = replace(source, opened=replace(opened, frames=frames))
    loaded = load_timed(source, options, encoding, files, reading, rows)
    held = (f"{name} in {each.rows.partitions.count:,} partition(s)" for name, each in rows.tables.items())
    loaded.reading.facts.append(("On the workers", ", ".join(held)))
    return loaded
