"""The short summary that ends a command."""

from typing import TYPE_CHECKING

from pyro_gsnn.commands.guard import say
from pyro_gsnn.core.files import PathLike

if TYPE_CHECKING:
    from pyro_gsnn.reporting.outcome import Outcome


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def print_summary(outcome: "Outcome", out: PathLike) -> None:
    """The verdict, a line on the predictions, the warnings, and where the files are."""
    lines = ["", *outcome.sentences]
    if verdict := outcome.verdict:
        lines += ["", verdict.headline, f"Scores with 95% intervals, on {verdict.evidence.description}:"]
        lines += _aligned(verdict.table())
        if periods := verdict.period_table():
            lines += ["Period by period:", *_aligned(periods)]
    lines += ["", outcome.overview]
    lines += [f"Warning: {warning}" for warning in outcome.warnings]
    model = ", model/" if outcome.seen else ""
    lines.append(f"Wrote {outcome.predictions_name}, metrics.json{model} and report.html to {out}")
    say("\n".join(lines))
