"""From a fitted classifier to its Outcome: predictions, scores, the verdict and warnings."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from pyro_gsnn.core.metrics import reliability, score
from pyro_gsnn.data.reading import LoadedGraph
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.held_out import HeldOut, Plan, labelled_test_nodes
from pyro_gsnn.evaluation.verdict import judge
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.uncertainty.review import Review


def scores_named(prefix: str, probabilities: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """``score`` under names such as test_accuracy, with the ECE's floor and the count; empty without any."""
    scores, known = score(probabilities, labels), labels >= 0
    if scores:
        scores |= {
            "ece_floor": reliability(probabilities[known], labels[known]).floor,
            "labels": int(known.sum()),
        }
    return {f"{prefix}_{name}": value for name, value in scores.items()}


def uncertainty_metrics(classifier: Classifier[Any], review: Review) -> dict[str, float]:
    """The review's figures, and the calibration's."""
    calibration = classifier.calibration_
    scaling = {"logit_factor": calibration.factor, "logit_power": calibration.power} if calibration else {}
    return scaling | review.metrics()


def _never_predicted(
    graph: Graph, seen: Split, predicted: np.ndarray, held_out: HeldOut | None
) -> Iterator[str]:
    # Training nodes don't count: a model that only recalls a rare class's labels hasn't learnt it.
    guesses = np.delete(predicted, seen.train)
    if held_out:
        guesses = np.concatenate([guesses, held_out.probabilities.argmax(axis=1)])
    missing = np.setdiff1d(graph.labels[seen.train], guesses)
    if len(missing) and len(guesses) >= graph.num_classes:
        names = ", ".join(repr(graph.class_names[position]) for position in missing[:5])
        more = f" and {len(missing) - 5:,} more classes" if len(missing) > 5 else ""
        yield (
            f"The model never predicts {names}{more} for a node that it did not train on. "
            "Label more such nodes, or rank the nodes by the class's p_ column."
        )


def assess(
    classifier: Classifier[Any], loaded: LoadedGraph, plan: Plan | None, refitted: HeldOut | None
) -> Outcome:
    """Predict and score. ``refitted`` is what the plan's refits gave, if it has any and they finished."""
    graph, seen = loaded.graph, classifier.split_
    assert seen is not None
    prediction = classifier.predict_distribution(graph)
    probabilities = prediction.probabilities
    held_out = HeldOut.of_main_fit(plan, graph, probabilities) if plan and not plan.refits else refitted

    review = Review.of(classifier, graph, probabilities, classifier.coverage_)
    test = labelled_test_nodes(graph)
    metrics = scores_named("test", probabilities[test], graph.labels[test])
    metrics |= scores_named("val", probabilities[seen.val], graph.labels[seen.val])
    if held_out and held_out.plan.method != "validation":
        metrics |= scores_named("held_out", held_out.probabilities, held_out.labels)
    metrics |= {
        "train_labels": len(seen.train),
        "epochs": len(classifier.history_.records),
        "kept_epoch": classifier.history_.kept_epoch,
        "fit_seconds": classifier.fit_seconds_,
        **classifier.summary_,
        **uncertainty_metrics(classifier, review),
    }

    evidence = (
        HeldOut.of_main_fit(Plan("test", seen, (test,)), graph, probabilities) if len(test) else held_out
    )
    verdict = judge(classifier.name, graph, evidence) if evidence else None
    cause = "the refits did not finish" if plan else "it takes --folds above 0 and two labels in a class"
    unjudged = f"The accuracy was not estimated: {cause}."
    warnings = [*verdict.doubts, *verdict.caveats] if verdict else [unjudged]
    warnings += _never_predicted(graph, seen, probabilities.argmax(axis=1), held_out)
    warnings += review.sets.warnings if review.sets else []
    return Outcome(
        loaded=loaded,
        classifier=classifier,
        prediction=prediction,
        review=review,
        metrics=metrics,
        seeds=(classifier.options.seed,),
        seen=dataclasses.replace(seen, calibration=graph.known_split.calibration),
        held_out=held_out,
        verdict=verdict,
        warnings=warnings,
    )
