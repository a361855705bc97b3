"""The figures that grids declare: panels with a line for each model across some data entries."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from experiments.grid import matching, refuse_unknown
from experiments.tables import NOT_RUN, Scores
from pyro_gsnn.core.files import atomic_file
from pyro_gsnn.errors import InputError
from pyro_gsnn.evaluation.paired import Estimate, in_percent, metric_title

_MARKERS = "osD^vP<X>*"
Lines = dict[str, list[Estimate | None]]


def _lines(scores: Scores, figure: dict[str, Any], data: list[str], models: list[str]) -> Lines:
    """A line for each model across the data, or those that ``lines`` makes of one cell's metrics."""
    if "lines" not in figure:
        return {model: [scores.mean(on, model, figure["metric"]) for on in data] for model in models}
    if len(data) > 1 or len(models) > 1:
        raise InputError(
            f"The figure {figure['name']!r} has lines, so give it one model, and one entry a panel."
        )
    return {
        label: [scores.mean(data[0], models[0], name) for name in metrics]
        for label, metrics in figure["lines"].items()
    }


def _draw_panel(axes: Any, lines: Lines, metric: str) -> None:
    for number, (label, found) in enumerate(lines.items()):
        if any(found):
            points = np.array([(each.mean, each.spread) if each else (math.nan, math.nan) for each in found])
            means, spreads = points.T * (100 if in_percent(metric) else 1)
            style = {"color": f"C{number}", "marker": _MARKERS[number % len(_MARKERS)], "markersize": 4}
            axes.errorbar(
                range(len(found)), means, spreads, label=label, linewidth=1.3, elinewidth=0.6, **style
            )
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def render_figure(scores: Scores, figure: dict[str, Any], page: Path) -> str:
    """Write ``figures/<name>.svg`` beside the page, and return the Markdown that shows it."""
    grid, metric = scores.grid, figure["metric"]
    keys = "name", "metric", "axis", "panels", "models", "lines", "ticks"
    refuse_unknown(figure, keys, f"The figure {figure['name']!r}")
    models = matching(grid.model_labels, figure.get("models", ["*"]))
    panels = {title: matching(grid.data_labels, patterns) for title, patterns in figure["panels"].items()}
    panels = {
        title: data
        for title, data in panels.items()
        if any(map(any, _lines(scores, figure, data, models).values()))
    }
    if not panels:
        return NOT_RUN
    canvas = Figure(figsize=(3.2 * len(panels) + 1.8, 3.6), layout="constrained")
    legend: dict[str, Any] = {}
    for axes, (title, data) in zip(
        canvas.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        _draw_panel(axes, _lines(scores, figure, data, models), metric)
        ticks = figure.get("ticks") or [on.removeprefix(title).strip() for on in data]
        axes.set_xticks(range(len(ticks)), ticks)
        axes.set(title=title, xlabel=figure.get("axis", ""))
        legend |= {label: line for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    canvas.axes[0].set_ylabel(f"{metric_title(metric)}, mean ± sd")
    canvas.legend(list(legend.values()), list(legend), loc="outside right upper", frameon=False)
    link = f"figures/{figure['name']}.svg"
    # Without a salt and with a date, the same figures would give a different file each time.
    with (
        rc_context({"svg.hashsalt": "results", "svg.fonttype": "none"}),
        atomic_file(page.parent / link) as draft,
    ):
        canvas.savefig(draft, metadata={"Date": None})
    return f"![{metric_title(metric)} on {', '.join(panels)}]({link})"
