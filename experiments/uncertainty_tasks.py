"""The tasks of the uncertainty grid, with the published methods that they are compared with."""

from itertools import combinations
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import entr, log_softmax, softmax

from pyro_gsnn import label_next, novelty, suspect_labels
from pyro_gsnn.core.metrics import auroc
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.evaluation.tasks import task_of
from pyro_gsnn.graph import UNKNOWN, Graph, Split
from pyro_gsnn.graph.normalise import unit_sum_rows
from pyro_gsnn.uncertainty.analysis import analyse
from pyro_gsnn.uncertainty.review import SetCheck
from pyro_gsnn.uncertainty.sets import beliefs_for_sets, conformal_members

_LEVELS = (90, 95)


def _temperature_scaled(probabilities: np.ndarray, graph: Graph) -> np.ndarray:
    """With the one temperature that suits the validation labels best (Guo et al. 2017)."""
    logits, val = np.log(probabilities.astype(np.float64) + 1e-30), graph.known_split.val

    def loss(log_factor: float) -> float:
        return -log_softmax(np.exp(log_factor) * logits[val], axis=1)[
            range(len(val)), graph.labels[val]
        ].sum()

    return softmax(np.exp(minimize_scalar(loss, bounds=(-4, 4)).x) * logits, axis=1)


def aps_beliefs(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Minus the randomised APS score (Romano et al. 2020): the mass above a class, and a part of its own."""
    order = np.argsort(-probabilities, axis=1)
    mass = np.empty_like(probabilities)
    np.put_along_axis(mass, order, np.take_along_axis(probabilities, order, axis=1).cumsum(axis=1), axis=1)
    return rng.random((len(mass), 1)) * probabilities - mass


def _over_splits(
    beliefs: np.ndarray, labels: np.ndarray, splits: int, size: int, rng: np.random.Generator
) -> dict[str, float]:
    """Each split calibrates on ``size`` of the nodes and is scored on the others. The splits are pooled."""
    drawn = [np.split(rng.permutation(len(labels)), [size]) for _ in range(splits)]
    truth = np.concatenate([labels[scored] for _, scored in drawn])
    metrics: dict[str, float] = {}
    for level in _LEVELS:
        members = [
            conformal_members(beliefs[scored], beliefs[held, labels[held]], level / 100)
            for held, scored in drawn
        ]
        found = SetCheck.of("test", np.concatenate(members), truth).metrics()
        metrics |= {f"{name}_{level}": value for name, value in found.items()}
    return metrics


def probabilities(
    classifier: Classifier[Any],
    graph: Graph,
    *,
    ensemble: int = 1,
    temperature: bool = False,
    sets: str | None = None,
    splits: int = 100,
    calibration_labels: int = 200,
) -> dict[str, float]:
    """Score the test nodes' probabilities, and with ``sets`` ("graph" or "aps") their prediction sets."""
    seed, test = classifier.options.seed, graph.known_split.test
    members = [classifier, *(classifier.clone(seed=seed + 10_000 * at) for at in range(1, ensemble))]
    predicted = np.mean([member.fit(graph).predict_proba(graph) for member in members], axis=0)
    if temperature:
        predicted = _temperature_scaled(predicted, graph)
    prediction = Prediction(predicted, np.zeros(len(predicted)))
    metrics = task_of(classifier).metrics("test", prediction.take(test), graph.labels[test])
    if sets:
        noise, rng = np.random.default_rng(seed).spawn(2)
        beliefs = {
            "aps": lambda: aps_beliefs(predicted, noise),
            "graph": lambda: beliefs_for_sets(analyse(classifier, graph, prediction)),
        }[sets]()
        metrics |= _over_splits(beliefs[test], graph.labels[test], splits, calibration_labels, rng)
    return metrics


def _propagated_energy(gcn: Any, graph: Graph) -> np.ndarray:
    """GNNSafe (Wu et al. 2023): minus the log-sum-exp of the logits, mixed twice with the neighbours'."""
    with torch.no_grad():
        energy = -gcn.network_.eval()(gcn._whole_graph(graph)).logsumexp(1).cpu().numpy()
    neighbours = unit_sum_rows(graph.adjacency)
    for _ in range(2):
        energy = (energy + neighbours @ energy) / 2
    return energy


def unseen_classes(
    classifier: Classifier[Any],
    graph: Graph,
    *,
    unseen: int | list[int],
    unscored: tuple[int, ...] = (),
    score: str = "novelty",
) -> dict[str, float]:
    """Hide some classes' labels and find their test nodes. Given a count, each seed has its own choice."""
    if isinstance(unseen, int):
        choices = np.random.default_rng(0).permutation(list(combinations(range(graph.num_classes), unseen)))
        unseen = choices[classifier.options.seed % len(choices)].tolist()
    known, split = np.setdiff1d(range(graph.num_classes), [*unseen, *unscored]), graph.known_split
    labels = np.where(np.isin(graph.labels, known), np.searchsorted(known, graph.labels), UNKNOWN)
    taught = Split(*(rows[labels[rows] >= 0] for rows in (split.train, split.val)))
    partial = graph.replace(labels=labels, classes=None, split=taught)
    classifier.fit(partial)
    scores = {
        "novelty": lambda: novelty(classifier, partial),
        "softmax": lambda: -classifier.predict_proba(partial).max(axis=1),
        "energy": lambda: _propagated_energy(classifier, partial),
    }[score]()
    test = split.test[np.isin(graph.labels[split.test], [*known, *unseen])]
    return {"test_auroc": auroc(scores[test], labels[test] == UNKNOWN)}


def active_learning(
    classifier: Classifier[Any], graph: Graph, *, batches: int = 2, batch_a_class: int = 2
) -> dict[str, float]:
    """Each strategy adds batches to the training labels. All are scored on nodes that none asked for."""
    rng, size = np.random.default_rng(classifier.options.seed), batch_a_class * graph.num_classes
    strategies = {
        "label_next": label_next,
        "entropy": lambda model, on: np.argsort(-entr(model.predict_proba(on)).sum(axis=1), kind="stable"),
        "random": lambda model, on: rng.permutation(on.num_nodes),
    }
    start = graph.for_fitting()
    first = classifier.fit(start).predict_proba(start).argmax(axis=1)
    predicted, scored = {}, graph.known_split.test
    for name, rank in strategies.items():
        model, current, predicted[f"{name}_accuracy_0"] = classifier, start, first
        for batch in range(1, batches + 1):
            rows = rank(model, current)
            asked = rows[(graph.labels[rows] >= 0) & (current.labels[rows] < 0)][:size]
            current = graph.replace(split=Split(np.union1d(current.known_split.train, asked))).for_fitting()
            model, scored = classifier.clone().fit(current), np.setdiff1d(scored, asked)
            predicted[f"{name}_accuracy_{batch}"] = model.predict_proba(current).argmax(axis=1)
    metrics = {name: float((classes == graph.labels)[scored].mean()) for name, classes in predicted.items()}
    return metrics | {
        f"accuracy_over_{rival}": metrics[f"label_next_accuracy_{batches}"]
        - metrics[f"{rival}_accuracy_{batches}"]
        for rival in ("random", "entropy")
    }


def flipped_labels(classifier: Classifier[Any], graph: Graph, *, share: float = 0.1) -> dict[str, float]:
    """Move a share of the training labels to another class at random, and find them."""
    rng, train = np.random.default_rng(classifier.options.seed), graph.known_split.train
    flipped, labels = rng.choice(train, round(share * len(train)), replace=False), graph.labels.copy()
    labels[flipped] = (labels[flipped] + rng.integers(1, graph.num_classes, len(flipped))) % graph.num_classes
    noisy = graph.replace(labels=labels)
    suspects, doubt = suspect_labels(classifier.fit(noisy), noisy), np.zeros(graph.num_nodes)
    doubt[suspects.rows] = suspects.doubt
    in_sample, is_flipped = classifier.predict_proba(noisy)[train, labels[train]], np.isin(train, flipped)
    return {"doubt_auroc": auroc(doubt[train], is_flipped), "in_sample_auroc": auroc(-in_sample, is_flipped)}
