"""Keys and foreign keys: the columns that make one, its null values, and what its name refers to."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyro_gsnn.data.tables.cells import TEXT, is_blank, is_missing, matches, name_key, with_nulls
from pyro_gsnn.data.tables.table import Column, Table

JOINER = "|"
"""Stands between the parts of a composite key, in its name and in a node's id, as in a database's."""
_ESCAPE = r"([\\|])", r"\\\1"  # so that no two keys give one id
_EXPORTED_NULLS = r"NULL|\\N|NaN|<NA>|#?N/A"  # as databases, pandas and spreadsheets write them
_KEY_WORDS = ("id", "key", "uuid", "guid", "no", "nr", "num", "number", "code", "ref", "fk", "pk", "sk")
_SHORTEST_ABBREVIATION = 4  # "cust" and "prod"; three letters would make "car_id" a card


@dataclass(eq=False)
class CompositeKey(Column):
    """Several columns as one of text. It is blank where any of its ``parts`` is."""

    parts: tuple[Column, ...] = ()

    @property
    def spelling(self) -> str:
        return shlex.quote(self.name)


def key_of(columns: Sequence[Column]) -> Column:
    """The key that these columns of one table make together."""
    if len(columns) == 1:
        return columns[0]
    parts = [with_nulls(column.text, is_blank(column.text)) for column in columns]
    escaped = [pc.replace_substring_regex(part, *_ESCAPE) for part in parts]
    values = pc.binary_join_element_wise(*escaped, pa.scalar(JOINER, TEXT)).fill_null("")
    name = JOINER.join(column.name for column in columns)
    return CompositeKey(columns[0].table, name, values, parts=tuple(columns))


def joined_id(parts: Sequence[str]) -> str:
    """One value of a composite key, as ``key_of`` writes it."""
    return JOINER.join(re.sub(*_ESCAPE, part) for part in parts)


def parts_of(*keys: Column | None) -> list[Column]:
    """The columns that these keys are made of."""
    return [part for key in keys if key for part in (key.parts if isinstance(key, CompositeKey) else [key])]


def is_stored(key: Column) -> bool:
    """Whether it is made of its table's columns, and is not a frame's index or the row number."""
    return parts_of(key)[0] in key.table.columns


def find_key(table: Table, spec: str) -> Column | None:
    """The column that ``spec`` names, or the composite key of several that it joins by "|"."""
    if (column := table.find(spec)) or JOINER not in spec:
        return column
    columns = [column for name in spec.split(JOINER) if (column := table.find(name))]
    return key_of(columns) if len(columns) > spec.count(JOINER) else None


def require_key(table: Table, spec: str, flag: str) -> Column:
    return find_key(table, spec) or key_of([table.require(name, flag) for name in spec.split(JOINER)])


def is_distinct(column: Column) -> bool:
    return len(pc.unique(column.text)) == len(column.text)


def reads_as_null(cells: pa.Array, beside_a_table: bool) -> np.ndarray:
    """Which distinct cells of a foreign key are words for null.

    Where no table of nodes shows which ids exist, "NA" may be Namibia, unless all other ids are numbers.
    """
    worded = is_missing(cells)
    if beside_a_table or matches(cells.filter(~worded), r"-?\d+").all():
        return worded | matches(cells, rf"(?s)(?:.*\|)?(?:{_EXPORTED_NULLS})(?:\|.*)?")
    return matches(cells, _EXPORTED_NULLS)


def name_words(name: str) -> list[str]:
    """Such as "home", "store" and "id", from home_store_id or HomeStoreID."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def names_a_key(name: str) -> bool:
    """Such as order_id or OrderNo."""
    return bool({*name_words(name)[-1:]} & {*_KEY_WORDS})


def _singulars(word: str) -> set[str]:
    irregular = word.replace("people", "person")
    return {irregular, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word)} - {""}


def names_kind(name: str, kind: str) -> bool:
    """Whether a column so named would refer to the kind: customer_no or CustomerKey to "customers"."""
    words, wanted = name_words(name), _singulars(name_key(kind))
    for tail in ("".join(words[at:]) for at in range(len(words))):
        stems = {tail.removesuffix(word) for word in _KEY_WORDS} | {tail.removeprefix("id")}
        if any(_singulars(stem) & wanted for stem in stems):
            return True
        short = (stem for stem in stems - {tail} if len(stem) >= _SHORTEST_ABBREVIATION)
        if any(name_key(kind).startswith(stem) for stem in short):
            return True
    return False


def same_noun(one: str, other: str) -> bool:
    """Apart from case, punctuation and the plural."""
    return bool(_singulars(name_key(one)) & _singulars(name_key(other)))
