"""Running one cell. A worker never touches MLflow: it hands back an outcome, and the runner records it."""

import pkgutil
import threading
import time
import traceback
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from experiments.grid import Cell, digest

# A fit borrows the process's random generators and Pyro's stack, so threads of one worker take turns.
_ONE_AT_A_TIME = threading.Lock()


@dataclass
class Outcome:
    """A cell's metrics, or its traceback, or neither if it was done before.

    ``key`` hashes the work with the graph, labels and split as loaded; ``pair`` hashes those three alone.
    """

    key: str = ""
    pair: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] | None = None
    error: str | None = None


def run_cell(cell: Cell, done: Container[str], work: Path, invocation: str) -> Outcome:
    import torch

    from experiments.graphs import load_graph
    from pyro_gsnn.core.runtime import keep_freed_memory
    from pyro_gsnn.models import make_model
    from pyro_gsnn.tracking import run_params

    outcome = Outcome()
    try:
        with _ONE_AT_A_TIME:
            torch.set_num_threads(1)
            keep_freed_memory()
            graph, pairing = load_graph(cell.data, cell.seed, work, invocation)
            outcome.pair = digest(*(pairing[f"{part}_fingerprint"] for part in ("data", "labels", "split")))
            outcome.key = cell.key_with(outcome.pair)
            if outcome.key in done:
                return outcome
            task = pkgutil.resolve_name(cell.task if ":" in cell.task else f"experiments.tasks:{cell.task}")
            classifier = make_model(cell.model, **cell.options)
            outcome.params = run_params(classifier, graph)
            started = time.process_time()
            metrics = task(classifier, graph, **cell.task_args)
            spent = {"cpu_seconds": time.process_time() - started}
            outcome.metrics = spent | {name: float(value) for name, value in metrics.items()}
    except Exception:
        outcome.error = traceback.format_exc()
    return outcome
