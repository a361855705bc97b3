"""The fit and predict jobs for a graph that only the workers of a cluster can hold."""

import dataclasses
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from pyro_gsnn.cluster.graph import PartitionedGraph
from pyro_gsnn.cluster.hops import Hops
from pyro_gsnn.cluster.model import ClusterGSNN, Surroundings
from pyro_gsnn.cluster.predictions import predict_partitions
from pyro_gsnn.cluster.views import with_views
from pyro_gsnn.cluster.workers import Progress, Workers
from pyro_gsnn.core.files import PathLike
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.data.reading import LoadedGraph
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.estimators.label_checks import check_labels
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


@contextmanager
def open_workers(client: Any, out: PathLike, progress: Progress) -> Iterator[Workers]:
    """With a scratch folder in ``out``, which they must all see anyway, and which is removed at the end."""
    with ResultFolder(out).draft() as scratch:
        yield Workers(client, scratch.absolute(), progress)


def _viewed(loaded: LoadedGraph, whole: PartitionedGraph, hops: Hops, classifier: ClusterGSNN) -> LoadedGraph:
    views = classifier.surroundings_.views.gathered(hops, whole.keys, whole.workers)
    return dataclasses.replace(loaded, graph=with_views(loaded.graph, views))


@dataclasses.dataclass(kw_only=True)
class _ClusterJob(Job):
    """Its ``source`` has its split and its views already."""

    whole: PartitionedGraph
    hops: Hops

    def _graph_for(self, seed: int) -> LoadedGraph:
        return self.source

    def _record(
        self, classifier: Classifier[Any], loaded: LoadedGraph, runs: int = 1, parent: Run | None = None
    ) -> AbstractContextManager[Run]:
        sizes = {"num_nodes": len(self.whole.nodes), "num_edges": self.whole.edges.pairs, "runs": runs}
        return record_fit(self.tracker, classifier, loaded.graph, job_params(self.options) | sizes)

    def _write(self, outcome: Outcome, place: Path) -> Outcome:
        outcome = predict_partitions(outcome, self.whole, self.hops, self.options.coverage, place / PARTS)
        return super()._write(outcome, place)

    def _log_files(self, run: Run, outcome: Outcome, files: Path) -> None:
        """Neither the predictions, which are as large as the graph, nor a pyfunc, which needs a cluster."""
        run.log_files(path for path in files.iterdir() if path.name != PARTS)


def gathered_for_fit(whole: PartitionedGraph, options: RunOptions, seed: int) -> LoadedGraph:
    """With the split that the options ask for."""
    check_task(whole.gathered.graph, options)
    return whole.described(with_split(whole.gathered, options, seed, options.coverage))


def fit_on_cluster(
    classifier: ClusterGSNN,
    whole: PartitionedGraph,
    loaded: LoadedGraph,
    options: RunOptions,
    tracker: Tracker,
) -> Outcome:
    """``loaded`` is from ``gathered_for_fit``."""
    rank, seed, folder = classifier.options.rank, classifier.options.seed, ResultFolder(options.out)
    only_class = options.positive if check_labels(loaded.graph, options.positive, classifier) else None
    classifier.surroundings_, hops = Surroundings.fit(whole, loaded.graph, rank, seed, only_class)
    source, progress = _viewed(loaded, whole, hops, classifier), whole.workers.progress
    with folder.draft() as draft:
        job = _ClusterJob(source, options, tracker, progress, folder, draft, False, whole=whole, hops=hops)
        outcome = job.once(classifier)
    checkpoint_of(options, seed).unlink(missing_ok=True)
    return outcome


def predict_on_cluster(
    classifier: ClusterGSNN,
    whole: PartitionedGraph,
    task: BaseTask[Any],
    coverage: float | None,
    out: PathLike,
) -> Outcome:
    """``whole`` was read with the model's encoding, and has its labelled nodes among the gathered."""
    folder, loaded = ResultFolder(out), whole.described(whole.gathered)
    hops, warnings = classifier.surroundings_.walk(whole, task.relabelled(loaded.graph), classifier.classes_)
    outcome = predicted(classifier, _viewed(loaded, whole, hops, classifier), task, coverage)
    outcome.warnings.extend(warnings)
    with folder.draft() as draft:
        outcome = predict_partitions(outcome, whole, hops, coverage, draft / PARTS)
        write_outcome(outcome, draft)
        folder.publish(draft)
    return outcome
