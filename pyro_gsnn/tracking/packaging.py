"""Logging a saved model as an MLflow pyfunc."""

import os
import tempfile
from pathlib import Path
from typing import Any

from pyro_gsnn import __version__
from pyro_gsnn.files import PathLike
from pyro_gsnn.tracking.store import import_mlflow


def log_pyfunc(client: Any, experiment_id: str, run_id: str, model_folder: PathLike) -> None:
    """What ``mlflow.pyfunc.log_model`` does, without its global state. The model is code, not a pickle."""
    mlflow = import_mlflow()
    logged = client.create_logged_model(experiment_id, name="model", source_run_id=run_id)
    with tempfile.TemporaryDirectory() as scratch:
        folder = os.path.join(scratch, "model")
        mlflow.pyfunc.save_model(
            folder,
            python_model=str(Path(__file__).with_name("pyfunc_entry.py")),
            artifacts={"model": str(Path(model_folder).resolve())},
            # Stated, because inferring them loads the model in a subprocess.
            pip_requirements=[f"pyro-gsnn=={__version__}", f"mlflow=={mlflow.__version__}"],
            mlflow_model=mlflow.models.Model(run_id=run_id, model_id=logged.model_id),
        )
        client.log_model_artifacts(logged.model_id, folder)
    client.log_outputs(run_id, [mlflow.entities.LoggedModelOutput(logged.model_id, step=0)])
    client.finalize_logged_model(logged.model_id, "READY")
