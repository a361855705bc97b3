"""The saved-model folder: ``model.json`` and ``weights.safetensors``, with a format version. No pickle."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from pyro_gsnn import __version__
from pyro_gsnn.compat import migrated
from pyro_gsnn.core.files import PathLike, atomic_directory
from pyro_gsnn.errors import InputError

FORMAT = "pyro-gsnn-model"
FORMAT_VERSION = 3  # rises when an older release would misread the files
_DESCRIPTION, _WEIGHTS = "model.json", "weights.safetensors"


def _checksum(description: dict[str, Any], weights: bytes) -> str:
    """Over the meaning of the JSON, so that an editor's line ends or indentation do no harm."""
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode() + weights).hexdigest()


def write_model(path: PathLike, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Write the folder atomically. A folder that holds anything but a model is never replaced."""
    folder = Path(path).expanduser()
    if folder.is_file() or {entry.name for entry in folder.glob("*")} - {_DESCRIPTION, _WEIGHTS}:
        raise InputError(f"{folder} exists and is not a saved model. Name a new or empty folder.")
    weights = safetensors.torch.save(
        {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
    )
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__}
    content = json.loads(json.dumps(header | description))
    content["sha256"] = _checksum(content, weights)
    with atomic_directory(folder) as draft:
        (draft / _WEIGHTS).write_bytes(weights)
        (draft / _DESCRIPTION).write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def read_model(path: PathLike) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The description and the tensors, checked for damage."""
    folder = Path(path).expanduser()
    if not (folder / _DESCRIPTION).is_file():
        inner = folder / "model"
        cure = f"Did you mean {inner}?" if (inner / _DESCRIPTION).is_file() else "Name a fit's model/ folder."
        raise InputError(f"{folder} is not a saved model: it has no {_DESCRIPTION}. {cure}")
    cure = "Copy the folder again or repeat the fit."
    try:
        description = json.loads((folder / _DESCRIPTION).read_text(encoding="utf-8-sig"))
        is_model = description["format"] == FORMAT
        version = int(description["format_version"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{folder / _DESCRIPTION} is damaged ({error!r}). {cure}") from error
    if is_model and version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {version}, newer than the {FORMAT_VERSION} that pyro_gsnn "
            f"{__version__} reads. Upgrade pyro_gsnn."
        )
    try:
        weights = (folder / _WEIGHTS).read_bytes()
    except OSError as error:
        raise InputError(
            f"{folder} is damaged: {_WEIGHTS} can't be read ({error.strerror}). {cure}"
        ) from error
    if not is_model or description.pop("sha256", None) != _checksum(description, weights):
        raise InputError(f"{folder} is damaged: {_DESCRIPTION} or {_WEIGHTS} changed after saving. {cure}")
    tensors = safetensors.torch.load(weights)
    return description, migrated(tensors, version)
