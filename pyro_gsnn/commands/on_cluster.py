"""The fit and predict commands, where --scheduler is given."""

import argparse
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pyro_gsnn.cluster.connection import connect
from pyro_gsnn.cluster.health import Health
from pyro_gsnn.commands.flags import add_options, given
from pyro_gsnn.commands.guard import say
from pyro_gsnn.commands.progress import progress
from pyro_gsnn.commands.ranks import rank
from pyro_gsnn.commands.saved_model import load_named_model
from pyro_gsnn.core.files import PathLike
from pyro_gsnn.core.options.cluster import CLUSTER_MEMBERS, ClusterOptions, asks_for_times, refuse_unserved
from pyro_gsnn.core.options.database import DatabaseOptions
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.registry import make_model
from pyro_gsnn.reporting.folder import PARTS, ResultFolder

if TYPE_CHECKING:
    from pyro_gsnn.data.reading import LoadedGraph
    from pyro_gsnn.reporting.outcome import Outcome
    from pyro_gsnn.tracking import Tracker


def add_cluster_flags(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument_group("beyond one machine"), ClusterOptions)


def is_on_cluster(arguments: argparse.Namespace) -> bool:
    return ClusterOptions(**given(arguments, ClusterOptions)).scheduler is not None


@contextmanager
def _connected(arguments: argparse.Namespace, out: PathLike, flags: Mapping[str, Any]) -> Iterator[Any]:
    """Dask's client. What can be refused without torch or the data is refused here, the ``flags`` first."""
    refuse_unserved(flags)
    if rank() is not None:
        raise InputError(
            "--scheduler has one client, so it can't serve torchrun. Start the command by itself."
        )
    ResultFolder(out).check([] if asks_for_times(flags) else [PARTS])
    with connect(arguments.scheduler) as client:
        Health(client).await_readiness()
        yield client


@contextmanager
def _examples(
    client: Any, arguments: argparse.Namespace, out: PathLike, encoding: Mapping[str, Any] | None
) -> Iterator["LoadedGraph"]:
    """Of tables with times, for the usual jobs. Within the block the workers make their features."""
    from pyro_gsnn.cluster.database.load import load_on_cluster
    from pyro_gsnn.job.on_cluster import open_workers

    options = DatabaseOptions(**given(arguments, DatabaseOptions))
    with open_workers(client, out, progress) as workers:
        yield load_on_cluster(options, encoding, workers, getattr(arguments, "partitions", None))


def _fit_with_times(
    client: Any,
    arguments: argparse.Namespace,
    settings: Mapping[str, Any],
    options: RunOptions,
    tracking: TrackingOptions,
    source_params: Mapping[str, Any],
) -> "tuple[Outcome, Tracker] | None":
    from pyro_gsnn.core.runtime import resolve_device
    from pyro_gsnn.job.fit import fit_and_report
    from pyro_gsnn.job.inputs import with_split
    from pyro_gsnn.tracking import Tracker, open_tracker

    classifier = make_model(arguments.model, **settings)
    resolve_device(classifier.options.device)
    tracker = Tracker() if arguments.dry_run else open_tracker(tracking, source_params)
    with _examples(client, arguments, options.out, None) as source:
        say("\n".join(with_split(source, options, classifier.options.seed, options.coverage).reading.lines()))
        if arguments.dry_run:
            return None
        outcome = fit_and_report(classifier, source, tracker=tracker, progress=progress, **vars(options))
        return outcome, tracker


def _predict_with_times(client: Any, arguments: argparse.Namespace) -> "Outcome | None":
    from pyro_gsnn.job.predict import predict_and_report

    classifier = load_named_model(arguments)
    with _examples(client, arguments, arguments.out, classifier.encoding_) as source:
        say("\n".join(source.reading.lines()))
        if arguments.dry_run:
            return None
        return predict_and_report(
            classifier, source, out=arguments.out, coverage=arguments.coverage, positive=arguments.positive
        )


def _horizon_of(model: PathLike) -> str | None:
    from pyro_gsnn.data.database.remembered import has_times, remembered_in
    from pyro_gsnn.estimators.saving import read_model

    encoding = read_model(model)[0]["encoding"]
    return remembered_in(encoding).options["horizon"] if has_times(encoding) else None


def fit(
    arguments: argparse.Namespace,
    settings: Mapping[str, Any],
    options: RunOptions,
    tracking: TrackingOptions,
    source_params: Mapping[str, Any],
) -> "tuple[Outcome, Tracker] | None":
    """None after a dry run."""
    with _connected(arguments, options.out, vars(arguments)) as client:
        if asks_for_times(vars(arguments)):
            return _fit_with_times(client, arguments, settings, options, tracking, source_params)
        from pyro_gsnn.cluster.graph import PartitionedGraph
        from pyro_gsnn.cluster.inputs import Inputs
        from pyro_gsnn.core.runtime import resolve_device
        from pyro_gsnn.estimators.gsnn import GSNN
        from pyro_gsnn.job.on_cluster import fit_on_cluster, gathered_for_fit, open_workers
        from pyro_gsnn.tracking import Tracker, open_tracker

        classifier = GSNN(**{"members": CLUSTER_MEMBERS, **settings})
        count = getattr(arguments, "partitions", None)
        resolve_device(classifier.options.device)
        inputs = Inputs.open(TableOptions(**given(arguments, TableOptions)))
        tracker = Tracker() if arguments.dry_run else open_tracker(tracking, source_params)
        with open_workers(client, options.out, progress) as workers:
            whole = PartitionedGraph.read(inputs, workers, count, draws=options.draws)
            loaded = gathered_for_fit(whole, options, classifier.options.seed)
            say("\n".join(loaded.reading.lines()))
            if arguments.dry_run:
                return None
            return fit_on_cluster(classifier, whole, loaded, options, tracker), tracker


def predict(arguments: argparse.Namespace) -> "Outcome | None":
    """None after a dry run."""
    flags = {name: value for name, value in vars(arguments).items() if name != "model"}  # here, a folder
    if not asks_for_times(flags):  # more flags are served with times, which the model may be alone to tell
        flags["horizon"] = _horizon_of(arguments.model)
    with _connected(arguments, arguments.out, flags) as client:
        if asks_for_times(flags):
            return _predict_with_times(client, arguments)
        from pyro_gsnn.cluster.graph import PartitionedGraph
        from pyro_gsnn.cluster.inputs import Inputs
        from pyro_gsnn.cluster.served import load_for_cluster
        from pyro_gsnn.evaluation.tasks import task_of
        from pyro_gsnn.job.inputs import check_coverage
        from pyro_gsnn.job.on_cluster import open_workers, predict_on_cluster

        classifier, wanted = load_for_cluster(arguments.model, arguments.device)
        task, coverage = task_of(classifier, arguments.positive), arguments.coverage or classifier.coverage_
        check_coverage(task.name, coverage)
        inputs = Inputs.open(TableOptions(**given(arguments, TableOptions)), classifier.encoding_)
        count = getattr(arguments, "partitions", None)
        with open_workers(client, arguments.out, progress) as workers:
            whole = PartitionedGraph.read(inputs, workers, count, wanted)
            say("\n".join(whole.described(whole.gathered).reading.lines()))
            if arguments.dry_run:
                return None
            return predict_on_cluster(classifier, whole, task, coverage, arguments.out)
