"""The fit and predict jobs for a graph that only the workers of a cluster can hold."""

import dataclasses
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pyro_gsnn.cluster.graph import PartitionedGraph
from pyro_gsnn.cluster.predictions import predict_partitions
from pyro_gsnn.cluster.workers import Progress, Workers
from pyro_gsnn.core.files import PathLike
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.data.reading import LoadedGraph
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.estimators.gsnn import GSNN
from pyro_gsnn.evaluation.tasks import BaseTask
from pyro_gsnn.job.fit import Job
from pyro_gsnn.job.inputs import check_task, with_split
from pyro_gsnn.job.predict import predicted
from pyro_gsnn.job.training import checkpoint_of
from pyro_gsnn.reporting.folder import PARTS, ResultFolder
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.params import job_params
from pyro_gsnn.reporting.write import write_outcome
from pyro_gsnn.tracking import Run, Tracker, record_fit

# The mean point's length beside the points' own, at which every node has moved by half their usual spread.
_MOST_DRIFT = 0.45
_FEWEST_FOR_DRIFT = 50  # nodes; the mean of fewer is that long by chance


@contextmanager
def open_workers(client: Any, out: PathLike, progress: Progress) -> Iterator[Workers]:
    """With a scratch folder in ``out``, which they must all see anyway, and which is removed at the end."""
    with ResultFolder(out).draft() as scratch:
        yield Workers(client, scratch.absolute(), progress)


@dataclasses.dataclass(kw_only=True)
class _ClusterJob(Job):
    """Its ``source`` has its split already."""

    whole: PartitionedGraph

    def _graph_for(self, seed: int) -> LoadedGraph:
        return self.source

    def _record(
        self, classifier: Classifier[Any], loaded: LoadedGraph, runs: int = 1, parent: Run | None = None
    ) -> AbstractContextManager[Run]:
        sizes = {"num_nodes": len(self.whole.nodes), "num_edges": self.whole.pairs, "runs": runs}
        return record_fit(self.tracker, classifier, loaded.graph, job_params(self.options) | sizes)

    def _write(self, outcome: Outcome, place: Path) -> Outcome:
        outcome = predict_partitions(outcome, self.whole, self.options.coverage, place / PARTS)
        return super()._write(outcome, place)

    def _log_files(self, run: Run, outcome: Outcome, files: Path) -> None:
        """Neither the predictions, which are as large as the graph, nor a pyfunc, which needs the graph."""
        run.log_files(path for path in files.iterdir() if path.name != PARTS)


def gathered_for_fit(whole: PartitionedGraph, options: RunOptions, seed: int) -> LoadedGraph:
    """With the split that the options ask for."""
    check_task(whole.gathered.graph, options)
    return whole.described(with_split(whole.gathered, options, seed, options.coverage))


def fit_on_cluster(
    classifier: GSNN,
    whole: PartitionedGraph,
    loaded: LoadedGraph,
    options: RunOptions,
    tracker: Tracker,
) -> Outcome:
    """``loaded`` is from ``gathered_for_fit``."""
    folder, progress = ResultFolder(options.out), whole.workers.progress
    with folder.draft() as draft:
        job = _ClusterJob(loaded, options, tracker, progress, folder, draft, False, whole=whole)
        outcome = job.once(classifier)
    checkpoint_of(options, classifier.options.seed).unlink(missing_ok=True)
    return outcome


def _unlike_the_fit(outcome: Outcome, whole: PartitionedGraph) -> Iterator[str]:
    if not len(outcome.roles.train):
        yield "The graph has none of the fit's training nodes, so no label reaches any node. Fit again on it."
    if "mean_hop" not in outcome.classifier.summary_ or len(whole.sample) < _FEWEST_FOR_DRIFT:
        return
    points = outcome.classifier.embed(outcome.graph)
    assert points is not None
    points = points[whole.sample]
    if np.linalg.norm(points.mean(axis=0)) > _MOST_DRIFT * np.linalg.norm(points) / len(points) ** 0.5:
        yield (
            "The means of this graph's columns lie far from those of the fit's, which moves every node's "
            "surroundings one way, so the predictions may be wrong. Fit again on this graph."
        )


def predict_on_cluster(
    classifier: GSNN,
    whole: PartitionedGraph,
    task: BaseTask[Any],
    coverage: float | None,
    out: PathLike,
) -> Outcome:
    """``whole`` was read with the model's encoding, and has its labelled nodes among the gathered."""
    folder, loaded = ResultFolder(out), whole.described(whole.gathered)
    outcome = predicted(classifier, loaded, task, coverage)
    outcome.warnings.extend(_unlike_the_fit(outcome, whole))
    with folder.draft() as draft:
        outcome = predict_partitions(outcome, whole, coverage, draft / PARTS)
        write_outcome(outcome, draft)
        folder.publish(draft)
    return outcome
