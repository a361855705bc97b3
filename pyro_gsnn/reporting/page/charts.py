"""Charts as Plotly's JSON figures. The page's script adds the layout that they all share."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Json = dict[str, Any]
BLUE, GREY = "#2f6fba", "#8a93a3"
_MOST_POINTS = 400  # of a line; a chart is about that many pixels wide


def plain(text: str) -> str:
    """Plotly reads some HTML tags in any text."""
    return html.escape(text, quote=False)


def rounded(values: ArrayLike, digits: int = 4) -> list[float | None]:
    """To significant digits, for a small file. JSON has no NaN, so that becomes None."""
    return [float(f"{x:.{digits}g}") if abs(x) < np.inf else None for x in np.asarray(values, float).tolist()]


def axis(title: str, **more: Any) -> Json:
    return {"title": {"text": title}, **more}


def share_axis(title: str) -> Json:
    return axis(title, range=[-0.03, 1.03], tickformat=".0%")


def line(x: ArrayLike, y: ArrayLike, colour: str = BLUE, **more: Any) -> Json:
    """A long line is thinned evenly."""
    x, y = np.asarray(x), np.asarray(y)
    shown = np.linspace(0, len(x) - 1, min(len(x), _MOST_POINTS)).astype(int)
    mode = "lines" if len(x) > 1 else "markers"
    return {
        "x": rounded(x[shown], 6),
        "y": rounded(y[shown], 6),
        "mode": mode,
        "line": {"color": colour},
    } | more


def dots(x: ArrayLike, y: ArrayLike, texts: Sequence[str], **marker: Any) -> Json:
    """``texts`` show on hover."""
    hover = {"hovertext": list(map(plain, texts)), "hoverinfo": "text"}
    return {"x": rounded(x), "y": rounded(y), "mode": "markers", "marker": {"color": BLUE} | marker} | hover


def guide(x: Sequence[float], y: Sequence[float], **more: Any) -> Json:
    """A dashed line to compare with."""
    style = {"color": GREY, "dash": "dash", "width": 1}
    return {"type": "line", "x0": x[0], "x1": x[1], "y0": y[0], "y1": y[1], "line": style} | more


def figure(traces: list[Json], x: Json, y: Json, **layout: Any) -> Json:
    return {"data": traces, "layout": {"xaxis": x, "yaxis": y} | layout}
