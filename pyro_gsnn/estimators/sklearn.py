"""The models as scikit-learn estimators, whose samples are the nodes of one graph."""

import copy
import dataclasses
from abc import ABC, abstractmethod
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import check_is_fitted

from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.registry import MODELS, make_model, options_class
from pyro_gsnn.graph import UNKNOWN


@cache
def _option_names(*models: str) -> frozenset[str]:
    return frozenset(spec.name for model in models for spec in dataclasses.fields(options_class(model)))


def _id_text(node: Any) -> str:
    """Many of scikit-learn's steps turn whole numbers into floats."""
    return str(int(node) if isinstance(node, float | np.floating) and node.is_integer() else node)


def _rows(ids: pd.Index, X: Any) -> np.ndarray:
    nodes = check_array(X, dtype=None, ensure_2d=False, input_name="X")
    if nodes.shape[1:] not in ((), (1,)):
        raise InputError(
            f"X has {nodes.shape[1]} features, but it must be one column of node ids. "
            "The features come from the graph."
        )
    texts = list(map(_id_text, nodes.ravel()))
    rows = ids.get_indexer(texts)
    if len(missing := np.flatnonzero(rows < 0)):
        raise InputError(
            f"The graph has no node {texts[missing[0]]!r}. X must hold its node ids, such as {ids[0]!r}."
        )
    return rows


def _node_means(rows: np.ndarray, values: np.ndarray, num_nodes: int) -> np.ndarray:
    """NaN for a node that isn't in ``rows``. Resampling repeats nodes."""
    means = pd.DataFrame(values.astype(np.float64)).groupby(rows).mean().reindex(range(num_nodes))
    return means.to_numpy().reshape(num_nodes, *values.shape[1:])


def _commonest(rows: np.ndarray, codes: np.ndarray, num_nodes: int) -> np.ndarray:
    votes = sp.csr_array((np.ones(len(rows)), (rows, codes)), shape=(num_nodes, codes.max() + 1))
    labels, voted = np.full(num_nodes, UNKNOWN), np.unique(rows)
    labels[voted] = votes[voted].argmax(axis=1).ravel()  # scipy 1.13 gives a column
    return labels


class _NodeEstimator(BaseEstimator, ABC):
    """Fits on the whole graph with the labels in ``y`` alone, and predicts by looking nodes up.

    Attributes after ``fit``:
        model_: the fitted pyro_gsnn model, to save or to explain.
        prediction_: its prediction for every node of the graph.
    """

    def __init__(
        self, graph: Any, seed: int = 0, *, model: str = "gsnn", calibrate: bool | None = None, **options: Any
    ) -> None:
        self.graph = graph
        self.seed = seed
        self.model = model
        self.calibrate = calibrate
        self._constructor_options = tuple(options)  # so that fit can refuse a misspelt one
        self.__dict__.update(options)

    @property
    def _options(self) -> dict[str, Any]:
        """The model's options that were set, by the constructor, by ``set_params`` or as attributes."""
        names = (_option_names(*MODELS) | {*self._constructor_options}) - {"seed"}
        return {name: value for name, value in vars(self).items() if name in names}

    def __getattr__(self, name: str) -> Any:
        """An option that was not set reads as the value that a fit would use."""
        model = vars(self).get("model")
        if model in MODELS and name in _option_names(model):
            return getattr(options_class(model).resolve(**self._options), name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The named arguments, and those of the model's options that were set."""
        return super().get_params(deep=False) | self._options

    def set_params(self, **params: Any) -> Self:
        """Also takes any option of the model."""
        options = {name: params.pop(name) for name in params.keys() - self._get_param_names()}
        for name in sorted(options.keys() - self._options.keys()):
            model = params.get("model", self.model)
            if name not in _option_names(model):
                raise InputError(f"Invalid parameter {name!r}: the model {model} has no such option.")
        self.__dict__.update(options)
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        """Clones share the graph, which may be large and is never changed."""
        bare = copy.copy(self).set_params(graph=None)
        return BaseEstimator.__sklearn_clone__(bare).set_params(graph=self.graph)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    @abstractmethod
    def _labelling(self, rows: np.ndarray, y: Any, num_nodes: int) -> dict[str, Any]:
        """The task, labels and classes of a Graph."""

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on the whole graph, with these labels alone.

        Args:
            X: (n,) or (n, 1) node ids, or row numbers if the graph has no ids.
            y: (n,) their classes or numbers, or (n, classes) 0 and 1 for several labels a node.
        """
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        graph = as_graph(self.graph)
        ids = pd.Index(graph.ids, dtype=object)
        rows = _rows(ids, X)
        y = check_array(y.toarray() if sp.issparse(y) else y, dtype=None, ensure_2d=False, input_name="y")
        check_consistent_length(rows, y)
        graph = graph.replace(split=None, **self._labelling(rows, y, graph.num_nodes))
        model = make_model(self.model, seed=self.seed, **self._options).fit(graph, calibrate=self.calibrate)
        self.model_, self.prediction_, self._ids = model, model.predict_distribution(graph), ids
        self.n_features_in_ = 1
        return self

    def _prediction_for(self, X: Any) -> Any:
        check_is_fitted(self, "prediction_")
        return self.prediction_.take(_rows(self._ids, X))


class NodeClassifier(ClassifierMixin, _NodeEstimator):
    """Classifies nodes. ``y`` has a class for each node of ``X``, or a row of 0 and 1 for several labels.

    Args:
        graph: a Graph, or anything that ``as_graph`` takes. Its own labels and split are never read.
        model: a name that ``--model`` takes.
        calibrate: as in ``Classifier.fit``.
        options: those of the model, such as ``epochs``. They are parameters and attributes like the others.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _labelling(self, rows: np.ndarray, y: Any, num_nodes: int) -> dict[str, Any]:
        check_classification_targets(y)
        if is_multilabel(y):
            self.classes_ = np.arange(y.shape[1])
            return {
                "task": "multi-label",
                "labels": _node_means(rows, y, num_nodes).round(),
                "classes": self.classes_,
            }
        self.classes_, codes = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        names = self.classes_ if self.classes_.dtype.kind in "iu" else self.classes_.astype(str)
        return {"task": "class", "labels": _commonest(rows, codes, num_nodes), "classes": names}

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, classes) probabilities for the nodes in ``X``, with columns in the order of ``classes_``.

        With several labels a node, rows need not add up to 1.
        """
        return self._prediction_for(X).probabilities.astype(np.float64)

    def predict(self, X: Any) -> np.ndarray:
        """The (n,) classes of the nodes in ``X``, or (n, classes) 0 and 1 for several labels a node."""
        prediction = self._prediction_for(X)
        if self.model_.task_ == "multi-label":
            return prediction.chosen.astype(np.int64)
        return self.classes_[prediction.probabilities.argmax(axis=1)]


class NodeRegressor(RegressorMixin, _NodeEstimator):
    """Predicts a number for each node. It takes the arguments of ``NodeClassifier``."""

    def _labelling(self, rows: np.ndarray, y: Any, num_nodes: int) -> dict[str, Any]:
        values = column_or_1d(y, dtype=np.float64, warn=True)
        return {"task": "number", "labels": _node_means(rows, values, num_nodes), "classes": ()}

    def predict(self, X: Any, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The (n,) values of the nodes in ``X``; with ``return_std``, also their standard deviations."""
        prediction = self._prediction_for(X)
        return (prediction.value, prediction.sd) if return_std else prediction.value
