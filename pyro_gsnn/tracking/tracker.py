"""Runs, logged in batches through MlflowClient. Once a store is open, no failure of it raises."""

import json
import numbers
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pyro_gsnn.core.files import PathLike
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.core.text import safe_key, safe_texts, safe_value
from pyro_gsnn.errors import InputError
from pyro_gsnn.tracking.naming import LONGEST_NAME, model_name
from pyro_gsnn.tracking.store import Store, StoreDown, import_mlflow

if TYPE_CHECKING:
    from pyro_gsnn.reporting.outcome import Outcome

PARENT_TAG = "mlflow.parentRunId"
# Tells MLflow's UI that the experiment holds training runs, and no traces of language models.
_KIND = "mlflow.experimentKind", "custom_model_development"
_RECENT = 50  # runs that a new name is told apart from: more than a screen of the list
_FLUSH_SECONDS = 10  # curves stay live, without a request for each epoch
_UPLOAD_SECONDS = 120  # of silence: a server may pass a large file on before it answers


class Tracker:
    """Starts runs in one experiment. Without a store it does nothing.

    Attributes:
        store: where the runs go; ``str(store)`` is its URI without any password.
        source: params that say where the graph came from, for the run of each fit.
        log_graph: whether a logged model holds its graph; None leaves that to the graph's size.
        problems: a sentence for each thing that could not be recorded.
    """

    def __init__(
        self,
        store: Store | None = None,
        tags: Mapping[str, Any] | None = None,
        source: Mapping[str, Any] | None = None,
        log_graph: bool | None = None,
    ) -> None:
        self.store = store
        self.source, self.log_graph = dict(source or {}), log_graph
        self.experiment_id = ""
        self.problems: list[str] = []
        self._tags = dict(tags or {})
        self._down = False
        self._prepared_run: Any = None

    @contextmanager
    def run(
        self,
        name: str,
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        parent: "Run | None" = None,
    ) -> Iterator["Run"]:
        """A run that ends FINISHED only if the block does; KILLED on an interruption, FAILED on an error."""
        run = Run(self, parent, safe_value(name)[:LONGEST_NAME])
        labels = self._tags | dict(tags or {}) | ({PARENT_TAG: parent.id} if parent and parent.id else {})
        self.attempt("the run", lambda client: self._start(client, run, params or {}, labels))
        try:
            run._flush()  # so that a run that is killed outright still shows its settings
            yield run
        except BaseException as error:
            run._spoil("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        finally:
            run._end()

    def _start(self, client: Any, run: "Run", params: Mapping[str, Any], tags: Mapping[str, Any]) -> None:
        entities, texts, labels = import_mlflow().entities, safe_texts(params), safe_texts(tags)
        prepared, self._prepared_run = self._prepared_run, None
        if prepared is None:
            run.id = client.create_run(self.experiment_id, tags=labels, run_name=run.name).info.run_id
            labels = {}
        else:
            run.id = prepared.info.run_id
            client.update_run(run.id, status="RUNNING", name=run.name)
            # `mlflow run` has logged its parameters as typed, and MLflow refuses a second spelling.
            texts = {key: text for key, text in texts.items() if key not in prepared.data.params}
        run._params = [entities.Param(*item) for item in texts.items()]
        run._tags = [entities.RunTag(*item) for item in labels.items()]

    def recent_names(self) -> list[str]:
        """The names of the experiment's latest runs, without the children of others."""
        runs: list[Any] = []
        self.attempt(
            "the name",
            lambda client: runs.extend(client.search_runs([self.experiment_id], max_results=_RECENT)),
        )
        return [run.info.run_name for run in runs if PARENT_TAG not in run.data.tags]

    def attempt(self, what: str, action: Callable[[Any], object], seconds: int | None = None) -> bool:
        """Run ``action(client)`` and say whether it worked. A server that has died is not tried again."""
        store = self.store
        if store is None or self._down:
            return False
        try:
            store.call(lambda: action(store.client), seconds)
        except StoreDown as error:
            self._down = True
            self.problems.append(
                f"The MLflow server {store} stopped answering ({store.explain(error)}); "
                "nothing more was recorded."
            )
        except Exception as error:
            problem = f"MLflow could not record {what} in {store}: {store.explain(error)}."
            self.problems += [problem] * (problem not in self.problems)
        else:
            return True
        return False


class Run:
    """One MLflow run. ``id`` is None when nothing is recorded."""

    def __init__(self, tracker: Tracker, parent: "Run | None", name: str) -> None:
        self.id: str | None = None
        self.name = name
        self._tracker, self._parent = tracker, parent
        self._status = "FINISHED"
        self._points: list[tuple[str, float, int, int]] = []
        self._params: list[Any] = []
        self._tags: list[Any] = []
        self._next_flush = time.monotonic() + _FLUSH_SECONDS
        self._last_epoch = 0
        self._curves: set[str] = set()

    def log_epoch(self, epoch: int, record: Mapping[str, Any]) -> None:
        """Add a point to each curve. Points are sent every few seconds."""
        self._last_epoch = max(self._last_epoch, epoch)
        self._curves.update(record)
        self._add(record, epoch)
        if time.monotonic() > self._next_flush:
            self._flush()

    def log_metrics(self, metrics: Mapping[str, Any]) -> None:
        """Log final figures; entries that aren't numbers are skipped.

        MLflow draws a metric of step 0 as a bar. It shows a curve's latest step as its value, so a figure
        that has a curve goes one step past it.
        """
        for name, value in metrics.items():
            self._add({name: value}, self._last_epoch + 1 if name in self._curves else 0)

    def log_dataset(
        self, name: str, digest: str, files: Mapping[str, list[str]], profile: Mapping[str, Any]
    ) -> None:
        """Log the graph as the run's input. ``files`` are the paths that it was read from, by their role."""

        def send(client: Any) -> None:
            entities = import_mlflow().entities
            paths = [path for each in files.values() for path in each]
            kind = "local" if paths else "code"
            source: dict[str, Any] = {"uri": safe_value(paths[0])} if paths else {"tags": {}}
            # A source has room for one path, so the profile, which the UI shows beside it, lists them all.
            described = json.dumps({**profile, "files": files} if files else profile)
            dataset = entities.Dataset(
                safe_value(name)[:LONGEST_NAME], digest, kind, json.dumps(source), profile=described
            )
            context = entities.InputTag("mlflow.data.context", "training")
            client.log_inputs(self.id, [entities.DatasetInput(dataset, [context])])

        if self.id:
            self._tracker.attempt("the data set", send)

    def log_files(self, files: Iterable[PathLike]) -> None:
        """Copy these files to the run."""
        self._upload(
            "the outputs", lambda client: [client.log_artifact(self.id, os.fspath(f)) for f in files]
        )

    def log_artifacts(self, folder: PathLike) -> None:
        """Copy the content of ``folder`` to the run."""
        self._upload("the outputs", lambda client: client.log_artifacts(self.id, os.fspath(folder)))

    def log_model(self, model_folder: PathLike, outcome: "Outcome") -> None:
        """Log the outcome's saved model as a pyfunc, which loads from ``runs:/<id>/model``."""

        def send(client: Any) -> None:
            from pyro_gsnn.tracking.packaging import log_pyfunc  # reading runs needs no torch

            name, with_graph = model_name(self.name), self._tracker.log_graph
            log_pyfunc(client, str(self.id), name, model_folder, outcome, with_graph)

        self._upload("the model", send)

    def mark_interrupted(self) -> None:
        """End this run, and its parent, as KILLED."""
        self._spoil("KILLED")

    def mark_failed(self) -> None:
        """End this run, and its parent, as FAILED."""
        self._spoil("FAILED")

    def _spoil(self, status: str) -> None:
        self._status = status
        if self._parent:
            self._parent._spoil(status)

    def _add(self, values: Mapping[str, Any], step: int) -> None:
        if self.id:
            now = int(time.time() * 1000)
            numeric = {name: value for name, value in values.items() if isinstance(value, numbers.Real)}
            self._points += [(name, float(value), now, step) for name, value in numeric.items()]

    def _upload(self, what: str, action: Callable[[Any], object]) -> None:
        if self.id:
            self._flush()  # so that a short call finds out whether the server is still there
            self._tracker.attempt(what, action, _UPLOAD_SECONDS)

    def _flush(self) -> None:
        points, params, tags = self._points, self._params, self._tags
        self._points, self._params, self._tags = [], [], []

        def send(client: Any) -> None:
            metric = import_mlflow().entities.Metric
            keys = {name: safe_key(name) for name in {point[0] for point in points}}
            client.log_batch(self.id, [metric(keys[name], *rest) for name, *rest in points], params, tags)

        if (points or params or tags) and not self._tracker.attempt("the metrics", send):
            self.mark_failed()
        self._next_flush = time.monotonic() + _FLUSH_SECONDS

    def _end(self) -> None:
        if self.id:
            self._flush()
            self._tracker.attempt("the status", lambda client: client.set_terminated(self.id, self._status))


def _experiment_id(store: Store, name: str) -> str:
    client = store.client
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        # Beside a local store, rather than under whichever folder is current.
        artifacts = (store.file.parent / "mlruns").as_uri() if store.file else None
        try:
            return client.create_experiment(name, artifact_location=artifacts, tags=dict([_KIND]))
        except Exception:
            # Another client of the same server may have won the race.
            if (experiment := client.get_experiment_by_name(name)) is None:
                raise
    if experiment.lifecycle_stage != "active":
        raise InputError(
            f"The MLflow experiment {name!r} was deleted. Restore it or give another --experiment."
        )
    return experiment.experiment_id


def open_tracker(options: TrackingOptions, source: Mapping[str, Any] | None = None) -> Tracker:
    """Check the store and find or create the experiment; an InputError if that can't be done.

    Under ``mlflow run``, which sets MLFLOW_RUN_ID, the first run is the one that it prepared.
    """
    if options.no_tracking:
        return Tracker()
    store = Store(options.uri)
    tracker = Tracker(store, options.tag, source, options.log_graph)
    with store.opening("Start or repair it, give another --tracking-uri, or use --no-tracking."):
        if prepared := os.environ.get("MLFLOW_RUN_ID"):
            tracker._prepared_run = store.call(lambda: store.client.get_run(prepared))
            tracker.experiment_id = tracker._prepared_run.info.experiment_id
        else:
            tracker.experiment_id = store.call(lambda: _experiment_id(store, safe_value(options.experiment)))
    return tracker
