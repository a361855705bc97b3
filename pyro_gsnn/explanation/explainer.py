"""The search for a node's reasons: inputs are screened in small surroundings, and measured in large."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.data.database.times import read_time
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.estimators.examples import examples_of, predict_examples
from pyro_gsnn.evaluation.tasks import BaseTask, task_of
from pyro_gsnn.explanation.candidates import Columns, Removal
from pyro_gsnn.explanation.links import Links
from pyro_gsnn.explanation.question import Questions
from pyro_gsnn.explanation.ranking import WEAKEST
from pyro_gsnn.explanation.reasons import Explanation
from pyro_gsnn.explanation.surroundings import closeness
from pyro_gsnn.explanation.timed import HistoryExplainer
from pyro_gsnn.explanation.trials import Trial, copies_of
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.timeline import iso_times

_NODES_A_PREDICTION = 25_000  # bounds the memory
_MOST_REASONS = 12  # more than a reader takes in
# For each step of the search, how many copies it makes at a time, and of how many nodes.
_OWN = (96, 8)  # screens the node's own columns and words, which takes few other nodes
_AROUND = (32, 40)  # screens its neighbours and relations, and the columns nearby
_FINAL = (_MOST_REASONS, 300)  # measures the best of both


@dataclass(frozen=True, eq=False)
class _Search:
    """Inputs that are still in question. ``nodes`` is what each copy holds."""

    question: Questions
    node: int
    nodes: np.ndarray
    removals: list[Removal]
    copies: int

    @property
    def trial(self) -> Trial:
        """With more inputs than copies, several go together."""
        count = min(self.copies, len(self.removals))
        return Trial(self.node, self.nodes, [self.removals[at::count] for at in range(count)])

    def narrowed(self, effects: np.ndarray) -> "_Search":
        """To the inputs of the strongest groups: a quarter of them, or as many as can then go singly."""
        groups = [self.trial.groups[at] for at in np.argsort(-abs(effects), kind="stable")]
        kept = max(len(groups) // 4, self.copies // len(self.trial.groups[0]))
        return replace(self, removals=[removal for group in groups[:kept] for removal in group])

    def measured(self, effects: np.ndarray) -> list[Removal]:
        pairs = zip(self.removals, effects.tolist(), strict=True)
        return [replace(each, reason=replace(each.reason, effect=effect)) for each, effect in pairs]


def _strongest(removals: list[Removal], count: int) -> list[Removal]:
    return sorted(removals, key=lambda removal: -abs(removal.reason.effect))[:count]


def _batches(trials: list[Trial]) -> Iterator[list[Trial]]:
    sizes = np.cumsum([len(trial.nodes) * trial.copies for trial in trials]) // _NODES_A_PREDICTION
    for batch in np.unique(sizes):
        yield [trials[at] for at in np.flatnonzero(sizes == batch)]


@dataclass(frozen=True, eq=False)
class Explainer:
    """For one fitted classifier and one graph."""

    classifier: Classifier[Any]
    task: BaseTask[Any]
    graph: Graph

    def __post_init__(self) -> None:
        # Aggregates of edge columns are then reasons like any column, and keep their values in a small copy.
        object.__setattr__(self, "graph", self.classifier.with_edge_columns(self.graph))

    @cached_property
    def columns(self) -> list[Columns]:
        return [Columns(kind) for kind in self.graph.kinds]

    @cached_property
    def links(self) -> Links:
        labelled = self.task.relabelled(self.graph)
        if given := self.classifier.given_labels_:
            labelled = given.restored(labelled, self.classifier.classes_)
        return Links(labelled, self.task)

    def _effects(self, searches: list[_Search]) -> list[np.ndarray]:
        answers = []
        for trials in _batches([search.trial for search in searches]):
            copies, places = copies_of(self.graph, trials)
            prediction = self.classifier.predict_distribution(copies, np.concatenate(places))
            ends = np.cumsum([0, *map(len, places)])
            answers += [prediction.take(slice(*span)) for span in pairwise(ends)]
        return [
            search.question.effects_in_copies(0, answer)
            for search, answer in zip(searches, answers, strict=True)
        ]

    def _measured(self, searches: list[_Search]) -> list[list[Removal]]:
        """Each search's inputs with their effects, once it has been narrowed to those that can go singly."""
        found: list[list[Removal]] = [[] for _ in searches]
        pending = {at: search for at, search in enumerate(searches) if search.removals}
        while pending:
            for at, effects in zip(list(pending), self._effects(list(pending.values())), strict=True):
                if len(effects) == len(pending[at].removals):
                    found[at] = pending.pop(at).measured(effects)
                else:
                    pending[at] = pending[at].narrowed(effects)
        return found

    def _searches(self, node: int, question: Questions) -> tuple[_Search, _Search, _Search]:
        """One for each of the three steps. The last has no inputs yet."""
        links = self.links
        near, scores = closeness(links.edges, node, _FINAL[1])
        neighbours = links.neighbours(node, near, _AROUND[1] - 1)
        around = [*neighbours, *links.relations(node)]
        close, weights = near[1 : _AROUND[1]], scores[1 : _AROUND[1]]
        for place, (columns, start) in enumerate(zip(self.columns, links.starts, strict=False)):
            of_kind = (close >= start) & (close < start + columns.kind.size)
            around += columns.nearby(place, close[of_kind] - start, weights[of_kind], _AROUND[0] // 3)
        named = [each.neighbour for each in neighbours]

        def search(removals: list[Removal], copies: int, size: int, needed: Any) -> _Search:
            return _Search(question, node, links.completed(np.append(near[:size], needed)), removals, copies)

        return (
            search(self.columns[0].of_node(node), *_OWN, []),
            search(around, *_AROUND, named),
            search([], *_FINAL, named),
        )

    def explain(self, rows: np.ndarray, answers: Any, about: str | None = None) -> list[Explanation]:
        """``answers`` is the classifier's prediction at these rows."""
        if not len(rows):
            return []
        asked = Questions.of(self.task, answers, about)
        questions = [asked.take([at]) for at in range(len(rows))]
        own, around, finals = map(list, zip(*map(self._searches, rows.tolist(), questions), strict=True))
        screened, count = self._measured(own + around), _FINAL[0]
        for at, (of_node, near) in enumerate(zip(screened[: len(own)], screened[len(own) :], strict=True)):
            # Effects in surroundings of two sizes compare badly, so each step has places of its own.
            sure = _strongest(of_node, count // 3) + _strongest(near, count // 3)
            rest = _strongest([each for each in of_node + near if each not in sure], count - len(sure))
            finals[at] = replace(finals[at], removals=sure + rest)
        kept = []
        for found in self._measured(finals):
            reasons = [removal.reason for removal in _strongest(found, count)]
            kept.append([each for each in reasons if abs(each.effect) > WEAKEST * abs(reasons[0].effect)])
        return asked.explained(self.graph.kinds[0].ids_at(rows), kept)


def _explain_examples(
    model: Classifier[Any], graph: Graph, ids: list[str], about: str | None, at: Any
) -> list[Explanation]:
    timeline = examples_of(graph, ids, None if at is None else read_time(at, "--at"))
    explainer, rows = HistoryExplainer.of(model, graph, timeline), np.arange(len(ids))
    questions = Questions.of(task_of(model), predict_examples(model, graph, timeline), about)
    topics = np.arange(len(explainer.topics.features))
    reasons = explainer.reasons(rows, topics, explainer.measured(rows, topics, questions), _MOST_REASONS)
    found = questions.explained(ids, reasons.by_node(len(ids)))
    return [
        replace(each, time=time) for each, time in zip(found, iso_times(timeline.examples.time), strict=True)
    ]


def _as_ids(nodes: Any) -> list[str]:
    return [str(node) for node in ([nodes] if np.ndim(nodes) == 0 and not isinstance(nodes, set) else nodes)]


def _rows(graph: Graph, names: list[str]) -> np.ndarray:
    rows = {node: row for row, node in enumerate(graph.ids)}
    for name in names:
        if name not in rows:
            raise InputError(
                f"The graph has no node {name!r} to label. Give an id as in the column node of "
                f"predictions.csv, such as {graph.ids[0]!r}."
            )
    return np.array([rows[name] for name in names], np.int64)


def explain(
    model: Classifier[Any], graph: Any, nodes: Any, *, about: Any = None, at: Any = None
) -> list[Explanation]:
    """The reasons for a model's prediction at each of ``nodes``: ids, or row numbers if there are none.

    ``about`` is the class whose probability to explain; by default the predicted one, or the fit's positive.
    With times, ``at`` is the time to predict from; by default that of each node's latest prediction.
    """
    task, about = task_of(model), None if about is None else str(about)
    if not model.answers_locally:
        raise InputError(
            f"The {model.name} model draws whole graphs at random, so no single input's effect can be "
            "measured. Fit another --model to get reasons."
        )
    graph = as_graph(graph, encoding=model.encoding_)
    if not (ids := _as_ids(nodes)):
        return []
    if graph.timeline:
        return _explain_examples(model, graph, ids, about, at)
    if at is not None:
        raise InputError("at needs a model and a graph with times. Leave it out, or fit with a horizon.")
    rows = _rows(graph, ids)
    return Explainer(model, task, graph).explain(rows, model.predict_distribution(graph, rows), about)
