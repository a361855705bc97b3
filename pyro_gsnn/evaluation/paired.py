"""Means, spreads and paired differences over repeated runs, and how they are written."""

import math
import statistics
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

Pair = TypeVar("Pair", bound=Hashable)
_SHOWN_IN_PERCENT = ("accuracy", "_f1", "coverage", "test_score")
_TITLES = {
    "test_accuracy": "Accuracy",
    "test_macro_f1": "Macro-F1",
    "test_score": "AUROC for two classes, else accuracy",
    "test_nll": "NLL",
    "test_ece": "ECE",
    "test_auroc": "AUROC",
    "kl_z": "KL of z",
}


@dataclass(frozen=True)
class Estimate:
    """The mean of ``count`` values and their sample standard deviation, which is NaN for one value."""

    mean: float
    spread: float
    count: int

    @property
    def margin(self) -> float:
        """Half the width of the mean's 95% Student t interval."""
        from scipy.special import stdtrit

        return float(stdtrit(self.count - 1, 0.975)) * self.spread / math.sqrt(self.count)


def estimate(values: Iterable[float]) -> Estimate | None:
    """Of the finite values; None if there are none."""
    finite = [value for value in values if math.isfinite(value)]
    if not finite:
        return None
    spread = statistics.stdev(finite) if len(finite) > 1 else math.nan
    return Estimate(statistics.fmean(finite), spread, len(finite))


def paired_difference(values: Mapping[Pair, float], reference: Mapping[Pair, float]) -> Estimate | None:
    """Of ``values`` minus ``reference``, over the keys that both have."""
    return estimate(value - reference[key] for key, value in values.items() if key in reference)


def in_percent(metric: str) -> bool:
    return any(word in metric for word in _SHOWN_IN_PERCENT)


def metric_title(metric: str) -> str:
    return _TITLES.get(metric, metric) + (" (%)" if in_percent(metric) else "")


def _number(value: float, metric: str, sign: str = "") -> str:
    return f"{100 * value:{sign}z.1f}" if in_percent(metric) else f"{value:{sign}z.3f}"


def show_mean(result: Estimate | None, metric: str) -> str:
    """``mean ± sd``."""
    if result is None:
        return ""
    return _number(result.mean, metric) + (f" ± {_number(result.spread, metric)}" if result.count > 1 else "")


def show_difference(result: Estimate | None, metric: str) -> str:
    """``mean [low, high]``."""
    if result is None:
        return ""
    mean, low, high = (_number(result.mean + by, metric, "+") for by in (0, -result.margin, result.margin))
    return f"{mean} [{low}, {high}]" if result.count > 1 else mean


def show_seconds(values: Iterable[float]) -> str:
    result = estimate(values)
    return "" if result is None else f"{result.mean:.{1 if result.mean < 10 else 0}f}"


def markdown_table(rows: Sequence[Sequence[str]], *, padded: bool = False) -> str:
    """The first row is the header. Padding lines the columns up for a terminal."""
    cells = [[" ".join(text.replace("|", "\\|").split()) for text in row] for row in rows]
    widths = [max(3, *map(len, column)) if padded else 0 for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * max(width, 3) for width in widths])
    return "\n".join(
        "| " + " | ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)) + " |"
        for row in cells
    )
