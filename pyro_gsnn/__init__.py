"""Graph Stochastic Neural Networks as a Pyro program.

Names are imported on first use, so that ``--help`` never waits for torch.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyro_gsnn.backbones.pool.member import Member
    from pyro_gsnn.data.convert import as_graph
    from pyro_gsnn.data.database.load import read_database
    from pyro_gsnn.data.graph_files import read_graph
    from pyro_gsnn.data.named import load_dataset
    from pyro_gsnn.data.npz import read_npz, write_npz
    from pyro_gsnn.data.tables import read_tables
    from pyro_gsnn.errors import FitWarning, InputError, ReadingWarning
    from pyro_gsnn.estimators.classifier import Classifier
    from pyro_gsnn.estimators.gsnn import GSNN
    from pyro_gsnn.estimators.registry import load_model, make_model
    from pyro_gsnn.estimators.sklearn import NodeClassifier, NodeRegressor
    from pyro_gsnn.explanation.explainer import explain
    from pyro_gsnn.graph import Graph, Split, draw_split
    from pyro_gsnn.inference.guides import Guide
    from pyro_gsnn.inference.priors import Prior
    from pyro_gsnn.job.fit import fit_and_report
    from pyro_gsnn.job.predict import predict_and_report
    from pyro_gsnn.serving.new_nodes import NewNodePredictor
    from pyro_gsnn.serving.new_rows import NewRowPredictor
    from pyro_gsnn.training.checkpoint import Checkpointing
    from pyro_gsnn.uncertainty.active_learning import label_next
    from pyro_gsnn.uncertainty.conformal import set_aside
    from pyro_gsnn.uncertainty.intervals import prediction_intervals
    from pyro_gsnn.uncertainty.novel import novelty
    from pyro_gsnn.uncertainty.sets import prediction_sets
    from pyro_gsnn.uncertainty.suspects import suspect_labels

# Idle OpenMP threads spin by default, which slows a fit severalfold beside one busy process. OpenMP reads
# this once, when torch loads it.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

__version__ = "0.3.0"

_HOMES = {
    "GSNN": "estimators.gsnn",
    "Classifier": "estimators.classifier",
    "Checkpointing": "training.checkpoint",
    "Graph": "graph",
    "Guide": "inference.guides",
    "Member": "backbones.pool.member",
    "NewNodePredictor": "serving.new_nodes",
    "NewRowPredictor": "serving.new_rows",
    "NodeClassifier": "estimators.sklearn",
    "NodeRegressor": "estimators.sklearn",
    "Prior": "inference.priors",
    "InputError": "errors",
    "FitWarning": "errors",
    "ReadingWarning": "errors",
    "Split": "graph",
    "as_graph": "data.convert",
    "draw_split": "graph",
    "explain": "explanation.explainer",
    "fit_and_report": "job.fit",
    "label_next": "uncertainty.active_learning",
    "load_dataset": "data.named",
    "load_model": "estimators.registry",
    "make_model": "estimators.registry",
    "novelty": "uncertainty.novel",
    "predict_and_report": "job.predict",
    "prediction_intervals": "uncertainty.intervals",
    "prediction_sets": "uncertainty.sets",
    "read_database": "data.database.load",
    "read_graph": "data.graph_files",
    "read_npz": "data.npz",
    "read_tables": "data.tables",
    "set_aside": "uncertainty.conformal",
    "suspect_labels": "uncertainty.suspects",
    "write_npz": "data.npz",
}

__all__ = [
    "GSNN",
    "Checkpointing",
    "Classifier",
    "FitWarning",
    "Graph",
    "Guide",
    "InputError",
    "Member",
    "NewNodePredictor",
    "NewRowPredictor",
    "NodeClassifier",
    "NodeRegressor",
    "Prior",
    "ReadingWarning",
    "Split",
    "as_graph",
    "draw_split",
    "explain",
    "fit_and_report",
    "label_next",
    "load_dataset",
    "load_model",
    "make_model",
    "novelty",
    "predict_and_report",
    "prediction_intervals",
    "prediction_sets",
    "read_database",
    "read_graph",
    "read_npz",
    "read_tables",
    "set_aside",
    "suspect_labels",
    "write_npz",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
