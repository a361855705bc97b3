"""Starting the run of a fit, with its name, its params and its data set."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pyro_gsnn.reporting.params import run_params
from pyro_gsnn.tracking.naming import name_parts, rarest_first
from pyro_gsnn.tracking.tracker import Run, Tracker

if TYPE_CHECKING:
    from pyro_gsnn.estimators.classifier import Classifier
    from pyro_gsnn.graph import Graph

_FILES = ("database", "graph", "nodes", "edges", "features", "labels")


def run_name(classifier: "Classifier[Any]", graph: "Graph", job: Mapping[str, Any] | None = None) -> str:
    """What the run of this fit is called when it is the first of its experiment."""
    return " ".join(name_parts(run_params(classifier, graph) | dict(job or {})))


@contextmanager
def record_fit(
    tracker: Tracker,
    classifier: "Classifier[Any]",
    graph: "Graph",
    job: Mapping[str, Any],
    parent: Run | None = None,
) -> Iterator[Run]:
    """As ``Tracker.run``. ``job`` holds the settings that aren't the model's."""
    params = tracker.source | run_params(classifier, graph) | dict(job)
    if parent:
        inherited = [word for word in parent.name.split() if not word.startswith(("seed=", "runs="))]
        name = " ".join([f"seed={params['seed']}", *inherited])
    else:
        name = rarest_first(name_parts(params), tracker.recent_names())
    with tracker.run(name, params, parent=parent) as run:
        run.log_dataset(
            graph.name,
            digest=f"{params['data_fingerprint']}-{params['labels_fingerprint']}",
            files={role: params[role] for role in _FILES if role in params},
            profile={key: value for key, value in params.items() if key.startswith("num_")},
        )
        yield run
