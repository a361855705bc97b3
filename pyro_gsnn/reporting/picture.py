"""A cheap picture of the graph: the classes lie on a circle, and each node among its likely classes."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from pyro_gsnn.graph import Graph

_MOST_NODES, _MOST_EDGES = 2000, 1500


@dataclass(frozen=True, eq=False)
class Picture:
    """The drawn nodes' rows, their places in the unit square, and edges as pairs of positions in ``rows``."""

    rows: np.ndarray
    places: np.ndarray
    edges: np.ndarray


def _neighbourhood_coordinates(graph: Graph, rng: np.random.Generator) -> np.ndarray:
    """A random projection of the features, smoothed along the edges, so that linked nodes lie close."""
    coordinates = rng.standard_normal((graph.num_nodes, 2), np.float32)
    if graph.features is not None:
        projected = graph.features @ rng.standard_normal((graph.num_features, 2), np.float32)
        coordinates = 0.1 * coordinates + (projected - projected.mean(axis=0)) / (projected.std() or 1)
    degrees = graph.adjacency.sum(axis=1)[:, None]
    for _ in range(3):
        coordinates = coordinates + graph.adjacency @ coordinates / np.where(degrees > 0, degrees, 1)
    return coordinates


def draw(graph: Graph, probabilities: np.ndarray) -> Picture:
    """Lay out all nodes of a small graph, or a sample of a large one."""
    rng = np.random.default_rng(0)
    rows = np.sort(rng.choice(graph.num_nodes, min(graph.num_nodes, _MOST_NODES), replace=False))
    beliefs, num_classes = probabilities[rows], probabilities.shape[1]
    angles = np.pi + 2 * np.pi * np.arange(num_classes) / num_classes
    # Squaring keeps the classes apart when a model is mildly unsure about every node.
    pulls = beliefs**2 / (beliefs**2).sum(axis=1, keepdims=True)
    places = pulls @ np.column_stack([np.cos(angles), np.sin(angles)])
    coordinates, predicted = _neighbourhood_coordinates(graph, rng)[rows], beliefs.argmax(axis=1)
    for position in np.unique(predicted):
        members = predicted == position
        ranks = coordinates[members].argsort(axis=0).argsort(axis=0)
        places[members] += ndtri((ranks + 0.5) / members.sum()) * 0.8 / (num_classes + 1)
    places -= (places.max(axis=0) + places.min(axis=0)) / 2
    places = 0.5 + places / (2 * abs(places).max(axis=0) + 1e-9)
    links = sp.triu(graph.adjacency[rows][:, rows], format="coo")
    return Picture(rows, places, rng.permutation(np.column_stack([links.row, links.col]))[:_MOST_EDGES])
