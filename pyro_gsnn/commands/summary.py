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
    """The answer, the verdict, the warnings, the model's internals, and where the files are."""
    from pyro_gsnn.reporting.answer import answer, predicted_name  # --help needs no numpy

    lines = ["", f"{predicted_name(outcome)} ({outcome.graph.name})", *answer(outcome)]
    if verdict := outcome.verdict:
        lines += ["", verdict.headline, f"Scores with 95% intervals, on {verdict.evidence.description}:"]
        lines += _aligned(verdict.table())
        if periods := verdict.period_table():
            lines += ["Period by period:", *_aligned(periods)]
    if remarks := [*outcome.sentences, *(f"Warning: {warning}" for warning in outcome.warnings)]:
        lines += ["", *remarks]
    lines += ["", "For researchers:", *(f"  {sentence}" for sentence in outcome.internals), ""]
    model = ", model/" if outcome.seen else ""
    lines.append(f"Wrote {outcome.predictions_name}, metrics.json{model} and report.html to {out}")
    say("\n".join(lines))
