"""Classifiers by the names that ``--model`` takes. Nothing is imported until one is made."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pyro_gsnn.core.files import PathLike
from pyro_gsnn.core.options.base import ModelOptions
from pyro_gsnn.errors import InputError

if TYPE_CHECKING:
    from pyro_gsnn.estimators.classifier import Classifier

_BASELINES = {
    "gcn": "GCN",
    "gat": "GAT",
    "sage": "GraphSAGE",
    "bgcn": "BGCN",
    "g3nn": "G3NN",
    "ggp": "GGP",
    "rgcn": "RGCN",
    "mlp": "MLP",
    "lp": "LabelPropagation",
    "trees": "Trees",
}
MODELS = ("gsnn", *_BASELINES)


def _class_name(model: str) -> str:
    if model not in MODELS:
        raise InputError(f"--model is {model!r}; choose from {', '.join(MODELS)}.")
    return _BASELINES.get(model, "GSNN")


def options_class(model: str) -> type[ModelOptions]:
    """The options of a model, without importing torch."""
    name = f"{_class_name(model)}Options"
    return getattr(
        import_module(f"pyro_gsnn.core.options.{'gsnn' if model == 'gsnn' else 'baselines'}"), name
    )


def model_class(model: str) -> "type[Classifier[Any]]":
    name = _class_name(model)
    return getattr(
        import_module(
            "pyro_gsnn.estimators.gsnn" if model == "gsnn" else f"pyro_gsnn.estimators.baselines.{model}"
        ),
        name,
    )


def make_model(model: str = "gsnn", **options: Any) -> "Classifier[Any]":
    """An unfitted model.

    Args:
        model: a name that ``--model`` takes.
        options: that model's options, such as ``seed``.
    """
    return model_class(model)(**options)


def load_model(path: PathLike, **options: Any) -> "Classifier[Any]":
    """A saved model of any kind.

    Args:
        path: the folder that ``save`` or ``fit --out`` wrote.
        options: override the saved ones, such as ``device``.
    """
    from pyro_gsnn.estimators.saving import read_model

    description, tensors = read_model(path)
    return model_class(description["model"]).from_saved(description, tensors, **options)
