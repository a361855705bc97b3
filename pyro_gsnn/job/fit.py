"""The fit job: train, assess, write the files and record the run, once for each seed."""

import dataclasses
import math
import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pyro_gsnn.core.files import atomic_directory
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.core.runtime import resolve_device, return_freed_memory
from pyro_gsnn.data.database.schema_file import SCHEMA_FILE, fitted_schema
from pyro_gsnn.data.reading import LoadedGraph
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.held_out import cross_fit
from pyro_gsnn.evaluation.tasks import task_of
from pyro_gsnn.job.assess import assess
from pyro_gsnn.job.inputs import as_loaded, check_task, with_implied_positive, with_split
from pyro_gsnn.job.training import checkpoint_of, fit_arguments, planned, task_arguments
from pyro_gsnn.reporting.folder import FILES, MODEL, ResultFolder, fit_entries, run_entry
from pyro_gsnn.reporting.origin import ORIGIN_FILE, Origin
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.write import write_outcome
from pyro_gsnn.tracking import Run, Tracker, job_params, record_fit
from pyro_gsnn.training.loop import Record

Progress = Callable[[str, float], AbstractContextManager[Callable[..., object]]]
T = TypeVar("T")


def _no_progress(description: str, total: float) -> AbstractContextManager[Callable[..., object]]:
    return nullcontext(lambda *_: None)


def mean_and_spread(runs: list[dict[str, float]]) -> dict[str, float]:
    """Each metric's mean over the runs that have it, and its sample standard deviation as ``<name>_std``."""
    result = {}
    for name in runs[0]:
        if values := [run[name] for run in runs if math.isfinite(run.get(name, math.nan))]:
            result[name] = statistics.mean(values)
            result[f"{name}_std"] = statistics.stdev(values) if len(values) > 1 else 0.0
    return result


@dataclasses.dataclass
class Job:
    """A fit from its split to its files. job/on_cluster.py changes where the predictions are made."""

    source: LoadedGraph
    options: RunOptions
    tracker: Tracker
    progress: Progress
    folder: ResultFolder
    draft: Path
    parallel: bool
    origin: Origin | None = None
    interrupted: bool = False

    def once(self, classifier: Classifier[Any]) -> Outcome:
        loaded = self._graph_for(classifier.options.seed)
        with self._record(classifier, loaded) as run:
            outcome = self._fit(classifier, loaded, run)
            if (lead := f"test_{outcome.task.lead.key}") in outcome.metrics:
                outcome.metrics[f"{lead}_std"] = 0.0
            outcome = self._insist(lambda: self._publish(outcome))
            self._log(run, outcome, self.draft)
        return dataclasses.replace(outcome, interrupted=self.interrupted)

    def repeat(self, classifier: Classifier[Any], seeds: range) -> Outcome:
        first, finished = None, {}
        with self._record(classifier, self._graph_for(seeds[0]), len(seeds)) as parent:
            try:
                for seed in seeds:
                    model = classifier.clone(seed=seed) if first else classifier
                    loaded, place = self._graph_for(seed), self.draft / run_entry(seed)
                    with self._record(model, loaded, parent=parent) as run:
                        outcome = self._fit(model, loaded, run)
                        first = first or outcome
                        outcome = self._insist(partial(self._write_run, outcome, place))
                        if not self.interrupted:
                            finished[seed] = outcome.metrics
                        self._log(run, outcome, place)
                    if self.interrupted:
                        break
            except KeyboardInterrupt:
                if first is None:
                    raise
                self.interrupted = True
            assert first is not None
            # A run that was cut short would drag the mean down, so it counts only if it is all there is.
            finished = finished or {seeds[0]: first.metrics}
            means = mean_and_spread(list(finished.values()))
            whole = dataclasses.replace(first, metrics=means, seeds=tuple(finished))
            whole = self._insist(lambda: self._publish(whole))
            self._log(parent, whole, None)
        return whole

    def _graph_for(self, seed: int) -> LoadedGraph:
        return with_split(self.source, self.options, seed, self.options.coverage)

    def _record(
        self, classifier: Classifier[Any], loaded: LoadedGraph, runs: int = 1, parent: Run | None = None
    ) -> AbstractContextManager[Run]:
        settings = job_params(self.options) | {"runs": runs}
        return record_fit(self.tracker, classifier, loaded.graph, settings, parent)

    def _fit(self, classifier: Classifier[Any], loaded: LoadedGraph, run: Run) -> Outcome:
        graph, seed = loaded.graph, classifier.options.seed
        plan, fitted_on = planned(graph, self.options, classifier)
        arguments = task_arguments(self.options) | fit_arguments(classifier, self.options, self.parallel)
        title = f"Training {classifier.name}" + (f", seed {seed}" if self.options.runs > 1 else "")
        # Calibration that was asked for comes after the refits, so as to share them.
        asked = self.options.calibrate
        at_once = None if asked is None else False
        refitted, trained = None, False
        try:
            with self.progress(title, classifier.options.epochs) as update:

                def on_epoch(epoch: int, record: Record) -> None:
                    run.log_epoch(epoch, record)
                    shown = [name for name in ("loss", "val_accuracy") if name in record]
                    update(epoch, "  ".join(f"{name} {record[name]:.3f}" for name in shown))

                classifier.fit(fitted_on, on_epoch=on_epoch, calibrate=at_once, **arguments)
                trained, classifier.coverage_ = True, self.options.coverage
            self.interrupted = classifier.history_.stop_reason == "interrupted"
            if plan and plan.refits and not self.interrupted:
                title = f"Judging the model with {plan.refits} refit{'s' * (plan.refits > 1)}"
                with self.progress(title, plan.refits * classifier.options.epochs) as update:
                    completed = task_of(classifier).completed(plan, graph)
                    shared = classifier.refit_arguments
                    refitted = cross_fit(classifier, graph, completed, update, calibrate=at_once, **shared)
            if asked and not self.interrupted:
                calibration = classifier.calibrate(fitted_on, refitted).calibration_
                refitted = refitted and refitted.calibrated(calibration)
            if refitted:
                classifier.record_errors(fitted_on, refitted)
        except KeyboardInterrupt:
            if not trained:
                raise
            self.interrupted = True
        return self._insist(lambda: assess(classifier, loaded, self.options, plan, refitted))

    def _insist(self, step: Callable[[], T]) -> T:
        """Start the step again after a Ctrl-C, which would lose a fitted model. A second gets through."""
        try:
            return step()
        except KeyboardInterrupt:
            self.interrupted = True
            return step()

    def _write(self, outcome: Outcome, place: Path) -> Outcome:
        outcome = dataclasses.replace(outcome, interrupted=self.interrupted, job=job_params(self.options))
        return_freed_memory()
        write_outcome(outcome, place)
        return outcome

    def _write_run(self, outcome: Outcome, place: Path) -> Outcome:
        with atomic_directory(place) as folder:
            return self._write(outcome, folder)

    def _publish(self, outcome: Outcome) -> Outcome:
        outcome = self._write(dataclasses.replace(outcome, origin=self.origin), self.draft)
        self.folder.publish(self.draft)
        return outcome

    def _log(self, run: Run, outcome: Outcome, files: Path | None) -> None:
        if self.interrupted:
            run.mark_interrupted()
        run.log_metrics(outcome.measured)
        if files:
            self._log_files(run, outcome, files)
        else:
            run.log_files(self.draft / name for name in FILES)

    def _log_files(self, run: Run, outcome: Outcome, files: Path) -> None:
        run.log_artifacts(files)
        run.log_model(files / MODEL, outcome)


def fit_and_report(
    classifier: Classifier[Any],
    graph: Any,
    *,
    tracker: Tracker | None = None,
    progress: Progress = _no_progress,
    parallel: bool = False,
    origin: Origin | None = None,
    **options: Any,
) -> Outcome:
    """Do what the fit command does: fit ``classifier``, judge it and write the files.

    Ctrl-C after the first epoch writes the best model so far and returns with ``interrupted`` set.

    Args:
        graph: a Graph, a LoadedGraph, or anything that ``as_graph`` takes.
        tracker: from ``open_tracker``. Without one, nothing is recorded in MLflow.
        progress: ``progress(description, total)`` gives a context whose value takes ``(completed, note)``.
        parallel: this is the first of torch.distributed's processes, and the others train alongside it.
        origin: the flags that the folder is to remember.
        options: the fields of RunOptions, such as ``out``, ``runs``, ``coverage`` and ``positive``.
    """
    settings = RunOptions.resolve(**options)
    seeds = settings.seeds(classifier.options)
    folder = ResultFolder(settings.out)
    folder.check([*fit_entries(seeds), *[ORIGIN_FILE] * bool(origin)])
    resolve_device(classifier.options.device)
    source = as_loaded(graph)
    if fitted_schema(source.graph.encoding):
        folder.check([SCHEMA_FILE])
    settings = with_implied_positive(settings, source.graph)
    check_task(source.graph, settings)
    with folder.draft() as draft:
        job = Job(source, settings, tracker or Tracker(), progress, folder, draft, parallel, origin)
        outcome = job.repeat(classifier, seeds) if len(seeds) > 1 else job.once(classifier)
    for seed in () if outcome.interrupted else seeds:
        checkpoint_of(settings, seed).unlink(missing_ok=True)
    return outcome
