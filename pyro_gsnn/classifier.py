"""The protocol that GSNN and the baselines share."""

import dataclasses
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from scipy.special import entr
from torch import Tensor

from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.errors import InputError
from pyro_gsnn.files import PathLike
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.graph.structural import StructuralFeatures
from pyro_gsnn.options.base import ModelOptions
from pyro_gsnn.runtime import isolated, resolve_device
from pyro_gsnn.saving import read_model, write_model
from pyro_gsnn.training import EpochCallback, History

OptionsT = TypeVar("OptionsT", bound=ModelOptions)


@dataclass(frozen=True, eq=False)
class Prediction:
    """Class probabilities (nodes, classes), and the part of each entropy that lies between draws."""

    probabilities: np.ndarray
    mutual_information: np.ndarray

    @classmethod
    def point(cls, probabilities: Tensor) -> Self:
        """From a model that makes one draw."""
        return cls(probabilities.cpu().contiguous().numpy(), np.zeros(len(probabilities), np.float32))

    @property
    def entropy(self) -> np.ndarray:
        """In nats."""
        return entr(self.probabilities).sum(axis=1)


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
    """

    name: ClassVar[str]
    options_type: ClassVar[type[ModelOptions]]
    options: OptionsT

    def __init__(self, **options: Any) -> None:
        self.options = self.options_type.resolve(**options)  # type: ignore[assignment]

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

    def fit(self, graph: Any, *, on_epoch: EpochCallback | None = None) -> Self:
        """Train on a Graph, or on anything that ``as_graph`` takes. ``on_epoch(epoch, metrics)`` sees progress.

        Ctrl-C keeps the best model so far and sets ``history_.stop_reason`` to "interrupted".
        """
        started = time.perf_counter()
        graph = as_graph(graph).for_fitting()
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
        self._structural = StructuralFeatures.fit(graph) if graph.features is None else None
        graph = self.with_features(graph)
        self.num_features_ = graph.num_features
        with isolated(self.options.seed, self.device_), torch.enable_grad():
            self.history_ = self._fit(graph, on_epoch)
        self.fit_seconds_ = time.perf_counter() - started
        return self

    def with_features(self, graph: Graph) -> Graph:
        """The graph with the features that this model reads: structural ones if it was fitted without any."""
        return graph.replace(features=self._structural.transform(graph)) if self._structural else graph

    def predict_distribution(self, graph: Any) -> Prediction:
        """Probabilities and uncertainty for every node. The graph may have grown, and needs no labels."""
        self._require_fitted()
        graph = self.with_features(as_graph(graph, encoding=self.encoding_))
        if graph.num_features != self.num_features_:
            raise InputError(
                f"The model was fitted on {self.num_features_} features but this graph has "
                f"{graph.num_features}. Give the same features; for tables, pass encoding=model.encoding_."
            )
        with isolated(self.options.seed, self.device_), torch.no_grad():
            return self._predict(graph.replace(labels=None, split=None, classes=self.classes_))

    def predict_proba(self, graph: Any) -> np.ndarray:
        """Class probabilities, one row a node, with columns in the order of ``classes_``."""
        return self.predict_distribution(graph).probabilities

    def predict(self, graph: Any) -> np.ndarray:
        """Each node's most probable class, as an entry of ``classes_``."""
        best = self.predict_proba(graph).argmax(axis=1)
        return self.classes_[best]

    def clone(self, **changes: Any) -> Self:
        """An unfitted classifier with the same options, but for ``changes``."""
        current = {spec.name: getattr(self.options, spec.name) for spec in dataclasses.fields(self.options)}
        return type(self)(**(current | changes))

    def save(self, path: PathLike) -> None:
        """Write the model as a folder of JSON and safetensors."""
        self._require_fitted()
        tensors = {f"model.{name}": tensor for name, tensor in self._state().items()}
        if self._structural:
            parts = vars(self._structural)
            tensors |= {f"structural.{name}": torch.from_numpy(part) for name, part in parts.items()}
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
        structural = {name: part.numpy() for name, part in under_prefix(tensors, "structural.").items()}
        self._structural = StructuralFeatures(**structural) if structural else None
        with isolated(self.options.seed, self.device_):
            self._restore({name: t.to(self.device_) for name, t in under_prefix(tensors, "model.").items()})
        return self

    def _require_fitted(self) -> None:
        if not hasattr(self, "history_"):
            raise InputError(f"This {type(self).__name__} is not fitted. Call fit or load first.")


def under_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The tensors whose names start with ``prefix``, without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _class_array(classes: Any) -> np.ndarray:
    numbered = all(isinstance(name, int) for name in classes)
    return np.array(classes, dtype=np.int64 if numbered else object)
