"""Examples: questions about a node at a time, and the database that holds their past."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.database import TIME, Database, DatabaseTable

if TYPE_CHECKING:
    import pandas as pd


def iso_times(times: np.ndarray) -> np.ndarray:
    """ISO 8601 text for each time: a date alone at midnight, else down to the second or finer."""
    times = times.astype(TIME)
    text = np.datetime_as_string(times, unit="us").astype(object)
    for unit in ("s", "D"):
        whole = times.astype(f"datetime64[{unit}]") == times
        text[whole] = np.datetime_as_string(times[whole].astype(f"datetime64[{unit}]"))
    return text


def iso_time(time: np.datetime64) -> str:
    """One time, as ``iso_times`` writes it."""
    return str(iso_times(np.array([time]))[0])


@dataclass(frozen=True, eq=False)
class Examples:
    """Nodes at times. The label of one at time t is about (t, t + horizon].

    Attributes:
        kind: the table of the nodes.
        node: (examples,) row numbers in that table. A node may repeat, at other times.
        time: (examples,) as ``TIME``. An example reads only rows whose time is at most this.
    """

    kind: str
    node: np.ndarray
    time: np.ndarray
    horizon: np.timedelta64

    def __post_init__(self) -> None:
        if len(self.node) != len(self.time):
            raise InputError(f"There are {len(self.time)} times for {len(self.node)} examples.")
        object.__setattr__(self, "time", self.time.astype(TIME, copy=False))
        object.__setattr__(self, "horizon", self.horizon.astype("timedelta64[us]"))

    def __len__(self) -> int:
        return len(self.node)

    @property
    def known_from(self) -> np.ndarray:
        """(examples,) when each label becomes known.

        With a horizon of 0 that is just after its time, or an example could read its own label.
        """
        return self.time + max(self.horizon, np.timedelta64(1, "us"))

    def take(self, rows: np.ndarray) -> Self:
        """The examples at these positions, in their order."""
        return replace(self, node=self.node[rows], time=self.time[rows])


class Snapshot(NamedTuple):
    """The tables as their source had them, with their keys, and other names by which flags call them."""

    frames: Mapping[str, "pd.DataFrame"]
    aliases: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Timeline:
    """What a Graph with times holds in place of edges and features: each of its rows is an example.

    Attributes:
        snapshot: what ``database`` was read from, to which serving adds rows; None if it wasn't kept.
    """

    database: Database
    examples: Examples
    snapshot: Snapshot | None = None

    @property
    def nodes(self) -> DatabaseTable:
        """The table that the examples ask about."""
        return self.database.tables[self.examples.kind]

    @property
    def node_ids(self) -> np.ndarray:
        """(examples,) the id of each example's node, as text."""
        ids, rows = self.nodes.ids, self.examples.node
        return rows.astype(str).astype(object) if ids is None else ids[rows]

    @property
    def example_ids(self) -> np.ndarray:
        """(examples,) an id for each example, such as "c17 @ 2024-03-01": the Graph's ``node_ids``."""
        return self.node_ids + " @ " + iso_times(self.examples.time)

    def take(self, rows: np.ndarray) -> Self:
        """These examples, with the whole database."""
        return replace(self, examples=self.examples.take(rows))

    def fingerprint(self) -> bytes:
        """A hash of the examples and of every table."""
        from pandas.util import hash_pandas_object  # a graph without times needs no pandas

        digest = hashlib.sha256()
        arrays = [self.examples.node, self.examples.known_from]
        for table in self.database.tables.values():
            digest.update(table.remote.digest if table.remote else b"")
            arrays += [link.rows for link in table.links.values()]
            arrays += [] if table.time is None else [table.time]
            arrays += [
                hash_pandas_object(column, index=False).to_numpy() for _, column in table.columns.items()
            ]
        for array in arrays:
            digest.update(array.tobytes())
        return digest.digest()
