"""Reading finished runs back."""

import difflib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from pyro_gsnn.errors import InputError
from pyro_gsnn.tracking.store import Store

_PAGE, _PAGE_SECONDS = 1000, 120  # the largest page that every kind of server gives
_MOST_NAMED = 20  # a message stays readable


@dataclass(frozen=True)
class RunRecord:
    """A run's name, with its params and tags as text and the last value of each metric."""

    id: str
    name: str
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, float]


def read_experiments(store: Store) -> dict[str, str]:
    """Each active experiment's id by its name, the newest first."""
    if store.file and not store.file.is_file():
        raise InputError(
            f"There is no MLflow store at {store.file}. Fit a model first, or give --tracking-uri."
        )
    with store.opening("Start or repair it, or give another --tracking-uri."):
        return {each.name: each.experiment_id for each in _all_pages(store, store.client.search_experiments)}


def read_runs(store: Store, experiment: str) -> list[RunRecord]:
    """The FINISHED runs of an experiment, oldest first."""
    known = read_experiments(store)
    if experiment not in known:
        close = difflib.get_close_matches(experiment, known, n=_MOST_NAMED, cutoff=0)
        raise InputError(f"{store} has no experiment {experiment!r}; choose from {', '.join(sorted(close))}.")
    finished = partial(
        store.client.search_runs,
        [known[experiment]],
        "attributes.status = 'FINISHED'",
        order_by=["attributes.start_time ASC"],
    )
    try:
        runs = list(_all_pages(store, finished))
    except Exception as error:
        raise InputError(f"The runs in {store} can't be read: {store.explain(error)}. Try again.") from error
    return [
        RunRecord(run.info.run_id, run.info.run_name, run.data.params, run.data.tags, run.data.metrics)
        for run in runs
    ]


def _all_pages(store: Store, search: Callable[..., Any]) -> Iterator[Any]:
    token = None
    while True:
        page = store.call(partial(search, max_results=_PAGE, page_token=token), _PAGE_SECONDS)
        yield from page
        if not (token := page.token):
            return
