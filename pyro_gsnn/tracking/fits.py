"""Starting the run of a fit, with its name, its params and its data set."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pyro_gsnn.reporting.origin import PATH_FLAGS, paths_of
from pyro_gsnn.reporting.params import run_params
from pyro_gsnn.tracking.naming import child_name, name_parts, rarest_first
from pyro_gsnn.tracking.tracker import Run, Tracker

if TYPE_CHECKING:
    from pyro_gsnn.estimators.classifier import Classifier
    from pyro_gsnn.graph import Graph


def _files(source: Mapping[str, Any]) -> dict[str, list[str]]:
    """Every file, folder or URL that the flags name, by its flag; those of the nodes first."""
    files: dict[str, list[str]] = {}
    for flag in dict.fromkeys(("graph", "database", "nodes", *PATH_FLAGS)):
        values = source.get(flag) or []
        for value in map(str, values if isinstance(values, list) else [values]):
            files.setdefault(flag, []).extend([str(path) for _, path in paths_of({flag: value})] or [value])
    return files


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
        name = child_name(parent.name, params["seed"])
    else:
        name = rarest_first(name_parts(params), tracker.recent_names())
    with tracker.run(name, params, parent=parent) as run:
        run.log_dataset(
            graph.name,
            digest=f"{params['data_fingerprint']}-{params['labels_fingerprint']}",
            files=_files(tracker.source),
            profile={key: value for key, value in params.items() if key.startswith("num_")},
        )
        yield run
