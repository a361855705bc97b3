"""How classes appear on the page: short names that stay distinct, and colours."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile

NAME_WIDTH, TIGHT_NAME_WIDTH = 48, 22  # characters that fit a table's cell, and a chart's axis
_PALETTE = "#2f6fba #ec8324 #3d9a50 #d43f4a #8d62c1 #1aa6b0 #d967b0 #8c5f48 #b3a712 #667080"


def class_colour(position: int) -> str:
    """Ten chosen colours, then hues a golden angle apart. A colour never stands without its name."""
    chosen = _PALETTE.split()
    return chosen[position] if position < len(chosen) else f"hsl({position * 137.5 % 360:.0f}, 55%, 45%)"


def shortened(text: str, width: int) -> str:
    """At most ``width`` characters. The middle goes, since names tend to differ at their ends."""
    tail = (width - 1) // 2
    return text if len(text) <= width else f"{text[: width - 1 - tail]}…{text[-tail:]}"


def _shared(names: Sequence[str]) -> int:
    """How many characters all of them start with."""
    return sum(1 for _ in takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False)))


def _by_their_differences(names: list[str], width: int) -> list[str]:
    """Each name's start, then the part between what they all begin and end with, and as much more as fits."""
    head, start, end = width // 4, _shared(names), _shared([name[::-1] for name in names])
    room = width - head - 2
    context = max((room - (max(map(len, names)) - start - end)) // 2, 1)
    start, end = max(start - context, head), max(end - context, 0)
    middles = (shortened(name[start : len(name) - end], room) for name in names)
    return [f"{name[:head]}…{middle}{'…' * bool(end)}" for name, middle in zip(names, middles, strict=True)]


def distinct_names(names: Sequence[str], width: int) -> list[str]:
    """Names of about ``width`` characters at most, no two alike."""
    short, alike = [shortened(name, width) for name in names], defaultdict(list)
    for position, name in enumerate(names):
        if len(name) > width:
            alike[name[: width // 2]].append(position)
    for group in (group for group in alike.values() if len(group) > 1):
        apart = _by_their_differences([names[position] for position in group], width)
        for position, name in zip(group, apart, strict=True):
            short[position] = name
    while len(counts := Counter(short)) < len(short):
        short = [name if counts[name] == 1 else f"{name} ({at + 1})" for at, name in enumerate(short)]
    return short
