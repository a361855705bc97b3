"""Logging a saved model as an MLflow pyfunc: a model from code, with no pickle."""

import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from pyro_gsnn.core.files import PathLike, scratch_folder
from pyro_gsnn.data.database.snapshot import write_snapshot
from pyro_gsnn.data.npz import write_npz
from pyro_gsnn.graph import Graph
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.serving.answers import answers
from pyro_gsnn.serving.new_rows import example_request
from pyro_gsnn.serving.requests import RequestReader
from pyro_gsnn.tracking.environment import pinned_requirements, zip_package
from pyro_gsnn.tracking.store import import_mlflow

_ENTRY = Path(__file__).with_name("pyfunc_entry.py")
_MOST_GRAPH_BYTES = 2**28  # past this, storing the graph with every run costs more than it is likely worth


def _is_small(graph: Graph) -> bool:
    matrices = [*(kind.features for kind in graph.kinds), *(relation.edges for relation in graph.relations)]
    sizes = (m.nbytes if isinstance(m, np.ndarray) else 8 * m.nnz for m in matrices if m is not None)
    return sum(sizes) <= _MOST_GRAPH_BYTES


def _write_data(graph: Graph, scratch: Path, with_graph: bool | None) -> dict[str, str]:
    """The graph, or with times the tables, by the name of its artifact; nothing if it is left out."""
    if graph.timeline:
        if with_graph is False or graph.timeline.snapshot is None:
            return {}
        write_snapshot(graph.timeline.snapshot, scratch / "tables")
        return {"tables": os.fspath(scratch / "tables")}
    if not (_is_small(graph) if with_graph is None else with_graph):
        return {}
    write_npz(graph.replace(labels=None, split=None), scratch / "graph.npz")
    return {"graph": os.fspath(scratch / "graph.npz")}


def _signature(outcome: Outcome, example: dict[str, Any]) -> Any:
    timeline = outcome.graph.timeline
    nodes = timeline.take(np.zeros(1, np.int64)) if timeline else ["new node"]
    answer = answers(outcome.classifier, nodes, outcome.prediction.take([0]))
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Hint: Inferred schema contains integer"
        )  # labels are never missing
        signature = import_mlflow().models.infer_signature(example, answer.to_dict("records"))
    # So marked, MLflow shows the signature and hands the input over as it came. Enforcing it would refuse
    # whole graphs, numbers as ids and nulls, and the model's own checks name a fault better.
    signature._is_signature_from_type_hint = True
    return signature


def _save_pyfunc(
    scratch: Path, model_folder: PathLike, outcome: Outcome, with_graph: bool | None, description: Any
) -> str:
    graph, folder = outcome.graph, os.fspath(scratch / "pyfunc")
    example = example_request(graph.timeline) if graph.timeline else RequestReader.of(graph).example()
    artifacts = {"model": os.fspath(model_folder)} | _write_data(graph, scratch, with_graph)
    artifacts["code"] = os.fspath(zip_package(scratch))
    import_mlflow().pyfunc.save_model(
        folder,
        python_model=os.fspath(_ENTRY),
        artifacts=artifacts,
        pip_requirements=pinned_requirements(),
        mlflow_model=description,
        signature=_signature(outcome, example),
        input_example=example,
    )
    return folder


def log_pyfunc(
    client: Any, run_id: str, name: str, model_folder: PathLike, outcome: Outcome, with_graph: bool | None
) -> None:
    """``mlflow.pyfunc.log_model`` through a client: the function itself needs a global store and run."""
    mlflow, experiment_id = import_mlflow(), client.get_run(run_id).info.experiment_id
    model_id = client.create_logged_model(experiment_id, name=name, source_run_id=run_id).model_id
    description = mlflow.models.Model(run_id=run_id, model_id=model_id)
    with scratch_folder(tempfile.gettempdir()) as scratch:
        folder = _save_pyfunc(scratch, model_folder, outcome, with_graph, description)
        client.log_model_artifacts(model_id, folder)
        # runs:/<id>/model finds a logged model only if it is called "model", and else the run's own folder.
        client.log_artifacts(run_id, folder, "model")
    client.log_outputs(run_id, [mlflow.entities.LoggedModelOutput(model_id, step=0)])
    client.finalize_logged_model(model_id, "READY")
