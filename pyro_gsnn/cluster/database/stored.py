"""A table in the scratch folder, in partitions that are each a range of its rows."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from pyro_gsnn.cluster.partitions import Partitions
from pyro_gsnn.data.tables.cells import TEXT, to_numpy
from pyro_gsnn.graph.database import TIME, DatabaseTable, spaced

_CATEGORY = pa.dictionary(pa.int32(), TEXT)  # one type for all partitions, however many categories each has


@dataclass(frozen=True, eq=False)
class StoredTable:
    """The parts of a ``DatabaseTable`` as files. Every method takes and gives sorted row numbers.

    Attributes:
        starts: (partitions + 1,) the first row of each, and the number of rows.
        parents: the table that each link refers to.
        period, digest: as in ``RemoteTable``.
    """

    name: str
    partitions: Partitions
    starts: np.ndarray
    parents: Mapping[str, str]
    has_time: bool
    has_ids: bool
    period: np.ndarray
    digest: bytes = b""

    @classmethod
    def of(cls, table: DatabaseTable, folder: Path) -> Self:
        """Files a table that this process holds, as one partition."""
        parents = {name: link.parent for name, link in table.links.items()}
        starts, has = np.array([0, table.size]), (table.time is not None, table.ids is not None)
        stored = cls(table.name, Partitions(folder, 1), starts, parents, *has, table.period)
        stored.save_links(0, {name: link.rows for name, link in table.links.items()})
        stored.save_columns(0, table.columns, table.ids)
        if table.time is not None:
            stored.partitions.save("time", 0, table.time)
        return stored

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    def _link_file(self, link: str) -> str:
        """By its number, since a column's name may be no file's."""
        return f"link {sorted(self.parents).index(link)}"

    def save_links(self, partition: int, links: Mapping[str, np.ndarray]) -> None:
        for link, rows in links.items():
            self.partitions.save(self._link_file(link), partition, rows)

    def save_columns(self, partition: int, columns: pd.DataFrame, ids: np.ndarray | None) -> None:
        arrays = {str(name): pa.array(values) for name, values in columns.items()}
        for name, values in arrays.items():
            arrays[name] = values.cast(_CATEGORY) if pa.types.is_dictionary(values.type) else values
        self.partitions.save_table("columns", partition, pa.table(arrays))
        if ids is not None:
            self.partitions.save_table("ids", partition, pa.table({"id": pa.array(ids, TEXT)}))

    def _spread(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """The partitions that have any of the rows, and always the first, each with their places in it."""
        for partition, own in enumerate(np.split(rows, np.searchsorted(rows, self.starts[1:-1]))):
            if len(own) or not partition:
                yield partition, own - self.starts[partition]

    def _array(self, what: str, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([self.partitions.load(what, at)[places] for at, places in self._spread(rows)])

    def cells(self, what: str, rows: np.ndarray, names: Collection[str] | None = None) -> pa.Table:
        """Of the source's "rows", or of the typed "columns"; all columns unless some are named."""
        found = []
        for partition, places in self._spread(rows):
            table = self.partitions.load_table(what, partition)
            chosen = [name for name in table.column_names if names is None or name in names]
            found.append(table.select(chosen).take(places))
        return pa.concat_tables(found, promote_options="permissive")

    def times(self, rows: np.ndarray) -> np.ndarray | None:
        return self._array("time", rows).astype(TIME, copy=False) if self.has_time else None

    def parent_rows(self, link: str, rows: np.ndarray) -> np.ndarray:
        return self._array(self._link_file(link), rows)

    def children(self, link: str, parents: np.ndarray, parent_size: int) -> np.ndarray:
        """The rows that refer to any of the ``parents``."""
        wanted = np.zeros(parent_size + 1, bool)  # the last is NO_ROW's
        wanted[parents] = True
        what = self._link_file(link)
        return np.concatenate(
            [
                start + np.flatnonzero(wanted[self.partitions.load(what, partition)])
                for partition, start in enumerate(self.starts[:-1])
            ]
        )

    def take(self, rows: np.ndarray, names: Collection[str] | None, with_ids: bool) -> DatabaseTable:
        """These rows without their links, and with the named columns or else all."""
        cells = pa.table({}) if names is not None and not names else self.cells("columns", rows, names)
        columns = cells.to_pandas() if cells.num_columns else pd.DataFrame(index=range(len(rows)))
        ids = None
        if with_ids and self.has_ids:
            ids = to_numpy(self.cells("ids", rows)["id"].combine_chunks())
        return DatabaseTable(self.name, columns, {}, ids, self.times(rows))

    def _known(self, time: np.datetime64) -> Callable[[int], np.ndarray]:
        """Gives a partition's mask of the rows known by then."""
        if self.has_time:
            return lambda partition: self.partitions.load("time", partition) <= time
        return lambda partition: np.ones(np.diff(self.starts)[partition], bool)

    def _known_counts(self, time: np.datetime64) -> Sequence[int]:
        return [int(np.count_nonzero(mask)) for mask in map(self._known(time), range(self.partitions.count))]

    def count_known(self, time: np.datetime64) -> int:
        return sum(self._known_counts(time))

    def spaced_known(self, time: np.datetime64, most: int) -> np.ndarray:
        """The rows that ``DatabaseTable.sample_known`` would take of the whole table."""
        known, before = self._known(time), np.cumsum([0, *self._known_counts(time)])
        ranks = spaced(int(before[-1]), most)
        return np.concatenate(
            [
                self.starts[partition] + np.flatnonzero(known(partition))[own - before[partition]]
                for partition, own in enumerate(np.split(ranks, np.searchsorted(ranks, before[1:-1])))
            ]
        )

    def sample_known(self, time: np.datetime64, most: int) -> DatabaseTable:
        return self.take(self.spaced_known(time, most), None, with_ids=True)
