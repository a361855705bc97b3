"""The main fit of a run: what it sees, its checkpoint, and the part that other processes play in it."""

from pathlib import Path
from typing import Any

import numpy as np

from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.data.reading import LoadedGraph
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.estimators.label_checks import check_labels
from pyro_gsnn.estimators.positives import with_negatives_chosen
from pyro_gsnn.estimators.wild_labels import without_wild_labels
from pyro_gsnn.evaluation.held_out import Plan, plan_held_out, plan_refits
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.job.inputs import check_coverage, with_split
from pyro_gsnn.reporting.folder import ResultFolder
from pyro_gsnn.training.checkpoint import Checkpointing


def planned(graph: Graph, options: RunOptions, classifier: Classifier[Any]) -> tuple[Plan | None, Graph]:
    """Which labels are held out for the verdict, and the graph that the main fit gets."""
    if from_known_cases := check_labels(graph, options.positive, classifier):
        check_coverage("positive-unlabelled", options.coverage)
        graph = with_negatives_chosen(graph, str(options.positive))
    folds = 0 if options.folds is None and classifier.cross_fits else options.folds
    seed, usable = options.seed_for(classifier.options.seed), without_wild_labels(graph)
    plan = plan_held_out(usable, folds, seed, from_known_cases, nested=classifier.cross_fits)
    if options.coverage and graph.timeline and not (plan or classifier.cross_fits):
        plan = plan_refits(usable, seed)  # Their errors size the sets.
    if plan is None or graph.task == "number":  # Its fit withholds nothing, and must see wild labels to warn.
        return plan, graph
    given = graph.known_split
    train = np.union1d(plan.split.train, given.chosen)
    split = Split(train, plan.split.val, calibration=given.calibration, chosen=given.chosen)
    return plan, graph.replace(split=split)


def checkpoint_of(options: RunOptions, seed: int) -> Path:
    return ResultFolder(options.out).private(f"checkpoint-{seed}.safetensors")


def task_arguments(options: RunOptions) -> dict[str, Any]:
    """The arguments of ``fit`` that say what to find."""
    return {} if options.positive is None else {"positive": options.positive}


def fit_arguments(classifier: Classifier[Any], options: RunOptions, parallel: bool) -> dict[str, Any]:
    """The arguments of ``fit`` that only GSNN has."""
    if classifier.name == "gsnn":
        path = checkpoint_of(options, classifier.options.seed)
        return {
            "checkpoint": Checkpointing(path, options.resume, options.checkpoint_seconds),
            "parallel": parallel,
        }
    if options.resume or parallel:
        asked = "--resume" if options.resume else "Training in several processes"
        raise InputError(f"{asked} needs --model gsnn; {classifier.name} always trains in one go.")
    return {}


def assist(classifier: Classifier[Any], source: LoadedGraph, options: RunOptions) -> bool:
    """Train alongside the first process, which alone judges, writes and records. False if interrupted."""
    for seed in options.seeds(classifier.options):
        model = classifier.clone(seed=seed)
        _, graph = planned(with_split(source, options, seed, options.coverage).graph, options, model)
        model.fit(
            graph, calibrate=False, **task_arguments(options), **fit_arguments(model, options, parallel=True)
        )
        if model.history_.stop_reason == "interrupted":
            return False
    return True
