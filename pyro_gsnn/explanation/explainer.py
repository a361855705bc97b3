"""The search for a node's reasons: inputs are screened in small surroundings, and measured in large."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.tasks import BaseTask, task_of
from pyro_gsnn.explanation.candidates import Columns, Removal
from pyro_gsnn.explanation.links import Links
from pyro_gsnn.explanation.question import Question, question_of
from pyro_gsnn.explanation.reasons import Explanation
from pyro_gsnn.explanation.surroundings import closeness
from pyro_gsnn.explanation.trials import Trial, copies_of
from pyro_gsnn.graph import Graph

_NODES_A_PREDICTION = 25_000  # bounds the memory
_WEAKEST = 0.01  # of the strongest effect; anything less is left out


@dataclass(frozen=True)
class Effort:
    """For each step of the search, how many copies it makes at a time, and of how many nodes.

    Attributes:
        own: screens the node's own columns and words, which takes few other nodes.
        around: screens its neighbours and relations, and the columns nearby.
        final: measures the best of both.
    """

    own: tuple[int, int]
    around: tuple[int, int]
    final: tuple[int, int]


THOROUGH = Effort(own=(96, 8), around=(32, 40), final=(12, 300))
QUICK = Effort(own=(24, 4), around=(12, 16), final=(6, 50))


@dataclass(frozen=True, eq=False)
class _Search:
    """Inputs that are still in question. ``nodes`` is what each copy holds."""

    question: Question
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
    effort: Effort = THOROUGH

    def __post_init__(self) -> None:
        # Aggregates of edge columns are then reasons like any column, and keep their values in a small copy.
        object.__setattr__(self, "graph", self.classifier.with_edge_columns(self.graph))

    @cached_property
    def _columns(self) -> list[Columns]:
        return [Columns(kind) for kind in self.graph.kinds]

    @cached_property
    def _links(self) -> Links:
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
        return [search.question.effects(answer) for search, answer in zip(searches, answers, strict=True)]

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

    def _searches(self, node: int, question: Question) -> tuple[_Search, _Search, _Search]:
        """One for each step of ``Effort``. The last has no inputs yet."""
        effort, links = self.effort, self._links
        near, scores = closeness(links.edges, node, effort.final[1])
        neighbours = links.neighbours(node, near, effort.around[1] - 1)
        around = [*neighbours, *links.relations(node)]
        close, weights = near[1 : effort.around[1]], scores[1 : effort.around[1]]
        for place, (columns, start) in enumerate(zip(self._columns, links.starts, strict=False)):
            of_kind = (close >= start) & (close < start + columns.kind.size)
            around += columns.nearby(place, close[of_kind] - start, weights[of_kind], effort.around[0] // 3)
        named = [each.neighbour for each in neighbours]

        def search(removals: list[Removal], copies: int, size: int, needed: Any) -> _Search:
            return _Search(question, node, links.completed(np.append(near[:size], needed)), removals, copies)

        return (
            search(self._columns[0].of_node(node), *effort.own, []),
            search(around, *effort.around, named),
            search([], *effort.final, named),
        )

    def explain(self, rows: np.ndarray, answers: Any, about: str | None = None) -> list[Explanation]:
        """``answers`` is the classifier's prediction at these rows."""
        questions = [question_of(self.task, answers.take([at]), about) for at in range(len(rows))]
        if not questions:
            return []
        own, around, finals = map(list, zip(*map(self._searches, rows.tolist(), questions), strict=True))
        screened, count = self._measured(own + around), self.effort.final[0]
        for at, (of_node, near) in enumerate(zip(screened[: len(own)], screened[len(own) :], strict=True)):
            # Effects in surroundings of two sizes compare badly, so each step has places of its own.
            sure = _strongest(of_node, count // 3) + _strongest(near, count // 3)
            rest = _strongest([each for each in of_node + near if each not in sure], count - len(sure))
            finals[at] = replace(finals[at], removals=sure + rest)
        explanations = []
        for node, question, found in zip(
            self.graph.kinds[0].ids_at(rows), questions, self._measured(finals), strict=True
        ):
            reasons = [removal.reason for removal in _strongest(found, count)]
            least = _WEAKEST * abs(reasons[0].effect) if reasons else 0
            explanations.append(
                question.explained(node, [each for each in reasons if abs(each.effect) > least])
            )
        return explanations


def _rows(graph: Graph, nodes: Any) -> np.ndarray:
    names = [str(node) for node in ([nodes] if np.ndim(nodes) == 0 and not isinstance(nodes, set) else nodes)]
    rows = {node: row for row, node in enumerate(graph.ids)}
    for name in names:
        if name not in rows:
            raise InputError(
                f"The graph has no node {name!r} to label. Give an id as in the column node of "
                f"predictions.csv, such as {graph.ids[0]!r}."
            )
    return np.array([rows[name] for name in names], np.int64)


def explain(model: Classifier[Any], graph: Any, nodes: Any, *, about: Any = None) -> list[Explanation]:
    """The reasons for a model's prediction at each of ``nodes``: ids, or row numbers if there are none.

    ``about`` is the class whose probability to explain; by default the predicted one, or the fit's positive.
    """
    task, about = task_of(model), None if about is None else str(about)
    if not model.answers_locally:
        raise InputError(
            f"The {model.name} model draws whole graphs at random, so no single input's effect can be "
            "measured. Fit another --model to get reasons."
        )
    graph = as_graph(graph, encoding=model.encoding_)
    rows = _rows(graph, nodes)
    if not len(rows):
        return []
    return Explainer(model, task, graph).explain(rows, model.predict_distribution(graph, rows), about)
