"""Each thing that is written to a store, as a function of MLflow's client.

Arguments and results are plain values, so that the client can be in another process.
"""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyro_gsnn.errors import InputError
from pyro_gsnn.tracking.environment import pinned_requirements
from pyro_gsnn.tracking.store import Store, import_mlflow

PARENT_TAG = "mlflow.parentRunId"
# Tells MLflow's UI that the experiment holds training runs, and no traces of language models.
_KIND = "mlflow.experimentKind", "custom_model_development"
_RECENT = 50  # runs that a new name is told apart from: more than a screen of the list
_ENTRY = Path(__file__).with_name("pyfunc_entry.py")

Point = tuple[str, float, int, int]
"""A metric's key, value, time in milliseconds and step."""


@dataclass(frozen=True)
class Pyfunc:
    """A model to log.

    Attributes:
        artifacts: the paths of its files, by name.
        example, answer: a request, and the records that answer it.
    """

    artifacts: dict[str, str]
    example: dict[str, Any]
    answer: list[dict[Any, Any]]


def open_experiment(store: Store, name: str, prepared_run: str | None) -> str:
    """The id of the prepared run's experiment, or else of the named one, which is created if it is new."""
    with store.opening("Start or repair it, give another --tracking-uri, or use --no-tracking."):
        if prepared_run:
            return store.call(lambda: store.client.get_run(prepared_run)).info.experiment_id
        return store.call(lambda: _experiment_id(store, name))


def _experiment_id(store: Store, name: str) -> str:
    client = store.client
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        # Beside a local store, rather than under whichever folder is current.
        artifacts = (store.file.parent / "mlruns").as_uri() if store.file else None
        try:
            return client.create_experiment(name, artifact_location=artifacts, tags=dict([_KIND]))
        except Exception:
            # Another client of the same server may have won the race.
            if (experiment := client.get_experiment_by_name(name)) is None:
                raise
    if experiment.lifecycle_stage != "active":
        raise InputError(
            f"The MLflow experiment {name!r} was deleted. Restore it or give another --experiment."
        )
    return experiment.experiment_id


def recent_names(client: Any, experiment_id: str) -> list[str]:
    runs = client.search_runs([experiment_id], max_results=_RECENT)
    return [run.info.run_name for run in runs if PARENT_TAG not in run.data.tags]


def create_run(client: Any, experiment_id: str, name: str, tags: dict[str, str]) -> str:
    return client.create_run(experiment_id, tags=tags, run_name=name).info.run_id


def take_over_run(client: Any, run_id: str, name: str) -> list[str]:
    """Returns the keys of the params that it has already."""
    client.update_run(run_id, status="RUNNING", name=name)
    return list(client.get_run(run_id).data.params)


def log_batch(
    client: Any, run_id: str, points: list[Point], params: dict[str, str], tags: dict[str, str]
) -> bool:
    """Returns True, which tells it from an attempt that failed."""
    entities = import_mlflow().entities
    client.log_batch(
        run_id,
        [entities.Metric(*point) for point in points],
        [entities.Param(*item) for item in params.items()],
        [entities.RunTag(*item) for item in tags.items()],
    )
    return True


def log_dataset(client: Any, run_id: str, fields: dict[str, str]) -> None:
    entities = import_mlflow().entities
    context = entities.InputTag("mlflow.data.context", "training")
    client.log_inputs(run_id, [entities.DatasetInput(entities.Dataset(**fields), [context])])


def log_files(client: Any, run_id: str, paths: list[str]) -> None:
    for path in paths:
        client.log_artifact(run_id, path)


def log_folder(client: Any, run_id: str, folder: str) -> None:
    client.log_artifacts(run_id, folder)


def end_run(client: Any, run_id: str, status: str) -> None:
    client.set_terminated(run_id, status)


def _signature(pyfunc: Pyfunc) -> Any:
    with warnings.catch_warnings():
        # Labels are never missing.
        warnings.filterwarnings("ignore", "Hint: Inferred schema contains integer")
        signature = import_mlflow().models.infer_signature(pyfunc.example, pyfunc.answer)
    # So marked, MLflow shows the signature and hands the input over as it came. Enforcing it would refuse
    # whole graphs, numbers as ids and nulls, and the model's own checks name a fault better.
    signature._is_signature_from_type_hint = True
    return signature


def log_pyfunc(client: Any, run_id: str, name: str, pyfunc: Pyfunc, scratch: Path) -> None:
    """``mlflow.pyfunc.log_model`` through a client: the function itself needs a global store and run."""
    mlflow, experiment_id = import_mlflow(), client.get_run(run_id).info.experiment_id
    model_id = client.create_logged_model(experiment_id, name=name, source_run_id=run_id).model_id
    folder = os.fspath(scratch / "pyfunc")
    mlflow.pyfunc.save_model(
        folder,
        python_model=os.fspath(_ENTRY),
        artifacts=pyfunc.artifacts,
        pip_requirements=pinned_requirements(),
        mlflow_model=mlflow.models.Model(run_id=run_id, model_id=model_id),
        signature=_signature(pyfunc),
        input_example=pyfunc.example,
    )
    client.log_model_artifacts(model_id, folder)
    # runs:/<id>/model finds a logged model only if it is called "model", and else the run's own folder.
    client.log_artifacts(run_id, folder, "model")
    client.log_outputs(run_id, [mlflow.entities.LoggedModelOutput(model_id, step=0)])
    client.finalize_logged_model(model_id, "READY")
