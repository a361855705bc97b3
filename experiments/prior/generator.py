"""Small labelled graphs of many kinds, each from its seed. The learned prior has seen no others."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from scipy.special import softmax

from pyro_gsnn.graph import Graph, Kind, Relation, draw_split

Random = np.random.Generator
_CLASSES = (2, 2, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 12)
_MOST_LABELS = 160  # with more, a prior has little to say
_CLARITIES = (1, 1.5, 1.5, 1.5)  # at 1, most graphs are near chance, and say little about the members
_DIMENSIONS = 6  # of the space in which near nodes are linked


def _between(rng: Random, low: float, high: float) -> float:
    """Evenly on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@dataclass(frozen=True)
class Nodes:
    """What is hidden behind a graph.

    Attributes:
        shares: (classes,) of the nodes.
        labels, groups: (nodes,); each class is made of one or more groups.
        traits: (nodes, dimensions) clustered positions that have nothing to do with the labels.
        activity: (nodes,) the logarithm of a factor on the degree.
        clarity: a factor on all that tells the classes apart.
    """

    shares: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    traits: np.ndarray
    activity: np.ndarray
    clarity: float

    @classmethod
    def draw(cls, rng: Random, clarity: float) -> "Nodes":
        size, classes = round(_between(rng, 250, 700)), rng.choice(_CLASSES)
        shares = softmax(rng.normal(size=classes) * rng.choice([0, 0.4, 0.8, 1.3]))
        shares = 0.88 * shares + 0.12 / classes
        labels = _cut(rng.random(size), shares)
        groups = labels + classes * rng.integers(rng.choice([1, 1, 2, 4]), size=size)
        clusters = rng.integers(round(_between(rng, 2, 30)), size=size)
        traits = _scattered(rng, clusters, rng.uniform(0, 2))
        by_class = rng.normal(size=classes)[labels] * rng.choice([0, 0.15, 0.5]) * clarity**2
        activity = rng.normal(size=size) * rng.uniform(0.2, 1.3) + by_class
        return cls(shares, labels, groups, traits, activity, clarity)

    def __len__(self) -> int:
        return len(self.labels)


def _cut(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Classes with these shares, in the order of the scores."""
    return np.searchsorted(np.quantile(scores, shares.cumsum()[:-1]), scores)


def _scattered(rng: Random, groups: np.ndarray, separation: float) -> np.ndarray:
    """Positions of unit spread, around a centre for each group."""
    centres = rng.normal(size=(groups.max() + 1, _DIMENSIONS)) * separation
    return (centres[groups] + rng.normal(size=(len(groups), _DIMENSIONS))) / np.hypot(1, separation)


def _nearness(rng: Random, positions: np.ndarray) -> np.ndarray:
    return -cdist(positions, positions, "sqeuclidean") * _between(rng, 0.3, 4)


def _links(rng: Random, affinity: np.ndarray, counts: np.ndarray) -> sp.csr_array:
    """Each row draws its count of columns, with chances in proportion to exp(affinity)."""
    cumulative = softmax(affinity, axis=1).cumsum(axis=1) + np.arange(len(affinity))[:, None]
    rows = np.repeat(np.arange(len(affinity)), counts)
    columns = np.searchsorted(cumulative.ravel(), rows + rng.random(len(rows))) % affinity.shape[1]
    return sp.csr_array((np.ones(len(rows)), (rows, columns)), shape=affinity.shape)


def _edges(rng: Random, affinity: np.ndarray, activity: np.ndarray, most: float = 30) -> sp.csr_array:
    """Sparse or dense, directed or not, and sometimes weighted."""
    affinity = affinity + activity
    np.fill_diagonal(affinity, -np.inf)
    sending = activity if rng.random() < 0.7 else rng.permutation(activity) / 2
    expected = softmax(sending) * len(activity) * _between(rng, 1, most)
    edges = _links(rng, affinity, np.maximum(rng.poisson(expected), rng.random() < 0.7))
    edges = edges if rng.random() < 0.3 else edges + edges.T
    return edges if rng.random() < 0.15 else edges.sign()


def _words(rng: Random, nodes: Nodes, signal: float) -> sp.csr_array:
    """Common and rare words, of which some go with a class, a group or a trait."""
    width = round(_between(rng, 100, 900))

    def topics(count: int) -> np.ndarray:
        return rng.normal(size=(count, width)) * (rng.random((count, width)) < 0.3)

    of_class = topics(len(nodes.shares))[nodes.labels] + topics(nodes.groups.max() + 1)[nodes.groups] / 2
    typical = rng.gamma(3, 1 / 3, size=(len(nodes), 1))
    of_traits = nodes.traits @ topics(_DIMENSIONS) * rng.uniform(0, 0.7)
    affinity = signal * typical * of_class + of_traits - rng.uniform(0.5, 1) * np.log(np.arange(width) + 5)
    lengths = _between(rng, 8, 80) * rng.lognormal(sigma=rng.uniform(0.1, 0.8), size=len(nodes))
    return _links(rng, affinity, 1 + rng.poisson(lengths)).sign()


def _columns(rng: Random, nodes: Nodes, signal: float) -> np.ndarray:
    """A table: numbers, skewed amounts and flags, of which a few tell the class."""
    width = round(_between(rng, 3, 40))
    informative = rng.exponential(size=width) * (rng.random(width) < max(0.3, 2 / width))
    values = signal * (rng.normal(size=(nodes.groups.max() + 1, width)) * informative)[nodes.groups]
    values += nodes.traits @ rng.normal(size=(_DIMENSIONS, width)) * rng.uniform(0, 0.4)
    values += rng.normal(size=values.shape)
    form = rng.choice(3, size=width, p=rng.dirichlet(np.ones(3)))
    flags = values > rng.uniform(0, 1.5, size=width)
    return np.choose(form, [values, np.exp(values.clip(-6, 6) / 2), flags])


def _embedding(rng: Random, nodes: Nodes, signal: float) -> np.ndarray:
    """Dense columns that mix a few factors."""
    factors = np.hstack([_scattered(rng, nodes.groups, signal), nodes.traits * rng.uniform(0.3, 2)])
    mixed = factors @ rng.normal(size=(factors.shape[1], round(_between(rng, 16, 96))))
    return mixed + rng.normal(size=mixed.shape) * _between(rng, 0.3, 4)


def _features(rng: Random, nodes: Nodes, absent: float, useless: float) -> np.ndarray | sp.csr_array | None:
    """``absent`` and ``useless`` are chances."""
    if rng.random() < absent:
        return None
    signal = 0 if rng.random() < useless else _between(rng, 0.35, 1.4) * nodes.clarity
    return (_words, _columns, _embedding)[rng.choice(3, p=[0.55, 0.3, 0.15])](rng, nodes, signal)


def communities(rng: Random, nodes: Nodes) -> Graph:
    """Linked nodes tend to share a class, and other traits too."""
    if rng.random() < 0.5:
        affinity = _nearness(rng, _scattered(rng, nodes.groups, _between(rng, 0.7, 2.5)))
    else:
        alike = np.equal.outer(nodes.labels, nodes.labels) + 1.0 * np.equal.outer(nodes.groups, nodes.groups)
        affinity = alike * _between(rng, 0.5, 2.5) * nodes.clarity
    affinity += _nearness(rng, nodes.traits) * rng.choice([0, 0.2, 0.6])
    edges = _edges(rng, affinity, nodes.activity, most=rng.choice([4, 25]))
    return Graph(edges, _features(rng, nodes, absent=0.2, useless=0.1), nodes.labels)


def heterophily(rng: Random, nodes: Nodes) -> Graph:
    """Each class, or each node, has classes that it likes to link to."""
    classes = len(nodes.shares)
    tastes = rng.normal(size=(classes, classes))[nodes.labels] * _between(rng, 0.3, 1.5) * nodes.clarity
    if rng.random() < 0.4:
        tastes = tastes / 3 + rng.normal(size=tastes.shape) * _between(rng, 0.5, 1.5)
    affinity = tastes[:, nodes.labels]
    affinity = affinity + affinity.T * (rng.random() < 0.6)
    affinity += _nearness(rng, nodes.traits) * rng.choice([0, 0.3, 1])
    edges = _edges(rng, affinity, nodes.activity)
    return Graph(edges, _features(rng, nodes, absent=0.2, useless=0.2), nodes.labels)


def roles(rng: Random, nodes: Nodes) -> Graph:
    """The class is a band of activity, which may vary by region."""
    activity = rng.normal(size=len(nodes)) + nodes.traits[:, 0] * rng.uniform(0, 0.8)
    labels = _cut(activity + rng.normal(size=len(nodes)) * _between(rng, 0.1, 1), nodes.shares)
    affinity = _nearness(rng, nodes.traits) * rng.choice([0, 0.3, 1])
    affinity -= np.abs(np.subtract.outer(activity, activity)) * 2 * (nodes.clarity - 1)  # hubs link to hubs
    edges = _edges(rng, affinity, activity * rng.uniform(0.6, 1.6))
    relabelled = replace(nodes, labels=labels, groups=labels, activity=activity)
    return Graph(edges, _features(rng, relabelled, absent=0.6, useless=0.5), labels)


def thresholds(rng: Random, nodes: Nodes) -> Graph:
    """The class is a band of a rule on a node's columns and on its neighbours'."""
    places = nodes.traits[:, : rng.choice([2, _DIMENSIONS])]
    affinity = _nearness(rng, places) * rng.choice([0, 1, 20])
    graph = Graph(_edges(rng, affinity, nodes.activity * rng.choice([0, 1]), most=8))
    columns = _columns(rng, nodes, signal=0)[:, : rng.integers(3, 16)]
    around = graph.adjacency @ columns / np.maximum(graph.adjacency.sum(axis=1), 1)[:, None]
    terms = []
    for _ in range(rng.integers(1, 4)):
        term = (around if rng.random() < 0.7 else columns)[:, rng.integers(columns.shape[1])]
        term = term > np.quantile(term, rng.uniform(0.3, 0.8)) if rng.random() < 0.5 else term
        terms.append((term - term.mean()) / (term.std() + 1e-9))
    scores = (np.sum, np.sum, np.min)[rng.integers(3)](terms, axis=0)
    scores += rng.normal(size=len(nodes)) * _between(rng, 0.1, 1) / nodes.clarity
    return Graph(graph.relations[0].edges, columns, _cut(scores, nodes.shares))


def useless_edges(rng: Random, nodes: Nodes) -> Graph:
    """Only the features tell the class."""
    affinity = _nearness(rng, nodes.traits) * rng.choice([0, 1, 3])
    edges = _edges(rng, affinity, nodes.activity)
    return Graph(edges, _features(rng, nodes, absent=0, useless=0.05), nodes.labels)


def linked_tables(rng: Random, nodes: Nodes) -> Graph:
    """Nodes meet at nodes of other kinds, of which the first goes with the class."""
    kinds, relations = [], []
    for at in range(rng.integers(1, 4)):
        size = round(len(nodes) * _between(rng, 0.03, 1.5))
        informative = at == 0 or rng.random() < 0.5
        places = _scattered(rng, nodes.groups, _between(rng, 0.7, 2.5)) if informative else nodes.traits
        homes = places[rng.integers(len(nodes), size=size)]
        affinity = rng.normal(size=size) - cdist(places, homes, "sqeuclidean") * _between(rng, 0.5, 4)
        edges = _links(rng, affinity, 1 + rng.poisson(rng.choice([0, 1, 3]), size=len(nodes))).sign()
        kinds.append(Kind(f"kind {at}", size, homes + rng.normal(size=homes.shape) if at == 1 else None))
        relations.append(Relation(f"link {at}", edges, "node", f"kind {at}"))
    features = _features(rng, nodes, absent=0.4, useless=0.15)
    return Graph(None, features, nodes.labels, relations=relations, num_nodes=len(nodes), other_kinds=kinds)


FAMILIES: tuple[Callable[[Random, Nodes], Graph], ...] = (
    *[communities] * 4,
    *[heterophily] * 2,
    roles,
    thresholds,
    useless_edges,
    linked_tables,
)
"""Seeds take these in turn. Most graphs that people label have communities."""


def generated(seed: int) -> Graph:
    """A graph named after its family, with some wrong labels, and 2 to 50 training labels a class."""
    rng, family = np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)]
    nodes = Nodes.draw(rng, rng.choice(_CLARITIES))
    graph = family(rng, nodes)
    wrong = rng.random(len(nodes)) < rng.choice([0, 0.05, 0.15, 0.3]) / nodes.clarity
    labels = graph.labels.copy()
    labels[wrong] = rng.permutation(labels[wrong])
    a_class = min(round(_between(rng, 2, 50)), min(_MOST_LABELS, len(nodes) // 3) // len(nodes.shares))
    if a_class < 4 or rng.random() < 0.6:
        split = draw_split(labels, labels_per_class=min(a_class, np.bincount(labels).min() // 2), seed=seed)
    else:
        split = draw_split(labels, label_rate=a_class * len(nodes.shares) / len(nodes), seed=seed)
    return graph.replace(labels=labels, split=split, name=family.__name__)
