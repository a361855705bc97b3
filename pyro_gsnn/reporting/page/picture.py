"""A cheap picture of the graph: the classes lie on a circle, and each node among its likely classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.matrices import row_blocks
from pyro_gsnn.reporting.names import class_colour, distinct_names, shortened
from pyro_gsnn.reporting.page.charts import Json, dots, figure, plain, rounded
from pyro_gsnn.reporting.page.confusion import largest

_MOST_NODES, _MOST_EDGES = 2000, 1000  # more would hide each other
_MOST_CLASSES = 40  # names that fit around a narrow window's circle
_NAME_WIDTH = 16  # characters that fit around the circle
_FONT, _NARROW_FONT = 12, 8  # of the classes' names, in pixels
_LETTER = 0.57  # its width, as a share of the font's size


@dataclass(frozen=True, eq=False)
class Picture:
    """The drawn classes, nodes and edges. Class k of ``classes`` lies at ``angles[k]`` on the unit circle.

    Attributes:
        rows, places: the nodes, and where they lie.
        edges: pairs of positions in ``rows``.
    """

    classes: np.ndarray
    angles: np.ndarray
    rows: np.ndarray
    places: np.ndarray
    edges: np.ndarray


def _neighbourhood_coordinates(graph: Graph, rng: np.random.Generator) -> np.ndarray:
    """A random projection of the features, smoothed along the edges, so that linked nodes lie close."""
    coordinates = rng.standard_normal((graph.num_nodes, 2), np.float32)
    if graph.features is not None:
        axes = rng.standard_normal((graph.num_features, 2), np.float32)
        projected = np.concatenate([rows @ axes for rows in row_blocks(graph.features)])
        coordinates = 0.1 * coordinates + (projected - projected.mean(axis=0)) / (projected.std() or 1)
    degrees = graph.adjacency.sum(axis=1)[:, None]
    for _ in range(3):
        coordinates = coordinates + graph.adjacency @ coordinates / np.where(degrees > 0, degrees, 1)
    return coordinates


def _alike_together(beliefs: np.ndarray) -> list[int]:
    """An order of the classes in which each is followed by the one left that it shares most nodes with."""
    shared, order = (beliefs.T @ beliefs) / np.sqrt(np.outer(*[beliefs.sum(axis=0)] * 2)), [0]
    while len(order) < len(shared):
        shared[:, order[-1]] = -1
        order.append(int(shared[order[-1]].argmax()))
    return order


def lay_out(graph: Graph, probabilities: np.ndarray) -> Picture:
    """All nodes of a small graph, or a sample of a large one, in the classes that are predicted most."""
    rng, predicted = np.random.default_rng(0), probabilities.argmax(axis=1)
    sizes = np.bincount(predicted)
    classes = largest(sizes, min(_MOST_CLASSES, int(np.count_nonzero(sizes))))
    rows = np.flatnonzero(np.isin(predicted, classes))
    rows = np.sort(rng.choice(rows, min(len(rows), _MOST_NODES), replace=False))
    classes = classes[_alike_together(probabilities[rows][:, classes] + 1e-9)]
    angles = np.pi - 2 * np.pi * np.arange(len(classes)) / len(classes)
    # Squaring keeps the classes apart when a model is mildly unsure about every node.
    pulls = probabilities[rows][:, classes] ** 2
    places = pulls @ np.column_stack([np.cos(angles), np.sin(angles)]) / pulls.sum(axis=1, keepdims=True)
    coordinates = _neighbourhood_coordinates(graph, rng)[rows]
    for position in classes:
        members = predicted[rows] == position
        ranks = coordinates[members].argsort(axis=0).argsort(axis=0)
        places[members] += ndtri((ranks + 0.5) / members.sum()) * 0.8 / (len(classes) + 2)
    places /= max(np.hypot(*places.T).max(), 1)
    links = sp.triu(graph.adjacency[rows][:, rows], format="coo")
    edges = rng.permutation(np.column_stack([links.row, links.col]))[:_MOST_EDGES]
    return Picture(classes, angles, rows, places, edges)


def _name_at(name: str, position: int, angle: float, font: int) -> Json:
    """Along the radius, outside the circle, and never upside down."""
    x, y = float(np.cos(angle)), float(np.sin(angle))
    # Plotly anchors the box around the turned text, so it is centred instead, half its length further out.
    reach = 8 + _LETTER * font * len(name) / 2
    return {
        "text": plain(name),
        "font": {"color": class_colour(position), "size": font},
        "textangle": round(90 - (np.degrees(angle) + 90) % 180),
        "showarrow": False,
    } | {"x": x, "y": y, "xshift": reach * x, "yshift": reach * y, "xanchor": "center", "yanchor": "middle"}


def _names_around(picture: Picture, names: dict[int, str], font: int) -> Json:
    """The part of the layout that depends on the window's width."""
    places = zip(names.items(), picture.angles, strict=True)
    return {
        "annotations": [_name_at(name, position, angle, font) for (position, name), angle in places],
        "margin": dict.fromkeys("lrtb", round(12 + _LETTER * font * max(map(len, names.values())))),
    }


def draw(picture: Picture, ids: Sequence[str], probabilities: np.ndarray, names: Sequence[str]) -> Json:
    """``ids`` and ``probabilities`` are those of the picture's rows."""
    predicted, confidence = probabilities.argmax(axis=1).tolist(), probabilities.max(axis=1)
    gaps = np.full((len(picture.edges), 1, 2), np.nan)
    x, y = np.concatenate([picture.places[picture.edges], gaps], axis=1).reshape(-1, 2).T
    faint = {"color": "rgba(86, 96, 112, 0.15)", "width": 0.5}
    edges = {"x": rounded(x, 3), "y": rounded(y, 3), "mode": "lines", "line": faint, "hoverinfo": "skip"}
    short = dict(
        zip(
            picture.classes.tolist(),
            distinct_names([names[k] for k in picture.classes], _NAME_WIDTH),
            strict=True,
        )
    )
    texts = [
        f"{shortened(node, 60)}: {short[k]}, {sure:.0%}"
        for node, k, sure in zip(ids, predicted, confidence, strict=True)
    ]
    nodes = dots(
        picture.places[:, 0],
        picture.places[:, 1],
        texts,
        color=list(map(class_colour, predicted)),
        opacity=rounded(0.25 + 0.75 * confidence**2, 2),
        size=6 if len(ids) > 400 else 10,
    )
    hidden = {"visible": False, "range": [-1.03, 1.03], "constrain": "domain"}
    nodes["customdata"] = picture.rows.tolist()
    chart = figure(
        [edges, nodes], hidden, hidden | {"scaleanchor": "x"}, **_names_around(picture, short, _FONT)
    )
    return chart | {"narrow": _names_around(picture, short, _NARROW_FONT)}
