"""Logging a saved model as an MLflow pyfunc: a model from code, with no pickle."""

import os
import tempfile
from pathlib import Path
from typing import Any

from pyro_gsnn import __version__
from pyro_gsnn.core.files import PathLike, scratch_folder
from pyro_gsnn.tracking.store import import_mlflow

_ENTRY = Path(__file__).with_name("pyfunc_entry.py")


def log_pyfunc(client: Any, experiment_id: str, run_id: str, name: str, model_folder: PathLike) -> None:
    """``mlflow.pyfunc.log_model`` through a client: the function itself needs a global store and run."""
    mlflow = import_mlflow()
    model_id = client.create_logged_model(experiment_id, name=name, source_run_id=run_id).model_id
    with scratch_folder(tempfile.gettempdir()) as folder:
        mlflow.pyfunc.save_model(
            folder,
            python_model=os.fspath(_ENTRY),
            artifacts={"model": os.fspath(model_folder)},
            pip_requirements=[f"pyro-gsnn=={__version__}"],
            mlflow_model=mlflow.models.Model(run_id=run_id, model_id=model_id),
            signature=False,
        )
        client.log_model_artifacts(model_id, os.fspath(folder))
        # runs:/<id>/model finds a logged model only if it is called "model", and else the run's own folder.
        client.log_artifacts(run_id, os.fspath(folder), "model")
    client.log_outputs(run_id, [mlflow.entities.LoggedModelOutput(model_id, step=0)])
    client.finalize_logged_model(model_id, "READY")
