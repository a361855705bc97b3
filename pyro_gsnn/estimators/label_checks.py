"""What a model can learn from a graph's training labels."""

from typing import Any, Protocol

import numpy as np

from pyro_gsnn.data.database.remembered import is_forecast
from pyro_gsnn.errors import InputError
from pyro_gsnn.evaluation.known_cases import are_checked_suspects
from pyro_gsnn.graph import Graph

_INSTEAD = "Use the default model, or --model trees."


class Learner(Protocol):
    """What the checks need of a classifier."""

    options: Any

    @property
    def tasks(self) -> tuple[str, ...]: ...

    @property
    def cross_fits(self) -> bool: ...


def implied_positive(graph: Graph) -> str | None:
    """The class that the graph's own question ranks by: "yes", for a forecast with a comparison."""
    implied = (graph.encoding or {}).get("positive")
    return implied if graph.task == "class" and implied in graph.class_names else None


def lacks_ordinary_negatives(graph: Graph, positive: str) -> bool:
    """Whether the training labels are cases of ``positive``, and besides at most some checked suspects."""
    split, position = graph.known_split, graph.class_names.index(positive)
    if position not in graph.labels[split.train]:
        return False
    is_case = graph.labels[split.unchosen] == position
    cases, negatives = split.unchosen[is_case], split.unchosen[~is_case]
    if not len(negatives):
        return True
    return not is_forecast(graph.encoding) and are_checked_suspects(graph, cases, negatives)


def check_labels(graph: Graph, positive: str | None, model: Learner) -> bool:
    """Refuse what the model can't learn from.

    Returns:
        Whether it is to tell the known cases of the class ``positive`` from the unlabelled nodes.
    """
    labels = graph.labels[graph.known_split.train]
    if graph.task not in model.tasks:
        raise InputError(f"{model!r} can't serve --task {graph.task}. {_INSTEAD}")
    if graph.task != "class":
        if positive is not None or getattr(model.options, "class_prior", None):
            raise InputError(f"--positive and --class-prior need --task class, and this is {graph.task}.")
        if len(np.unique(labels, axis=0)) < 2:
            raise InputError("The training labels are all the same, or there are none. Label more nodes.")
        return False
    if positive is not None and positive not in graph.class_names:
        raise InputError(
            f"--positive is {positive!r}; choose from {', '.join(map(repr, graph.class_names[:30]))}."
        )
    classes = [graph.class_names[position] for position in np.unique(labels)]
    if len(classes) < 2 and classes != [positive]:
        cure = f", or give --positive {classes[0]} to find more of that one" if classes else ""
        raise InputError(
            f"The training labels cover {len(classes)} class(es); {(~graph.known).sum():,} nodes are unknown "
            f"(blank, or -1 in an array). Label nodes of at least two{cure}."
        )
    if len(classes) < 2 and not model.cross_fits:
        raise InputError(f"{model!r} can't learn from known cases alone. {_INSTEAD}")
    return positive is not None and model.cross_fits and lacks_ordinary_negatives(graph, positive)


def label_notes(graph: Graph, positive: str | None, model: Learner) -> list[str]:
    """Warnings about training labels that ``check_labels`` let through."""
    if positive is not None and not model.cross_fits and lacks_ordinary_negatives(graph, positive):
        return [
            f"The labels that are not {positive!r} are too few, or too like the cases, to stand for the "
            f"other nodes, and {model!r} learns from labels alone. It may call any node a case. {_INSTEAD}"
        ]
    return []
