"""From an experiment on the graph, or on a part of a large one, to the reasons of any of its nodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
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

# The experiment costs as much as predicting this many nodes, in so many copies, of up to so large a part.
_NODES_PREDICTED, _COPIES, _LARGEST_PART = 24_000, (3, 40), 12_000
_MOST_CELLS = 1_000_000  # of the part's features that aren't zero
_ROWS_AT_ONCE = 2000  # bounds the memory
_NEARBY_COLUMNS = 256  # the most telling; a rare word hardly moves a mean over many nodes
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
    kept = np.random.default_rng(0).random(links.nnz) * np.repeat(degrees, degrees) < most
    thinned = sp.csr_array((links.data * kept, links.indices, links.indptr), links.shape, copy=True)
    thinned.eliminate_zeros()
    return unit_sum_rows(thinned)


@dataclass(frozen=True, eq=False)
class Estimator:
    """Estimates for many nodes what the ``explainer`` measures for a few.

    Attributes:
        answers: the classifier's prediction for the whole graph.
    """

    explainer: Explainer
    answers: Any

    @cached_property
    def _steps(self) -> tuple[sp.csr_array, sp.csr_array]:
        edges = self.explainer.links.edges
        return _thinned(edges, _FIRST_STEP), _thinned(edges, _SECOND_STEP)

    def _part(self, rows: np.ndarray) -> np.ndarray:
        """All nodes, or some of these rows with their surroundings. They are counted through all kinds."""
        links, size = self.explainer.links, self.explainer.links.starts[-1]
        features = [kind.features for kind in links.graph.kinds if kind.features is not None]
        most = min(_LARGEST_PART, max(size * _MOST_CELLS // max(sum(f.size for f in features), 1), 1000))
        if size <= most:
            return np.arange(size)
        first, second = self._steps
        seeds = np.random.default_rng(0).permutation(rows)[: most // 2]
        near = first[seeds]
        reached = sp.hstack([near, near @ second], format="csr")
        found = np.insert(reached.indices % size, reached.indptr[:-1], seeds)
        return links.completed(found[np.sort(np.unique(found, return_index=True)[1])][:most])

    def _states(self, links: Links, answers: Any, names: np.ndarray) -> NodeStates:
        graph, outputs = links.graph, outputs_of(answers)
        train, targets = graph.known_split.train, np.zeros_like(outputs)
        if isinstance(answers, NumberPrediction):
            targets[train, 0] = answers.warp(graph.labels[train])
        elif graph.task == "class":
            targets[train, graph.labels[train]] = 1
        else:
            targets[train] = graph.labels[train]
        targets[train] -= targets[train].sum(axis=0) / max(len(train), 1)
        return NodeStates.of(links, outputs - outputs.mean(axis=0), targets, names)

    def _fitted(self, rows: np.ndarray) -> tuple[ColumnWeights, MessageWeights]:
        explainer, nodes = self.explainer, self._part(rows)
        if len(nodes) < explainer.links.starts[-1]:
            explainer = Explainer(explainer.classifier, explainer.task, copies_of(explainer.graph, [Trial(-1, nodes, [])])[0])
        graph, links = explainer.graph, explainer.links
        copies = int(np.clip(_NODES_PREDICTED // len(nodes), *_COPIES))
        experiment = Experiment.run(explainer.classifier, graph, self.explainer.columns, copies)
        questions = Questions.of(explainer.task, experiment.answers)
        columns = ColumnWeights.fit(experiment.removed, links.edges, experiment.changes)
        changes = np.einsum("cnw,nw->cn", experiment.changes - columns.fitted, questions.slopes)
        edges, states = Edges.of(links, np.arange(graph.num_nodes)), self._states(links, experiment.answers, nodes)
        return columns, MessageWeights.fit(edges, states, questions, changes)

    def _of_links(self, weights: MessageWeights, rows: np.ndarray, questions: Questions) -> Iterator[_Candidates]:
        links = self.explainer.links
        edges, size = Edges.of(links, rows), links.starts[-1]
        messages = weights.messages(edges, self._states(links, self.answers, np.arange(size)), questions)
        relations = [Reason("relation", each.name) for each in links.graph.relations]
        sorts = [(edges.other, links.reason), (edges.way // 2, relations.__getitem__)]
        for codes, name in sorts[: 1 + (len(relations) > 1)]:
            _, firsts, groups = np.unique(edges.node * (size + edges.ways) + codes, True, True)
            yield _Candidates(edges.node[firsts], edges.changes(messages, groups), codes[firsts], name)

    def _of_columns(self, weights: ColumnWeights, rows: np.ndarray, slopes: np.ndarray) -> Iterator[_Candidates]:
        """The node's own, and those of each kind nearby."""
        (first, second), starts, start = self._steps, self.explainer.links.starts, 0
        reach = (first[rows] + first[rows] @ second).tocoo()
        reach.data *= reach.col != rows[reach.row]
        for place, columns in enumerate(self.explainer.columns):
            if (features := columns.kind.features) is None:
                continue
            span = slice(start, start := start + features.shape[1])
            if not place:
                yield self._of_cells(place, False, columns.deviations(features[rows]), weights.own[span], slopes)
            telling = np.argsort(-np.linalg.norm(weights.nearby[span], axis=1) * columns.usual_sizes)
            of_kind = reach.tocsr()[:, starts[place] : starts[place + 1]]
            deviations = columns.deviations(of_kind @ features, of_kind.sum(axis=1), telling[:_NEARBY_COLUMNS])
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
        columns, messages = self._fitted(rows)
        by_chunk = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            chunk = slice(start, start + _ROWS_AT_ONCE)
            found = self._of_columns(columns, rows[chunk], questions.slopes[chunk])
            by_chunk.append([each._replace(nodes=each.nodes + start) for each in found])
        sorts = [[each] for each in self._of_links(messages, rows, questions)]
        sorts += map(list, zip(*by_chunk, strict=True))
        nodes, changes, codes = (np.concatenate([each[at] for sort in sorts for each in sort]) for at in range(3))
        sort_of = np.repeat(np.arange(len(sorts)), [sum(len(each.nodes) for each in sort) for sort in sorts])
        effects = questions.effects(nodes, changes[:, None])
        kept = strongest(nodes, abs(effects), most)
        keys, places = np.unique(codes[kept] * len(sorts) + sort_of[kept], return_inverse=True)
        distinct = [sorts[key % len(sorts)][0].name(key // len(sorts)) for key in keys.tolist()]
        return ReasonTable(distinct, nodes[kept], places, effects[kept])
