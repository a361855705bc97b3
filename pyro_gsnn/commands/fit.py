"""Fit a model to a graph, judge it, and write its predictions, metrics, model and report."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from pyro_gsnn.commands import on_cluster
from pyro_gsnn.commands.flags import Parser, add_model_flags, add_options, given, given_to_model
from pyro_gsnn.commands.guard import INTERRUPTED, current_folder_importable, run_command, say
from pyro_gsnn.commands.progress import progress
from pyro_gsnn.commands.ranks import process_group, rank
from pyro_gsnn.commands.recall import add_result_argument, fit_settings, recall_for_fit, source_flags
from pyro_gsnn.commands.source import add_source_flags, check_source, read_source
from pyro_gsnn.commands.summary import print_summary
from pyro_gsnn.core.options.cluster import ClusterOptions
from pyro_gsnn.core.options.database import DatabaseOptions
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.core.secrets import without_secrets
from pyro_gsnn.errors import FitWarning
from pyro_gsnn.estimators.registry import make_model, options_class
from pyro_gsnn.reporting.folder import ResultFolder, fit_entries
from pyro_gsnn.reporting.origin import Origin

if TYPE_CHECKING:
    from pyro_gsnn.estimators.classifier import Classifier
    from pyro_gsnn.reporting.outcome import Outcome
    from pyro_gsnn.tracking import Tracker

_EXAMPLES = """
    # A first try, with no download
    pyro-gsnn fit --dataset digits --labels-per-class 5
    # Your own tables; add --dry-run to see how they are read
    pyro-gsnn fit --nodes people.csv --edges links.csv --label-column team
    # One table, whose rows are linked by the values that they share
    pyro-gsnn fit --nodes claims.csv --link-columns phone --label-column status
    # Which of a shop's recent customers will place no order in the next 28 days
    pyro-gsnn fit --database shop.db --label-kind customers \\
        --forecast 'count(orders) == 0' --horizon 28d --active 90d
    # The paper's model with another guide, over 10 seeds
    pyro-gsnn fit --dataset cora --preset paper --guide enumerated --runs 10
"""


def _parser() -> Parser:
    usage = "%(prog)s SOURCE|OUT [options]"
    parser = Parser(prog="pyro-gsnn fit", usage=usage, description=__doc__, examples=_EXAMPLES)
    add_source_flags(parser)
    job = parser.add_argument_group("job")
    add_result_argument(job, "An earlier result, to fit again with its flags and any that you add.")
    add_options(job, RunOptions)
    job.add_argument("--dry-run", action="store_true", help="Print how the input was read, and stop.")
    add_options(parser.add_argument_group("tracking"), TrackingOptions)
    on_cluster.add_cluster_flags(parser)
    add_model_flags(parser)
    parser.set_defaults(model=None)  # until it is known whether OUT has one
    return parser


def _source_params(arguments: argparse.Namespace) -> dict[str, Any]:
    """The files and how they were read, as typed but for a database's password."""
    named = {name: getattr(arguments, name) for name in ("graph", "attack_rate")}
    stated = {name: value for name, value in named.items() if value is not None}
    stated |= given(arguments, DatabaseOptions) | given(arguments, ClusterOptions)
    if "database" in stated:
        stated["database"] = without_secrets(stated["database"])
    return stated


def _fit(arguments: argparse.Namespace) -> int:
    # What needs neither torch nor the data is refused first.
    earlier = recall_for_fit(arguments)
    settings = given_to_model(arguments)
    options = RunOptions(**given(arguments, RunOptions))
    tracking = TrackingOptions(**given(arguments, TrackingOptions))
    seeds = options.seeds(options_class(arguments.model).resolve(**settings))
    check_source(arguments)
    if not arguments.dry_run:
        ResultFolder(options.out).check(fit_entries(seeds))

    if on_cluster.is_on_cluster(arguments):
        done = on_cluster.fit(arguments, settings, options, tracking, _source_params(arguments))
        return _finish(*done, options) if done else 0

    from pyro_gsnn.tracking import open_tracker
    from pyro_gsnn.tracking.store_process import store_beside

    if arguments.dry_run or rank():
        tracking = TrackingOptions(no_tracking=True)
    with store_beside(tracking) as store, process_group(settings) as settings:
        start_tracking = partial(open_tracker, tracking, _source_params(arguments), store)
        return _run(make_model(arguments.model, **settings), arguments, options, start_tracking, earlier)


def _run(
    classifier: "Classifier[Any]",
    arguments: argparse.Namespace,
    options: RunOptions,
    start_tracking: Callable[[], "Tracker"],
    earlier: Origin | None,
) -> int:
    from pyro_gsnn.core.runtime import keep_freed_memory, resolve_device
    from pyro_gsnn.job.inputs import with_split
    from pyro_gsnn.job.training import assist

    keep_freed_memory()
    resolve_device(classifier.options.device)
    source = read_source(arguments)
    if rank():
        return 0 if arguments.dry_run or assist(classifier, source, options) else INTERRUPTED
    say("\n".join(with_split(source, options, classifier.options.seed, options.coverage).reading.lines()))
    labels = int(source.graph.known.sum())
    if earlier and labels < earlier.labels and "forecast" not in arguments:
        say(
            f"Warning: {arguments.result} had {earlier.labels:,} labels, and this fit has {labels:,}. "
            "--labels replaces all others, so its file should hold the earlier ones too."
        )
    if arguments.dry_run:
        return 0

    from pyro_gsnn.job.fit import fit_and_report

    tracker = start_tracking()
    origin = Origin.of(options.out, source_flags(arguments), fit_settings(arguments), labels=labels)
    outcome = fit_and_report(
        classifier,
        source,
        origin=origin,
        tracker=tracker,
        progress=progress,
        parallel=rank() is not None,
        **vars(options),
    )
    return _finish(outcome, tracker, options)


def _finish(outcome: "Outcome", tracker: "Tracker", options: RunOptions) -> int:
    print_summary(outcome, options.out)
    for problem in tracker.problems:
        say(f"Warning: {problem}", aside=True)
    if tracker.store and not tracker.problems:
        say(f"Recorded in MLflow at {tracker.store}")
    return INTERRUPTED if outcome.interrupted else 0


def main(argv: list[str] | None = None) -> int:
    # The summary prints a fit's notes.
    with current_folder_importable(), warnings.catch_warnings(action="ignore", category=FitWarning):
        return run_command(lambda: _fit(_parser().parse_args(argv)))
