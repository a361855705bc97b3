"""Logging a saved model as an MLflow pyfunc: a model from code, with no pickle."""

import json
import platform
import shutil
import tempfile
from pathlib import Path
from typing import Any

from pyro_gsnn import __version__
from pyro_gsnn.core.files import PathLike
from pyro_gsnn.tracking.store import import_mlflow

_ENTRY = Path(__file__).with_name("pyfunc_entry.py")


def _write_pyfunc(folder: Path, model_folder: PathLike, run_id: str, model_id: str) -> None:
    """The files of ``mlflow.pyfunc.save_model``, which spends most of its time listing installed packages."""
    mlflow, python = import_mlflow(), platform.python_version()
    shutil.copytree(model_folder, folder / "artifacts/model")
    shutil.copyfile(_ENTRY, folder / _ENTRY.name)
    requirements = [f"pyro-gsnn=={__version__}", f"mlflow=={mlflow.__version__}"]
    (folder / "requirements.txt").write_text("\n".join(requirements) + "\n")
    environments = {
        "python_env.yaml": {
            "python": python,
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
        "conda.yaml": {
            "channels": ["conda-forge"],
            "dependencies": [f"python={python}", "pip", {"pip": requirements}],
        },
    }
    for name, content in environments.items():
        (folder / name).write_text(json.dumps(content))  # JSON is YAML
    description = mlflow.models.Model(run_id=run_id, model_id=model_id)
    mlflow.pyfunc.add_to_model(
        description,
        loader_module="mlflow.pyfunc.loaders.code_model",
        model_code_path=_ENTRY.name,
        artifacts={"model": {"path": "artifacts/model"}},
        python_env="python_env.yaml",
        conda_env="conda.yaml",
    )
    description.save(str(folder / "MLmodel"))


def log_pyfunc(client: Any, experiment_id: str, run_id: str, model_folder: PathLike) -> None:
    """What ``mlflow.pyfunc.log_model`` does, without its global state."""
    model_id = client.create_logged_model(experiment_id, name="model", source_run_id=run_id).model_id
    with tempfile.TemporaryDirectory() as folder:
        _write_pyfunc(Path(folder), model_folder, run_id, model_id)
        client.log_model_artifacts(model_id, folder)
    client.log_outputs(run_id, [import_mlflow().entities.LoggedModelOutput(model_id, step=0)])
    client.finalize_logged_model(model_id, "READY")
