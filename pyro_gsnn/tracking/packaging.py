"""What a saved model needs to be an MLflow pyfunc: a model from code, with no pickle."""

import os
from pathlib import Path

import numpy as np

from pyro_gsnn.core.files import PathLike
from pyro_gsnn.data.database.snapshot import write_snapshot
from pyro_gsnn.data.npz import write_npz
from pyro_gsnn.graph import Graph
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.serving.answers import answers
from pyro_gsnn.serving.new_rows import example_request
from pyro_gsnn.serving.requests import RequestReader
from pyro_gsnn.tracking.environment import zip_package
from pyro_gsnn.tracking.writing import Pyfunc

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


def as_pyfunc(model_folder: PathLike, outcome: Outcome, with_graph: bool | None, scratch: Path) -> Pyfunc:
    """The outcome's saved model, with its data and this package's code, which are written to ``scratch``."""
    graph, timeline = outcome.graph, outcome.graph.timeline
    artifacts = {"model": os.fspath(model_folder)} | _write_data(graph, scratch, with_graph)
    artifacts["code"] = os.fspath(zip_package(scratch))
    example = example_request(timeline) if timeline else RequestReader.of(graph).example()
    nodes = timeline.take(np.zeros(1, np.int64)) if timeline else ["new node"]
    answer = answers(outcome.classifier, nodes, outcome.prediction.take([0]))
    return Pyfunc(artifacts, example, answer.to_dict("records"))
