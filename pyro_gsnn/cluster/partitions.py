"""Which partition a node is in, and the files in which tasks hand rows and arrays on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from pyro_gsnn.core.files import atomic_file
from pyro_gsnn.data.tables.cells import composed, to_numpy


def keys_of(ids: pa.Array) -> np.ndarray:
    """A 64-bit hash of each id's text. Its bits pick a node's partition and lot."""
    return pd.util.hash_array(to_numpy(composed(ids)), categorize=False).view(np.int64)


def lots_of(keys: np.ndarray) -> np.ndarray:
    """Uniform from 0 to 1: the nodes below any share are a random sample."""
    return (keys >> 32) / 2**32 + 0.5


def places_in(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each key is among the ``ordered`` ones, or -1."""
    if not len(ordered):
        return np.full(len(keys), -1)
    places = np.searchsorted(ordered, keys).clip(max=len(ordered) - 1)
    return np.where(ordered[places] == keys, places, -1)


@dataclass(frozen=True)
class Partitions:
    """``count`` of them, with their files under ``folder``. Each has its nodes in the order of their keys."""

    folder: Path
    count: int

    def of(self, keys: np.ndarray) -> np.ndarray:
        return ((keys & 0xFFFFFF) % self.count).astype(np.int16)

    def members(self, keys: np.ndarray) -> list[np.ndarray]:
        """For each partition, the positions of its keys among these."""
        owners = self.of(keys)
        sizes = np.bincount(owners, minlength=self.count)
        return np.split(np.argsort(owners, kind="stable"), np.cumsum(sizes)[:-1])

    def path(self, what: str, number: int) -> Path:
        return self.folder / what / str(number)

    def save(self, what: str, partition: int, array: np.ndarray) -> None:
        with atomic_file(self.path(what, partition)) as draft, draft.open("wb") as file:
            np.save(file, array)

    def load(self, what: str, partition: int) -> np.ndarray:
        """Mapped, so that only the rows in use are read."""
        return np.load(self.path(what, partition), mmap_mode="c")

    def save_table(self, what: str, partition: int, table: pa.Table) -> None:
        with atomic_file(self.path(what, partition)) as draft, pa.ipc.new_file(draft, table.schema) as file:
            file.write_table(table.combine_chunks())

    def load_table(self, what: str, partition: int) -> pa.Table:
        """Mapped, like an array."""
        with pa.memory_map(str(self.path(what, partition))) as file:
            return pa.ipc.open_file(file).read_all()

    def send(self, what: str, first_row: int, rows: pa.Table, keys: np.ndarray) -> None:
        """One file, with a batch for each partition: the rows whose key is in it."""
        [batch] = rows.combine_chunks().to_batches() or [pa.RecordBatch.from_pylist([], rows.schema)]
        with atomic_file(self.path(what, first_row)) as draft, pa.ipc.new_file(draft, rows.schema) as file:
            for members in self.members(keys):
                file.write_batch(batch.take(members))

    def received(self, what: str, first_rows: Sequence[int], partition: int) -> Iterator[pa.RecordBatch]:
        """What each of these files holds for the partition."""
        for first_row in first_rows:
            with pa.OSFile(str(self.path(what, first_row))) as file:
                yield pa.ipc.open_file(file).get_batch(partition)
