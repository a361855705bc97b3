"""From an experiment on the graph, or on a part of a large one, to the reasons of any of its nodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.evaluation.prediction import NumberPrediction
from pyro_gsnn.explanation.estimates.columns import ColumnWeights
from pyro_gsnn.explanation.estimates.edges import Edges, MessageWeights, NodeStates
from pyro_gsnn.explanation.estimates.experiment import Experiment
from pyro_gsnn.explanation.explainer import Explainer
from pyro_gsnn.explanation.links import Links
from pyro_gsnn.explanation.question import Questions, outputs_of
from pyro_gsnn.explanation.ranking import ReasonTable, strongest
from pyro_gsnn.explanation.reasons import Reason
from pyro_gsnn.explanation.trials import Trial, copies_of
from pyro_gsnn.graph.normalise import unit_sum_rows
from pyro_gsnn.graph.row_sets import distinct

# The experiment's copies of each sort hold about so many nodes and edges in all, and number so many.
_NODES_PREDICTED, _EDGES_PREDICTED, _COPIES = 12_000, 600_000, (2, 30)
# A larger graph is stood for by a part with so many nodes, edges and cells that aren't zero.
# A part has at most half that many nodes, for speed: it leaves most nodes to the shared weights anyway.
_LARGEST_PART, _SMALLEST_PART, _MOST_EDGES, _MOST_CELLS = 12_000, 1000, 300_000, 1_000_000
_OWN_BASELINE_UP_TO = 2000  # nodes; beyond, an intact copy would be much of the experiment's cost
_ROWS_AT_ONCE, _EDGES_AT_ONCE = 2000, 200_000  # bound the memory
_NEARBY_COLUMNS = 256  # the most informative; a rare word hardly moves a mean over many nodes
_FIRST_STEP, _SECOND_STEP = 24, 6  # neighbours that stand for all in the means nearby
_LEAST = 0.05  # of the largest change among a node's columns


class _Candidates(NamedTuple):
    """Inputs of one sort: their nodes, the changes of score without them, and codes that ``name`` reads."""

    nodes: np.ndarray
    changes: np.ndarray
    codes: np.ndarray
    name: Callable[[int], Reason]


def _thinned(links: sp.csr_array, most: int) -> sp.csr_array:
    """The mean over about so many of each node's neighbours, at random."""
    degrees = np.diff(links.indptr)
    chances = (most / np.maximum(degrees, 1)).astype(np.float32)
    kept = np.random.default_rng(0).random(links.nnz, np.float32) < np.repeat(chances, degrees)
    starts = np.pad(kept, (1, 0)).cumsum(dtype=links.indptr.dtype)[links.indptr]
    return unit_sum_rows(sp.csr_array((links.data[kept], links.indices[kept], starts), links.shape))


@dataclass(frozen=True, eq=False)
class GraphEstimator:
    """Estimates for many nodes what the ``explainer`` measures for a few.

    Attributes:
        answers: the classifier's prediction for the whole graph.
    """

    explainer: Explainer
    answers: Any

    def _steps(self, rows: np.ndarray) -> tuple[sp.csr_array, sp.csr_array]:
        """(rows, nodes) the means over some nodes one step away, and over some two steps away."""
        edges = self.explainer.links.edges
        first = _thinned(edges[rows], _FIRST_STEP)
        between = distinct(first.indices)
        return first, first[:, between] @ _thinned(edges[between], _SECOND_STEP)

    def _part(self) -> np.ndarray:
        """All nodes, or a sample with their surroundings. They are counted through all kinds."""
        links, size = self.explainer.links, self.explainer.links.starts[-1]
        features = [kind.features for kind in links.graph.kinds if kind.features is not None]
        share = min(
            _MOST_CELLS / (sum(each.size for each in features) + 1), _MOST_EDGES / (links.edges.nnz + 1)
        )
        most = int(np.clip(share * size, _SMALLEST_PART, _LARGEST_PART))
        if size <= most:
            return np.arange(size)
        most = min(most, _LARGEST_PART // 2)
        seeds = np.random.default_rng(0).permutation(self.explainer.graph.num_nodes)[: most // 2]
        reached = sp.hstack(self._steps(seeds), format="csr")
        found = np.insert(reached.indices % size, reached.indptr[:-1], seeds)
        return links.completed(found[np.sort(np.unique(found, return_index=True)[1])][:most])

    def _states(self, links: Links, answers: Any, names: np.ndarray) -> NodeStates:
        graph, outputs = links.graph, outputs_of(answers, np.float32)
        train, targets = graph.known_split.train, np.zeros_like(outputs)
        if isinstance(answers, NumberPrediction):
            targets[train, 0] = answers.warp(graph.labels[train])
        elif graph.task == "class":
            targets[train, graph.labels[train]] = 1
        else:
            targets[train] = graph.labels[train]
        targets[train] -= targets[train].sum(axis=0) / max(len(train), 1)
        return NodeStates.of(links, outputs - outputs.mean(axis=0), targets, names)

    @cached_property
    def _whole_states(self) -> NodeStates:
        links = self.explainer.links
        return self._states(links, self.answers, np.arange(links.starts[-1]))

    @cached_property
    def _weights(self) -> tuple[ColumnWeights, MessageWeights]:
        explainer, nodes, answers = self.explainer, self._part(), None
        if len(nodes) < explainer.links.starts[-1]:
            explainer = replace(explainer, graph=copies_of(explainer.graph, [Trial(-1, nodes, [])])[0])
        elif len(nodes) > _OWN_BASELINE_UP_TO and not explainer.classifier.from_known_cases:
            answers = self.answers
        graph, links = explainer.graph, explainer.links
        affordable = min(_NODES_PREDICTED // len(nodes), _EDGES_PREDICTED // (links.edges.nnz + 1))
        count = int(np.clip(affordable, *_COPIES))
        experiment = Experiment.run(explainer.classifier, graph, self.explainer.columns, answers, count)
        questions = Questions.of(explainer.task, experiment.answers)
        edges, states = (
            Edges.of(links, np.arange(graph.num_nodes)),
            self._states(links, experiment.answers, nodes),
        )
        changes = np.einsum("cnw,nw->cn", experiment.without_links, questions.slopes)
        return (
            ColumnWeights.fit(experiment.removed, links.edges, experiment.without_cells),
            MessageWeights.fit(edges, states, questions, changes),
        )

    def _of_links(
        self, weights: MessageWeights, states: NodeStates, rows: np.ndarray, questions: Questions
    ) -> Iterator[_Candidates]:
        """The neighbours, and the relations if there are several."""
        links = self.explainer.links
        edges = Edges.of(links, rows)
        messages = weights.messages(edges, states, questions)
        relations = [Reason("relation", each.name) for each in links.graph.relations]
        sorts: list[tuple[np.ndarray, Callable[[int], Reason]]] = [
            (edges.other, links.reason),
            (edges.way // 2, relations.__getitem__),
        ]
        for codes, name in sorts[: 1 + (len(relations) > 1)]:
            pairs = edges.node * (links.starts[-1] + edges.ways) + codes
            _, firsts, groups = np.unique(pairs, return_index=True, return_inverse=True)
            yield _Candidates(edges.node[firsts], edges.changes(messages, groups), codes[firsts], name)

    def _of_columns(
        self, weights: ColumnWeights, rows: np.ndarray, slopes: np.ndarray
    ) -> Iterator[_Candidates]:
        """The node's own, and those of each kind nearby."""
        (first, second), starts, start = self._steps(rows), self.explainer.links.starts, 0
        reach = (first + second).tocoo()
        reach.data *= reach.col != rows[reach.row]
        for place, columns in enumerate(self.explainer.columns):
            if (features := columns.kind.features) is None:
                continue
            span = slice(start, start := start + features.shape[1])
            if not place:
                yield self._of_cells(
                    place, False, columns.deviations(features[rows]), weights.own[span], slopes
                )
            informative = np.argsort(-np.linalg.norm(weights.nearby[span], axis=1) * columns.usual_sizes)
            of_kind = reach.tocsr()[:, starts[place] : starts[place + 1]]
            deviations = columns.deviations(
                of_kind @ features, of_kind.sum(axis=1), informative[:_NEARBY_COLUMNS]
            )
            yield self._of_cells(place, True, deviations, weights.nearby[span], slopes)

    def _of_cells(
        self, place: int, is_nearby: bool, deviations: sp.csr_array, weights: np.ndarray, slopes: np.ndarray
    ) -> _Candidates:
        columns, cells = self.explainer.columns[place], deviations.tocoo()
        is_used = np.bincount(cells.col, minlength=len(weights)) > 0
        by_cell = -cells.data * (slopes @ weights[is_used].T)[cells.row, is_used.cumsum()[cells.col] - 1]
        changes = sp.csr_array((by_cell, (cells.row, columns.inputs[cells.col])), cells.shape).tocoo()
        largest = np.zeros(cells.shape[0], changes.dtype)
        np.maximum.at(largest, changes.row, abs(changes.data))
        kept = abs(changes.data) > _LEAST * largest[changes.row]
        codes = columns.codes(deviations, changes.row[kept], changes.col[kept])
        name = partial(columns.reason, nearby_kind=place if is_nearby else None)
        return _Candidates(changes.row[kept], changes.data[kept], codes, name)

    def reasons(self, rows: np.ndarray, questions: Questions, most: int) -> ReasonTable:
        """The ``most`` strongest for each of these rows, whose ``questions`` are given."""
        states = self._whole_states  # first, since the weights bring a mapped file of features into memory
        columns, messages = self._weights
        degrees = np.diff(self.explainer.links.edges.indptr)[rows]
        load = np.cumsum(np.maximum(degrees / _EDGES_AT_ONCE, 1 / _ROWS_AT_ONCE)).astype(int)
        picked = []
        for chunk in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(load)) + 1):
            asked = questions.take(chunk)
            sorts = [
                *self._of_links(messages, states, rows[chunk], asked),
                *self._of_columns(columns, rows[chunk], asked.slopes),
            ]
            nodes = np.concatenate([each.nodes for each in sorts])
            keys = np.concatenate([each.codes * len(sorts) + at for at, each in enumerate(sorts)])
            effects = asked.effects(nodes, np.concatenate([each.changes for each in sorts])[:, None])
            kept = strongest(nodes, abs(effects), most)
            picked.append((chunk[nodes[kept]], keys[kept], effects[kept]))
        nodes, keys, effects = map(np.concatenate, zip(*picked, strict=True))
        keys, places = np.unique(keys, return_inverse=True)
        reasons = [sorts[key % len(sorts)].name(key // len(sorts)) for key in keys.tolist()]
        return ReasonTable(reasons, nodes, places, effects)
