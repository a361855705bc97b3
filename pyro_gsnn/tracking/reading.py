"""Reading finished runs back."""

from dataclasses import dataclass
from typing import Any

from pyro_gsnn.errors import InputError
from pyro_gsnn.tracking.store import Store

_PAGE = 5000


@dataclass(frozen=True)
class RunRecord:
    """A run's name, with its params and tags as text and the last value of each metric."""

    id: str
    name: str
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, float]


def read_runs(store: Store, experiment: str) -> list[RunRecord]:
    """The FINISHED runs of an experiment, oldest first."""
    if store.file and not store.file.is_file():
        raise InputError(
            f"There is no MLflow store at {store.file}. Fit a model first, or give --tracking-uri."
        )
    with store.opening("Start or repair it, or give another --tracking-uri."):
        known = {each.name: each.experiment_id for each in store.call(store.client.search_experiments)}
    if experiment not in known:
        raise InputError(f"{store} has no experiment {experiment!r}; choose from {', '.join(sorted(known))}.")
    runs: list[Any] = []
    page: Any = None
    while page is None or page.token:
        page = _next_page(store, known[experiment], page.token if page else None)
        runs += page
    return [
        RunRecord(run.info.run_id, run.info.run_name, run.data.params, run.data.tags, run.data.metrics)
        for run in runs
    ]


def _next_page(store: Store, experiment_id: str, token: str | None) -> Any:
    query = {"max_results": _PAGE, "order_by": ["attributes.start_time ASC"], "page_token": token}
    try:
        return store.call(
            lambda: store.client.search_runs([experiment_id], "attributes.status = 'FINISHED'", **query),
            seconds=300,
        )
    except Exception as error:
        raise InputError(f"The runs in {store} can't be read: {store.explain(error)}. Try again.") from error
