"""Runs, logged in batches through MlflowClient. Once a store is open, no failure of it raises."""

import json
import numbers
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from pyro_gsnn.core.files import PathLike, scratch_folder
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.core.text import safe_key, safe_texts, safe_value
from pyro_gsnn.tracking import writing
from pyro_gsnn.tracking.naming import LONGEST_NAME, model_name
from pyro_gsnn.tracking.store import Store, StoreDown
from pyro_gsnn.tracking.writing import PARENT_TAG

if TYPE_CHECKING:
    from pyro_gsnn.reporting.outcome import Outcome

T = TypeVar("T")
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
        self._prepared_run: str | None = None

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
        self._start(run, safe_texts(params or {}), safe_texts(labels))
        try:
            run._flush()  # so that a run that is killed outright still shows its settings
            yield run
        except BaseException as error:
            run._spoil("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        finally:
            run._end()

    def _start(self, run: "Run", params: dict[str, str], tags: dict[str, str]) -> None:
        prepared, self._prepared_run = self._prepared_run, None
        if not prepared:
            run.id = self.attempt("the run", writing.create_run, self.experiment_id, run.name, tags)
            run._params = params
        elif (typed := self.attempt("the run", writing.take_over_run, prepared, run.name)) is not None:
            run.id, run._tags = prepared, tags
            # `mlflow run` has logged its parameters as typed, and MLflow refuses a second spelling.
            run._params = {key: text for key, text in params.items() if key not in typed}

    def recent_names(self) -> list[str]:
        """The names of the experiment's latest runs, without the children of others."""
        return self.attempt("the name", writing.recent_names, self.experiment_id) or []

    def attempt(
        self, what: str, action: Callable[..., T], *arguments: Any, seconds: int | None = None
    ) -> T | None:
        """The result of ``action(client, *arguments)``; None if it fails."""
        with self.guarded(what):
            if self.store and not self._down:
                return self.store.send(action, *arguments, seconds=seconds)
        return None

    @contextmanager
    def guarded(self, what: str) -> Iterator[None]:
        """A failure in the block becomes one of the ``problems``. A dead server is not tried again."""
        try:
            yield
        except StoreDown as error:
            assert self.store
            self._down = True
            self.problems.append(
                f"The MLflow server {self.store} stopped answering ({self.store.explain(error)}); "
                "nothing more was recorded."
            )
        except Exception as error:
            assert self.store
            problem = f"MLflow could not record {what} in {self.store}: {self.store.explain(error)}."
            self.problems += [problem] * (problem not in self.problems)


class Run:
    """One MLflow run. ``id`` is None when nothing is recorded."""

    def __init__(self, tracker: Tracker, parent: "Run | None", name: str) -> None:
        self.id: str | None = None
        self.name = name
        self._tracker, self._parent = tracker, parent
        self._status = "FINISHED"
        self._points: list[writing.Point] = []
        self._params: dict[str, str] = {}
        self._tags: dict[str, str] = {}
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
        paths = [path for each in files.values() for path in each]
        fields = {
            "name": safe_value(name)[:LONGEST_NAME],
            "digest": digest,
            "source_type": "local" if paths else "code",
            "source": json.dumps({"uri": safe_value(paths[0])} if paths else {"tags": {}}),
            # A source has room for one path, so the profile, which the UI shows beside it, lists them all.
            "profile": json.dumps({**profile, "files": files} if files else profile),
        }
        if self.id:
            self._tracker.attempt("the data set", writing.log_dataset, self.id, fields)

    def log_files(self, files: Iterable[PathLike]) -> None:
        """Copy these files to the run."""
        self._upload("the outputs", writing.log_files, [os.fspath(file) for file in files])

    def log_artifacts(self, folder: PathLike) -> None:
        """Copy the content of ``folder`` to the run."""
        self._upload("the outputs", writing.log_folder, os.fspath(folder))

    def log_model(self, model_folder: PathLike, outcome: "Outcome") -> None:
        """Log the outcome's saved model as a pyfunc, which loads from ``runs:/<id>/model``."""
        if not self.id:
            return
        from pyro_gsnn.tracking.packaging import as_pyfunc  # reading runs needs no torch

        with self._tracker.guarded("the model"), scratch_folder(tempfile.gettempdir()) as scratch:
            pyfunc = as_pyfunc(model_folder, outcome, self._tracker.log_graph, scratch)
            self._upload("the model", writing.log_pyfunc, model_name(self.name), pyfunc, scratch)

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

    def _upload(self, what: str, action: Callable[..., object], *arguments: Any) -> None:
        if self.id:
            self._flush()  # so that a short call finds out whether the server is still there
            self._tracker.attempt(what, action, self.id, *arguments, seconds=_UPLOAD_SECONDS)

    def _flush(self) -> None:
        keys = {name: safe_key(name) for name in {point[0] for point in self._points}}
        batch = [(keys[name], *rest) for name, *rest in self._points], self._params, self._tags
        self._points, self._params, self._tags = [], {}, {}
        if (
            self.id
            and any(batch)
            and not self._tracker.attempt("the metrics", writing.log_batch, self.id, *batch)
        ):
            self.mark_failed()
        self._next_flush = time.monotonic() + _FLUSH_SECONDS

    def _end(self) -> None:
        if self.id:
            self._flush()
            self._tracker.attempt("the status", writing.end_run, self.id, self._status)


def open_tracker(
    options: TrackingOptions, source: Mapping[str, Any] | None = None, store: Store | None = None
) -> Tracker:
    """Check the store and find or create the experiment; an InputError if that can't be done.

    Under ``mlflow run``, which sets MLFLOW_RUN_ID, the first run is the one that it prepared.

    Args:
        source: params that say where the graph came from.
        store: from ``store_beside``. By default MLflow runs in this process.
    """
    if options.no_tracking:
        return Tracker()
    store, prepared = store or Store(options.uri), os.environ.get("MLFLOW_RUN_ID")
    tracker = Tracker(store, options.tag, source, options.log_graph)
    tracker.experiment_id = store.apply(writing.open_experiment, safe_value(options.experiment), prepared)
    tracker._prepared_run = prepared
    return tracker
