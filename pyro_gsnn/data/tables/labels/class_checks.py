"""Signs that classes are not what the user meant: misspelt, unknown, measured or several to a cell."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import MISSING_WORDS, is_among, listed, name_key, shown
from pyro_gsnn.data.tables.table import Column

_NUMBER = re.compile(r"[-+]?[$€£]?\d[\d.,]*(?:[eE][-+]?\d+)?%?")
_MANY_CLASSES = 100  # this many different whole numbers are likely a measurement
_SEVERAL_CLASSES = 10  # with fractions among them, this many are enough
_MOST_WARNINGS = 5  # more would bury the other warnings


def other_task(classes: Sequence[str], sure: bool = False) -> str:
    """Advice, if the classes look like another task's labels. ``sure``: they are too many to be classes."""
    numbers = [name for name in classes if _NUMBER.fullmatch(name)]
    if len(numbers) > 0.9 * len(classes):
        codes = all(name.isdecimal() and len(name) < 10 for name in numbers)
        counting = codes and max(map(int, numbers)) <= len(classes)
        fractions = any(re.search(r"[.,]\d*[1-9]", name) for name in numbers)
        if sure or (len(classes) >= (_SEVERAL_CLASSES if fractions else _MANY_CLASSES) and not counting):
            return "If they are quantities, give --task number."
    for mark in "|;,":
        cells = [[part.strip(" []()'\"") for part in name.split(mark)] for name in classes]
        counts = Counter(part for cell in cells for part in set(cell))
        # Parts that recur in other company are classes; "Washington, DC" is one.
        joined = [at for at, cell in enumerate(cells) if len(cell) > 1 and all(counts[p] > 1 for p in cell)]
        if joined or (mark == "|" and any(len(cell) > 1 for cell in cells)):
            example = classes[joined[0]] if joined else next(name for name in classes if mark in name)
            return f"If {shown(example)} is several labels, give --task multi-label."
    return ""


def task_warnings(what: str, classes: Sequence[str], labelled: int) -> Iterator[str]:
    """Not refused, because one label for each of many classes is a fair input too."""
    crowded = len(classes) >= _SEVERAL_CLASSES and len(classes) > labelled / 2
    if (advice := other_task(classes, sure=crowded)) or crowded:
        yield (
            f"{what} has {len(classes):,} classes in {labelled:,} labels ({listed(list(classes[:3]))}, ...). "
            + (advice or "If these are ids, give another --label-column.")
        )


def separator_warnings(classes: Sequence[str]) -> Iterator[str]:
    """On ``classes`` of a multi-label task that are other classes, joined in a second way."""
    names = set(classes)
    for name in classes:
        parts = {part.strip(" []'\"") for part in re.split("[,;]", name)}
        if len(parts) > 1 and parts <= names:
            yield f"The label {shown(name)} is read as one class. If it is several, join them by |."
            return


def variant_warnings(names: Sequence[str], what: str, become: str) -> Iterator[str]:
    """On ``names`` that are probably one thing, typed in several ways."""
    groups: dict[str, list[str]] = {}
    for name in names:
        number = re.fullmatch(r"([-+]?)0*(\d+(?:\.\d*[1-9])?)(?:\.?0*)", name) if "." in name else None
        key = "".join(number.groups()) if number else name if re.match(r"[-+]?\d", name) else name_key(name)
        groups.setdefault("".join(key.casefold().split()), []).append(name)
    for alike in [group for group in groups.values() if len(group) > 1][:_MOST_WARNINGS]:
        yield (
            f"The {what} {listed(alike)} differ only by case, spaces or punctuation, and are separate "
            f"{become}. Write them alike if they are one."
        )


def spelling_warnings(classes: Sequence[str]) -> Iterator[str]:
    yield from variant_warnings(classes, "labels", "classes")
    for name in classes:
        marks_unknown = name == "-100" or (name == "-1" and len(classes) > 2)  # PyTorch's and scikit-learn's
        if marks_unknown or name.lower() in MISSING_WORDS or name.lower() in words.UNLABELLED:
            yield f"The label '{name}' is read as a class. If it means unknown, give --blank-labels='{name}'."


def truncation_warnings(column: Column, classes: Sequence[str]) -> Iterator[str]:
    table = column.table
    if not (table.unterminated and column is table.columns[-1] and len(table)):
        return
    last = column.cell(len(table) - 1)
    longer = [name for name in classes if name != last and name.startswith(last)]
    if last and longer and is_among(column.text, [last]).sum() == 1:
        yield (
            f"{table.source} may be truncated: it ends in the label {shown(last)}, which no other row "
            f"has and which is the start of {shown(longer[0])}."
        )
