"""The protocol that GSNN and the baselines share."""

import dataclasses
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.core.files import PathLike
from pyro_gsnn.core.options.base import ModelOptions
from pyro_gsnn.core.runtime import isolated, resolve_device
from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.inputs import InputTransform
from pyro_gsnn.estimators.saving import read_model, write_model
from pyro_gsnn.evaluation.calibration import ENOUGH_LABELS, Calibration
from pyro_gsnn.evaluation.held_out import HeldOut, cross_fit, plan_refits
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.graph.given_labels import GivenLabels
from pyro_gsnn.nn.state import arrays_under, under_prefix
from pyro_gsnn.training.loop import EpochCallback, History

OptionsT = TypeVar("OptionsT", bound=ModelOptions)


class Classifier(ABC, Generic[OptionsT]):
    """Labels the nodes of a graph. Keyword arguments are the fields of the model's options.

    Attributes after ``fit``:
        classes_: the classes, in the order of ``predict_proba``'s columns.
        split_: the nodes that were used for training and validation (None once loaded from disk).
        history_: the metrics of each epoch, the epoch that was kept, and why the fit stopped.
        fit_seconds_: the time of preparation, training and validation.
        summary_: the model's own final figures, such as ``kl_z``.
        findings_: sentences on what the model inferred about the graph.
        encoding_: the graph's feature encoding, for reading later tables in the same way.
        calibration_: what rescales the probabilities; None if they are the model's own.
        coverage_: the level at which the commands make prediction sets; None for no sets.
        given_labels_: the fit's labels by node, for the uncertainty functions on a later graph.
    """

    name: ClassVar[str]
    options_type: ClassVar[type[ModelOptions]]
    answers_locally: ClassVar[bool] = True
    """Whether a node's answer follows from its surroundings alone, as explaining it needs."""
    options: OptionsT
    task_: str = "class"
    positive_: str | None = None
    held_out_: tuple[np.ndarray, Any] | None = None
    member_held_out_: Mapping[str, Any] = {}
    notes_: tuple[str, ...] | list[str] = ()

    @property
    def cross_fits(self) -> bool:
        """Whether ``fit`` will set ``held_out_``, so that the job need withhold no label from it."""
        return False

    def __init__(self, **options: Any) -> None:
        self.options = self.options_type.resolve(**options)  # type: ignore[assignment]

    def __init_subclass__(cls) -> None:
        """Lets ``help`` and editors show the options as the constructor's arguments."""
        if "options_type" in vars(cls):
            cls.__signature__ = cls.options_type.signature()  # type: ignore[attr-defined]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Every option, as the constructor takes it."""
        return {spec.name: getattr(self.options, spec.name) for spec in dataclasses.fields(self.options)}

    def __repr__(self) -> str:
        stated = ", ".join(f"{name}={value!r}" for name, value in self.options.stated().items())
        return f"{type(self).__name__}({stated})"

    @abstractmethod
    def _fit(self, graph: Graph, on_epoch: EpochCallback | None) -> History:
        """Train on a graph that has features, a split, and no label outside training and validation."""

    @abstractmethod
    def _predict(self, graph: Graph) -> Prediction:
        """Predict for a graph that has features and no labels."""

    @abstractmethod
    def _state(self) -> dict[str, Tensor]:
        """Everything that ``_predict`` needs."""

    @abstractmethod
    def _restore(self, state: dict[str, Tensor]) -> None:
        """Undo ``_state``; the options, ``classes_``, ``num_features_`` and ``device_`` are already set."""

    def fit(
        self, graph: Any, *, on_epoch: EpochCallback | None = None, calibrate: bool | None = None
    ) -> Self:
        """Train on a Graph, or on anything that ``as_graph`` takes.

        ``on_epoch(epoch, metrics)`` sees the progress.
        ``calibrate`` is by default on for GSNN's diffusion backbone alone, which needs no refit for it.
        Ctrl-C keeps the best model so far and sets ``history_.stop_reason`` to "interrupted".
        """
        return self._fit_by(lambda seen: self._fit(seen, on_epoch), graph, calibrate)

    def _fit_by(self, train: Callable[[Graph], History], graph: Any, calibrate: bool | None) -> Self:
        started = time.perf_counter()
        given = as_graph(graph)
        graph = given.for_fitting()
        taught = np.unique(graph.labels[graph.known_split.train])
        if len(taught) < 2:
            raise InputError(
                f"The training labels cover {len(taught)} class(es). Label nodes of at least two."
            )
        self.__dict__.pop("history_", None)
        self.device_ = resolve_device(self.options.device)
        self.classes_ = _class_array(graph.classes)
        self.split_: Split | None = graph.split
        self.encoding_: Mapping[str, Any] | None = graph.encoding
        self.summary_: dict[str, float] = {}
        self.findings_: list[str] = []
        self.calibration_: Calibration | None = None
        self.coverage_: float | None = None
        self.given_labels_: GivenLabels | None = GivenLabels.of(given)
        self._inputs = InputTransform.fit(graph, merges=True)
        graph = self._inputs(graph)
        self.num_features_ = graph.num_features
        with isolated(self.options.seed, self.device_), torch.enable_grad():
            self.history_ = train(graph)
        self.fit_seconds_ = time.perf_counter() - started
        try:
            if calibrate and self.history_.stop_reason != "interrupted":
                self.calibrate(given)
            elif calibrate is not False and self._calibrates_itself:
                self.calibration_ = self._calibration_without_refits(given.for_fitting())
        except KeyboardInterrupt:
            self.history_ = dataclasses.replace(self.history_, stop_reason="interrupted")
        return self

    def calibrate(self, graph: Any, refitted: HeldOut | None = None) -> Self:
        """Set ``calibration_`` from the fit's graph: on 30 or more validation labels, or else by refits.

        ``refitted`` spares the refits, if ``cross_fit`` made them with ``calibrate=False``. Where no class
        has two labels, no refit is possible, and most models stay as they are.
        """
        self.require_fitted()
        graph = as_graph(graph, encoding=self.encoding_).for_fitting()
        if graph.class_names != [str(name) for name in self.classes_]:
            raise InputError("The graph's classes are not the model's. Give the graph of the fit.")
        if len(graph.known_split.val) < ENOUGH_LABELS and (plan := plan_refits(graph, self.options.seed)):
            refitted = refitted or cross_fit(self, graph, plan, calibrate=False)
            self.calibration_ = Calibration.fit(refitted.probabilities, refitted.labels, "cross-fitted")
        else:
            self.calibration_ = self._calibration_without_refits(graph) or self.calibration_
        return self

    @property
    def _calibrates_itself(self) -> bool:
        """Whether a fit is calibrated unless that is refused."""
        return False

    def _calibration_without_refits(self, graph: Graph) -> Calibration | None:
        if not len(val := graph.known_split.val):
            return None
        return Calibration.fit(self._uncalibrated(graph).probabilities[val], graph.labels[val], "validation")

    def embed(self, graph: Any) -> np.ndarray | None:
        """A label-free (nodes, width) embedding of the features, if the model has one."""
        return None

    def with_features(self, graph: Graph) -> Graph:
        """The graph with the features that this model reads: structural ones if it was fitted without any."""
        return self._inputs.with_features(graph)

    def predict_distribution(self, graph: Any) -> Prediction:
        """Probabilities and uncertainty for every node. The graph may have grown, and needs no labels."""
        prediction = self._uncalibrated(graph)
        return prediction.calibrated(self.calibration_) if self.calibration_ else prediction

    def _uncalibrated(self, graph: Any) -> Prediction:
        graph = self._as_graph(graph)
        unlabelled = self._model_input(graph).replace(labels=None, split=None, classes=self.classes_)
        with isolated(self.options.seed, self.device_), torch.no_grad():
            return self._predict(unlabelled).take(slice(graph.num_nodes))

    def _as_graph(self, graph: Any) -> Graph:
        self.require_fitted()
        return as_graph(graph, encoding=self.encoding_)

    def _taught(self, graph: Graph) -> Graph:
        """The graph with the fit's labels in place of its own."""
        if self.given_labels_ is None:
            return graph.replace(labels=None, split=None, classes=self.classes_)
        return self.given_labels_.restored(graph, self.classes_)

    def _model_input(self, graph: Any) -> Graph:
        graph = self._inputs(self._as_graph(graph))
        if graph.encoding and self.encoding_ and _blocks(graph.encoding) != _blocks(self.encoding_):
            raise InputError(
                "This graph's columns were turned into features in another way than the fit's were. "
                "Read the tables again with encoding=model.encoding_."
            )
        if graph.num_features != self.num_features_:
            raise InputError(
                f"The model was fitted on {self.num_features_} features but this graph has "
                f"{graph.num_features}. Give the same features; for tables, pass encoding=model.encoding_."
            )
        return graph

    def predict_proba(self, graph: Any) -> np.ndarray:
        """Class probabilities, one row a node, with columns in the order of ``classes_``."""
        return self.predict_distribution(graph).probabilities

    def predict(self, graph: Any) -> np.ndarray:
        """Each node's most probable class, as an entry of ``classes_``."""
        best = self.predict_proba(graph).argmax(axis=1)
        return self.classes_[best]

    def clone(self, **changes: Any) -> Self:
        """An unfitted classifier with the same options, but for ``changes``. A new preset applies."""
        kept = self.options.kept_under(changes)
        return type(self)(**(kept | changes))

    def save(self, path: PathLike) -> None:
        """Write the model as a folder of JSON and safetensors."""
        self.require_fitted()
        tensors = {f"model.{name}": tensor for name, tensor in self._state().items()}
        given = vars(self.given_labels_) if self.given_labels_ else {}
        tensors |= self._inputs.state() | {
            f"given.{name}": torch.from_numpy(part) for name, part in given.items()
        }
        description = {
            "model": self.name,
            "options": self.options.to_dict() | {"device": "auto"},
            "classes": self.classes_.tolist(),
            "num_features": self.num_features_,
            "encoding": self.encoding_,
            "summary": self.summary_,
            "findings": self.findings_,
            "history": dataclasses.asdict(self.history_),
            "fit_seconds": self.fit_seconds_,
            "calibration": self.calibration_ and dataclasses.asdict(self.calibration_),
            "coverage": self.coverage_,
        }
        write_model(path, description, tensors)

    @classmethod
    def load(cls, path: PathLike, **options: Any) -> Self:
        """Read a saved model. ``options``, such as ``device``, override the saved ones."""
        description, tensors = read_model(path)
        if description["model"] != getattr(cls, "name", None):
            raise InputError(f"{path} holds a {description['model']} model. Open it with load_model.")
        return cls.from_saved(description, tensors, **options)

    @classmethod
    def from_saved(cls, description: dict[str, Any], tensors: dict[str, Tensor], **options: Any) -> Self:
        """Rebuild from what ``read_model`` returned."""
        self = cls(**(description["options"] | options))
        self.device_ = resolve_device(self.options.device)
        self.classes_ = _class_array(description["classes"])
        self.split_ = None
        self.num_features_ = description["num_features"]
        self.encoding_ = description["encoding"]
        self.summary_ = description["summary"]
        self.findings_ = description["findings"]
        self.history_ = History(**description["history"])
        self.fit_seconds_ = description["fit_seconds"]
        # A saved model need not have these three parts.
        calibration, given = description.get("calibration"), arrays_under(tensors, "given.")
        self.calibration_ = Calibration(**calibration) if calibration else None
        self.coverage_ = description.get("coverage")
        self.given_labels_ = GivenLabels(**given) if given else None
        self._inputs = InputTransform.from_state(tensors, merges=True)
        with isolated(self.options.seed, self.device_):
            self._restore({name: t.to(self.device_) for name, t in under_prefix(tensors, "model.").items()})
        return self

    def require_fitted(self) -> None:
        if not hasattr(self, "history_"):
            raise InputError(f"This {type(self).__name__} is not fitted. Call fit or load first.")


def _blocks(encoding: Mapping[str, Any]) -> str:
    """As text, since a saved encoding has lists where a new one may have tuples."""
    return json.dumps(encoding.get("blocks"), sort_keys=True)


def _class_array(classes: Any) -> np.ndarray:
    numbered = all(isinstance(name, int) for name in classes)
    return np.array(classes, dtype=np.int64 if numbered else object)
