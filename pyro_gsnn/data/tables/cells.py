"""Operations on whole columns of text, and the one way in which names are compared."""

import re
import unicodedata
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
# In a column of numbers or dates these mean "missing". In ids, labels and categories they are plain text.
MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "none", "nil", "missing", "unknown"}
    | {"?", "-", "--", "–", "—", ".", "\\n", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}
)
_LONGEST_SHOWN = 60  # characters; keeps a message readable
_MOST_LISTED = 8  # names; keeps a message readable


def texts(values: Iterable[str]) -> pa.Array:
    return pa.array(list(values), TEXT)


def to_numpy(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def with_nulls(values: pa.Array, absent: np.ndarray) -> pa.Array:
    # Before pyarrow 24, pc.if_else with a null scalar garbles sliced text, such as a column below its header.
    return values.take(pa.array(np.arange(len(values)), mask=absent)) if absent.any() else values


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Whether the whole of each cell fits the pattern."""
    return to_numpy(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def is_blank(cells: pa.Array) -> np.ndarray:
    return to_numpy(pc.binary_length(cells)) == 0


def is_among(cells: pa.Array, values: Iterable[str]) -> np.ndarray:
    return to_numpy(pc.is_in(cells, value_set=texts(values)))


def is_missing(cells: pa.Array) -> np.ndarray:
    return is_among(pc.ascii_lower(cells), MISSING_WORDS)


def positions(cells: pa.Array, among: pa.Array) -> np.ndarray:
    """Where each cell is in ``among``, or -1."""
    return to_numpy(pc.index_in(cells, value_set=among).fill_null(-1)).astype(np.int64)


def coded(cells: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each cell's place among the distinct cells, and those in order of first appearance."""
    encoded = pc.dictionary_encode(cells)
    return to_numpy(encoded.indices), encoded.dictionary


def map_distinct(cells: pa.Array, change: Callable[[str], str]) -> pa.Array:
    codes, distinct = coded(cells)
    return texts(map(change, distinct.to_pylist())).take(codes)


def _is_ascii(cells: pa.Array) -> bool:
    return bool(to_numpy(pc.string_is_ascii(cells)).all())


def composed(cells: pa.Array) -> pa.Array:
    """One spelling for text that Unicode holds to be the same, such as an accent stored apart."""
    return cells if _is_ascii(cells) else map_distinct(cells, lambda cell: unicodedata.normalize("NFC", cell))


def plain(cells: pa.Array) -> pa.Array:
    """Full-width letters, no-break spaces and typographic marks as their plain forms."""
    if _is_ascii(cells):
        return cells
    marks = str.maketrans("−–—‘’“”", "---''\"\"")
    return map_distinct(cells, lambda cell: unicodedata.normalize("NFKC", cell).translate(marks))


def folded(cells: pa.Array) -> pa.Array:
    """Plain, lower-case text with single spaces: the form in which categories and words are compared."""
    return pc.replace_substring_regex(pc.utf8_lower(plain(cells)), r"\s+", " ")


def name_key(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\s_\-.:#~@]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def natural_order(text: str) -> tuple[list[tuple[int, str]], str]:
    """A sort key that puts 2 before 10 and doesn't depend on the locale."""
    parts = [part.lstrip("0") for part in re.split(r"([0-9]+)", text.casefold())]
    return [(len(part) if at % 2 else 0, part) for at, part in enumerate(parts)], text


def shown(cell: str) -> str:
    """A value as messages quote it."""
    return repr(cell if len(cell) <= _LONGEST_SHOWN else cell[:_LONGEST_SHOWN] + "...")


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(shown, names[:_MOST_LISTED])) + more
