"""Node ids: which column holds them, and which node each id in another table means."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import (
    TEXT,
    coded,
    composed,
    folded,
    is_among,
    is_blank,
    listed,
    matches,
    positions,
    shown,
    to_numpy,
)
from pyro_gsnn.data.tables.keys import CompositeKey, is_distinct, reads_as_null
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError

DROPPED = -1
"""The node of an id that the node table lacks."""
NULL = -2
"""The node of a null foreign key."""
_FEW = 0.1  # losing more than this share of the rows points at a wrong column, not at stray ids
_SAMPLE = 5000  # ids; enough to see which column they match
_MOST_CANDIDATES = 30  # columns tried as ids; bounds the cost on a wide table
_NULLS_IN_CODE = ("null", "None", "nan")  # also ordinary words and names, so they are only doubted


def too_many_unknown(lost: int, rows: int) -> bool:
    """Whether so many rows name an unknown node that the ids are more likely wrong than the rows stale."""
    return lost > 0.5 * rows or (lost > _FEW * rows and lost > 2)


def row_numbers(table: Table) -> Column:
    return Column(table, "the row number", pa.array(np.arange(len(table))), named=False)


def id_cells(column: Column, nullable: bool = False) -> pa.Array:
    """The ids as text. One that floating point has rounded is refused, as are blanks unless ``nullable``."""
    if (blank := is_blank(column.text)).any() and not nullable:
        column.refuse(
            blank,
            "is blank, but an id is needed. Fill it in, or delete the row if it holds units or remarks.",
        )
    if pa.types.is_floating(column.values.type):
        exact_below = 2**53 if column.values.type == pa.float64() else 2**24
        if (rounded := np.abs(to_numpy(column.values)) > exact_below).any():
            column.refuse(rounded, "is an id stored as a float, which lost digits. Store ids as text.")
    return column.text


def sample(column: Column) -> pa.Array:
    """The distinct cells of rows spread over the whole column."""
    count = len(column.values)
    return column.text.take(np.linspace(0, count - 1, min(count, _SAMPLE)).astype(int)).unique()


def _candidates(table: Table) -> list[Column]:
    columns = table.columns[:_MOST_CANDIDATES] + table.columns[_MOST_CANDIDATES:][-3:]
    index = [] if table.index is None else [Column(table, "the index", table.index, named=False)]
    return [column for column in columns if not pa.types.is_nested(column.values.type)] + index


def share_found(wanted: pa.Array, column: Column) -> float:
    return float((positions(composed(wanted), composed(column.text)) >= 0).mean()) if len(wanted) else 0.0


def _could_be_ids(column: Column) -> bool:
    """Mostly distinct, and not measurements."""
    return (
        len(pc.unique(column.text)) > len(column.text) / 2
        and not matches(column.text, r"-?\d*[.,]\d*[1-9]\d*").mean() > 0.5
    )


def find_id_column(table: Table, known: pa.Array | None, taken: Sequence[Column | None] = ()) -> Column:
    """By a usual name; else the column that shares most with the ``known`` ids; else the first."""
    if named := next(filter(None, map(table.named, words.ID)), None):
        return named
    candidates = [column for column in _candidates(table) if column not in taken]
    likely = [column for column in candidates if _could_be_ids(column)]
    likely.sort(key=lambda column: (not (column.named and words.names_an_id(column.name)), not column.named))
    if known is not None and likely:
        counts = [share_found(known, column) for column in likely]
        if max(counts) > 0:
            return likely[int(np.argmax(counts))]
    if likely and likely[0].named and words.names_an_id(likely[0].name):
        return likely[0]
    if table.index is not None:
        first = candidates[0]
        numbered = pa.types.is_integer(table.index.type)
        return first if numbered and first in likely and first.values.type == TEXT else candidates[-1]
    if candidates and (candidates[0] in likely or table.role == "labels"):
        return candidates[0]
    if table.rearranged:
        raise InputError(
            f"{table.source} has no column of ids, and its rows were partitioned or filtered, which loses a "
            "frame's index. Save the ids as a column, with reset_index(). If the nodes are numbered from 0 "
            f"in the present order, give --id-column none. {table.choices()}"
        )
    return row_numbers(table)


def require_distinct(column: Column, cure: str) -> None:
    codes, distinct = coded(composed(id_cells(column)))
    if len(distinct) < len(codes):
        again = int(np.argmax(codes != np.arange(len(codes))))
        column.refuse(again, f"is a duplicate id: it is also on {column.table.place(codes[again])}. {cure}")


def one_for_each_node(
    column: Column,
    ids: Column,
    codes: np.ndarray,
    rows: np.ndarray,
    num_nodes: int,
    what: str,
    cure: str = "Keep one of them.",
) -> np.ndarray:
    """Each node's code, or -1, from those of the table's ``rows``. A node's filled rows must agree."""
    given = np.flatnonzero((codes >= 0) & (rows >= 0))
    first = np.full(num_nodes, len(rows))
    np.minimum.at(first, rows[given], given)
    if (clash := given[codes[given] != codes[first[rows[given]]]]).size:
        earlier = first[rows[clash[0]]]
        column.refuse(
            clash[0],
            f"conflicts with the {what} {shown(column.cell(earlier))} on {column.table.place(earlier)} "
            f"for the same id, {shown(ids.cell(clash[0]))}. {cure}",
        )
    return np.append(codes, -1)[first]


def _loosened(ids: pa.Array) -> pa.Array:
    """Without the differences that spreadsheets and typing bring in."""
    return pc.replace_substring_regex(folded(ids), r"^0*(\d+?)(?:\.0+)?$", r"\1")


class Nodes:
    """One kind's ids, in input order. Without an id column, the ids of the other tables make it up.

    Attributes:
        unknown: the value of --unknown-nodes.
        null_words: whether a foreign key such as NULL is null. If not, only a blank one is.
    """

    def __init__(
        self, column: Column | None, unknown: str, reading: Reading, null_words: bool = False
    ) -> None:
        self.column, self.unknown, self.reading, self.null_words = column, unknown, reading, null_words
        self.ids = pa.array([], TEXT) if column is None else column.text

    def __len__(self) -> int:
        return len(self.ids)

    def rows_of(self, columns: Sequence[Column], what: str, defining: bool = False) -> list[np.ndarray]:
        """The node of each cell, or ``DROPPED``. ``what`` names the table's rows.

        ``defining`` columns are foreign keys, which may be ``NULL``. Without a node table, every id of theirs
        is a node.
        """
        codes, distinct = coded(pa.concat_arrays([id_cells(column, defining) for column in columns]))
        codes = codes.reshape(len(columns), -1)
        if defining and (null := self._nulls(distinct, columns[0].table)).any():
            # Nulls share the code after the last.
            codes = np.where(null, (~null).sum(), np.cumsum(~null) - 1)[codes]
            distinct = distinct.filter(~null)
        found = positions(composed(distinct), composed(self.ids))
        if (new := found < 0).any() and defining and self.column is None:
            if len(self) and new.all() and what == "edges":
                self.reading.warnings.append(
                    f"{columns[0].table.source} names none of the nodes that the edges before it name. "
                    + (self._respelling(distinct) or "Check that their ids are written alike.")
                )
            found = self._add(distinct, new, codes, None)
        elif new.any():
            strangers = np.append(new, False)[codes]
            if len(self) and self.unknown == "auto":
                self._refuse_wrong_ids(columns, what, distinct, new, strangers)
            if self.unknown == "add" or (self.column is None and (self.unknown == "auto" or not len(self))):
                found = self._add(distinct, new, codes, what)
            else:
                self.reading.warnings.append(
                    f"Dropped {strangers.any(axis=0).sum():,} of {codes.shape[1]:,} {what} in "
                    f"{columns[0].table.source} that name {new.sum():,} unknown node(s): "
                    f"{listed(distinct.filter(new)[:3].to_pylist())}. To keep them, give --unknown-nodes add."
                )
        return list(np.append(found, NULL).astype(np.int32)[codes])

    def _nulls(self, distinct: pa.Array, table: Table) -> np.ndarray:
        """Which values of a foreign key refer to nothing. A word that the node table has is an id."""
        blank, worded = is_blank(distinct), reads_as_null(distinct, self.column is not None)
        if self.column is not None:
            worded &= positions(distinct, self.ids) < 0
        null = blank | (worded & self.null_words)
        if self.column is None and (doubtful := ~null & (worded | is_among(distinct, _NULLS_IN_CODE))).any():
            self.reading.warnings.append(
                f"{table.source}: {listed(distinct.filter(doubtful).to_pylist())} is read as a node, which "
                "links all the rows that name it. If it means that there is none, leave those cells blank."
            )
        return null

    def _add(self, distinct: pa.Array, new: np.ndarray, codes: np.ndarray, what: str | None) -> np.ndarray:
        first_seen = np.full(len(distinct) + 1, codes.size)
        np.minimum.at(first_seen, codes.T.ravel(), np.arange(codes.size))
        added = distinct.take(np.flatnonzero(new)[np.argsort(first_seen[:-1][new])])
        spellings = composed(added)
        added = added.take(positions(pc.unique(spellings), spellings))
        if len(self) and what:
            (self.reading.notes if self.unknown == "add" else self.reading.warnings).append(
                f"Added {len(added):,} node(s) that only the {what} name: {listed(added[:3].to_pylist())}."
            )
        self.ids = pa.concat_arrays([self.ids, added])
        return positions(composed(distinct), composed(self.ids))

    def _refuse_wrong_ids(
        self, columns: Sequence[Column], what: str, distinct: pa.Array, new: np.ndarray, cells: np.ndarray
    ) -> None:
        lost = cells.any(axis=0)
        # Without a node table, nodes that have no edge are to be expected.
        many = lost.mean() > 0.5 if self.column is None else too_many_unknown(int(lost.sum()), lost.size)
        cause = self._better_column(distinct, new) or self._shift(distinct, new)
        if not (many or cause):
            return
        row = int(np.argmax(lost))
        home = (
            "the other tables" if self.column is None else f"{self.column.table.source} ({self.column.name})"
        )
        flags = "--source-column and --target-column" if what == "edges" else "--header and --skip-rows"
        check = f"Check --id-column (none numbers the rows from 0), {flags}."
        if len(columns) > 1 and not cells.all(axis=1).all() and cells.all(axis=1).any():
            check = (
                "If this column names another kind of node, give --nodes KIND=FILE --edges KIND:KIND=FILE."
            )
        if isinstance(self.column, CompositeKey):
            check = f"Name all the columns of the key here too, in its order, as in {self.column.spelling}."
        columns[int(np.argmax(cells[:, row]))].refuse(
            row,
            f"is not an id in {home}; {lost.sum():,} of {lost.size:,} {what} name an unknown node. "
            f"{cause or self._respelling(distinct.filter(new)) or check} "
            "If the ids are right, give --unknown-nodes drop or --unknown-nodes add.",
        )

    def _better_column(self, distinct: pa.Array, new: np.ndarray) -> str:
        wanted = pa.concat_arrays([distinct.filter(new)[:_SAMPLE], distinct.filter(~new)[:_SAMPLE]])
        if self.column is None:
            return ""
        needed = max(0.99, share_found(wanted, self.column))
        for other in _candidates(self.column.table):
            if other in other.table.columns and share_found(wanted, other) > needed and is_distinct(other):
                kind = f"{other.table.name}=" if other.table.name else ""
                return f"They match another column: give --id-column {kind}{other.spelling}."
        return ""

    def _shift(self, distinct: pa.Array, new: np.ndarray) -> str:
        """One table counts from 0 and the other from 1: all ids but one match, each to the wrong node."""
        stray = distinct.filter(new).to_pylist() if new.sum() == 1 else []
        first = {("0",): 1, (str(len(self)),): 0}.get(tuple(stray))
        if first is None or self.column is None:
            return ""
        counted = pa.array(np.arange(first, first + len(self))).cast(TEXT)
        unused = positions(counted[-1:] if first else counted[:1], distinct)[0] < 0
        if unused and (positions(counted, self.ids) >= 0).all():
            return f"The nodes are numbered from {first}, and these seem to be numbered from {1 - first}."
        return ""

    def _respelling(self, strangers: pa.Array) -> str:
        twins = positions(_loosened(strangers[:_SAMPLE]), _loosened(self.ids))
        if not (twins >= 0).any():
            return ""
        at = int(np.argmax(twins >= 0))
        return (
            f"Ids are compared as text, so {shown(strangers[at].as_py())} is not "
            f"{shown(self.ids[int(twins[at])].as_py())}: write them alike."
        )

    def warn_of_spellings(self) -> None:
        if (rounded := matches(self.ids, r"\d\.\d+[eE]\+\d\d")).any():
            self.reading.warnings.append(
                f"{rounded.sum():,} id(s), such as {shown(self.ids.filter(rounded)[0].as_py())}, look like "
                "long numbers that a spreadsheet rounded. Export ids as text."
            )
        if self.column is None:
            if 0 < (worded := ~matches(self.ids, r"-?\d+")).sum() <= len(self) / 20:
                self.reading.warnings.append(
                    f"All ids are numbers but {listed(self.ids.filter(worded)[:9].to_pylist())}. "
                    "If those are not nodes, delete their rows, or see --header and --skip-rows."
                )
            joined = self.ids.filter(matches(self.ids, r"[^;|,]+(?:[;|,][^;|,]+)+"))
            heads = pc.replace_substring_regex(joined[:_SAMPLE], r"\s*[;|,].*", "")
            if len(joined) and (positions(heads, self.ids) >= 0).mean() > 0.5:
                self.reading.warnings.append(
                    f"{len(joined):,} id(s), such as {shown(joined[0].as_py())}, look like lists of other "
                    "ids, but each is read as one node. Give each edge its own row."
                )
            codes, distinct = coded(_loosened(self.ids))
            if len(distinct) < len(codes):
                again = int(np.argmax(codes != np.arange(len(codes))))
                pair = self.ids.take([int(codes[again]), again]).to_pylist()
                self.reading.warnings.append(
                    f"{len(codes) - len(distinct):,} id(s) differ from others only by case, spaces or zeros, "
                    f"such as {listed(pair)}. They are different nodes; write them alike if they are one."
                )
