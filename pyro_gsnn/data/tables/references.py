"""Which kind of node a column refers to, by names and values together, for edge tables and link columns."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import is_blank, is_missing, listed, matches
from pyro_gsnn.data.tables.ids import find_id_column, sample, share_found
from pyro_gsnn.data.tables.keys import find_key, is_distinct, is_stored, key_of, name_words, names_kind
from pyro_gsnn.data.tables.sources import Sources
from pyro_gsnn.data.tables.table import Column, Table
from pyro_gsnn.errors import InputError

_MOST_PARTS, _MOST_SHARED = 3, 6  # of a composite key that is inferred; this bounds the search at 35 tries
_NEARLY_ALL = 0.9  # of a foreign key's values are ids; exports have a few stale rows


def share_of_ids(columns: Sequence[Column], key: Column | None) -> float:
    """The least share of a column's values, nulls aside, that are values of the key."""
    if key is None or not is_stored(key):
        return 0.0
    return min(share_found(cells.filter(~is_missing(cells)), key) for cells in map(sample, columns))


class Keys:
    """The key of each kind's table, as far as it is settled before the ids are read.

    Attributes:
        tables: each kind's first table, or None.
        stated: the keys that flags, a fit or a foreign key name, as --id-column would.
    """

    def __init__(self, sources: Mapping[str, Sources], stated: dict[str, str], reading: Reading) -> None:
        self.tables = {kind: next(iter(each.tables), None) for kind, each in sources.items()}
        self.stated, self.reading = stated, reading
        self._likely: dict[str, Column | None] = {}

    def likely(self, kind: str) -> Column | None:
        """The stated key, or the one that its table suggests by itself."""
        if kind not in self._likely:
            self._likely[kind], table = None, self.tables.get(kind)
            if table and kind in self.stated:
                self._likely[kind] = find_key(table, self.stated[kind])
            elif table:
                with suppress(InputError):  # reading the ids says so, unless a key is settled by then
                    self._likely[kind] = find_id_column(table, None)
        return self._likely[kind]

    def _lacks_a_key(self, kind: str) -> bool:
        key = self.likely(kind)
        return kind not in self.stated and not (key and is_stored(key) and is_distinct(key))

    def settle(self, kind: str, key: Column) -> None:
        self.stated[kind], self._likely[kind] = key.name, key

    def is_named_after(self, column: Column, kind: str) -> bool:
        """Whether it has the name of the kind or of its key. Any table may call its own key "id"."""
        if not column.named or column.key in (*words.ID, *words.ROW_NUMBER):
            return False
        return names_kind(column.name, kind) or bool((key := self.likely(kind)) and key.key == column.key)

    def composite_in(self, table: Table, kind: str) -> Column | None:
        """The table's foreign key to a kind whose key has several columns, under the same names.

        Where no single column tells the kind's rows apart, its key is the fewest shared columns that do.
        """
        if (own := self.tables.get(kind)) and self._lacks_a_key(kind):
            shared = [each for each in own.columns if each.named and table.named(each.name)][:_MOST_SHARED]
            sizes = range(2, _MOST_PARTS + 1) if not any(map(is_distinct, shared)) else ()
            for parts in (parts for size in sizes for parts in itertools.combinations(shared, size)):
                key = key_of(parts)
                foreign = find_key(table, key.name)
                if foreign and is_distinct(key) and share_of_ids([foreign], key) >= _NEARLY_ALL:
                    self.settle(kind, key)
                    self.reading.notes.append(
                        f"{own.source}: {listed([part.name for part in parts])} together tell the rows "
                        "apart, and are taken for the ids (see --id-column)."
                    )
                    break
        return find_key(table, name) if "|" in (name := self.stated.get(kind, "")) else None

    def parent_among(self, columns: Mapping[str, Sequence[Column]]) -> str | None:
        """Of several kinds' columns with one name, the kind whose key it is. The others refer to that."""
        parents = []
        for kind, (column, *more) in columns.items() if len(columns) > 1 else ():
            key = self.likely(kind)
            is_named = names_kind(column.name, kind)
            is_open = kind not in self.stated and not (key and key.key in words.ID)
            could_be_key = is_distinct(column) and not is_blank(column.text).any() and not more
            others = [each for name, named in columns.items() if name != kind for each in named]
            could_be_key = could_be_key and (is_named or share_of_ids(others, column) >= _NEARLY_ALL)
            if could_be_key and (
                (key and key.name == column.name) or (is_open and (is_named or self._lacks_a_key(kind)))
            ):
                parents.append((not is_named, kind))
        if not parents:
            return None
        for _, kind in parents:  # a table with one row for each of its parent's has the same key
            self.settle(kind, columns[kind][0])
        return min(parents, key=lambda parent: parent[0])[1]

    def referred_by(self, columns: Sequence[Column], name: str, source: str) -> str | None:
        """The kind whose ids these columns of the kind ``source`` hold. ``name`` is theirs, or their stem.

        Small numbers are ids of any numbered table, so they need a name that says so.
        """
        for kind, table in self.tables.items():
            key = self.likely(kind)
            if key in columns or (key and kind == source and key.name == columns[0].name):
                continue
            is_named = names_kind(name, kind) or self.is_named_after(columns[0], kind)
            if table is None and is_named and kind != source:
                return kind
            is_named |= kind == source and bool({*name_words(name)} & words.OWN_KIND)
            are_numbers = all(matches(sample(column), r"-?\d*").mean() > 0.5 for column in columns)
            if (is_named or not are_numbers) and share_of_ids(columns, key) >= (
                0.5 if is_named else _NEARLY_ALL
            ):
                return kind
        return None
