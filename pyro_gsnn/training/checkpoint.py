"""A fit's state between two epochs, so that a killed fit can go on to the result of an unbroken one."""

import dataclasses
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from pyro_gsnn import __version__
from pyro_gsnn.core.files import PathLike, atomic_file
from pyro_gsnn.errors import InputError
from pyro_gsnn.training.loop import History, Standing


@dataclass(frozen=True)
class Checkpointing:
    """Where a fit keeps its checkpoint, whether it starts from one that is there, and how often it writes."""

    path: PathLike
    resume: bool = False
    every_seconds: float = 30.0


class Checkpoint:
    """One safetensors file. ``identity`` says which fit it belongs to; ``live`` gives the tensors to keep."""

    def __init__(
        self, settings: Checkpointing, identity: dict[str, Any], device: torch.device, writes: bool = True
    ) -> None:
        self._settings, self._path, self._device, self._writes = settings, Path(settings.path), device, writes
        self._identity = json.loads(json.dumps(identity | {"version": __version__}))
        self._written_at = time.monotonic()
        self.live: Callable[[], dict[str, Tensor]] = dict
        # Read at once, so that a wrong file is refused before the fit's preparation.
        self._saved = self._read() if settings.resume and self._path.exists() else None

    def _read(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        try:
            with safe_open(self._path, "pt") as file:
                content = json.loads(file.metadata()["fit"])
            tensors = safetensors.torch.load(self._path.read_bytes())
            changed = [key for key, value in self._identity.items() if content["identity"].get(key) != value]
        except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"The checkpoint {self._path} is damaged ({error}). Run without --resume."
            ) from error
        if changed:
            raise InputError(
                f"The checkpoint {self._path} is of a fit with another {', '.join(changed)}. "
                "Repeat that fit's command, or run without --resume."
            )
        return content, tensors

    def _generator(self) -> torch.Generator:
        if self._device.type == "cpu":
            return torch.default_generator
        index = torch.cuda.current_device() if self._device.index is None else self._device.index
        return torch.cuda.default_generators[index]

    def restore(self) -> Standing:
        """Put the saved state back in place, if there is one to resume."""
        if self._saved is None:
            return Standing()
        (content, tensors), self._saved = self._saved, None
        for name, tensor in self.live().items():
            tensor.copy_(tensors[f"live.{name}"])
        self._generator().set_state(tensors["generator"])
        best = [tensors[f"best.{index}"] for index in range(content["best_weights"])]
        return Standing(History(**content["history"]), content["best_merit"], best)

    def offer(self, standing: Standing) -> None:
        """Write the checkpoint if it is due."""
        if not self._writes or time.monotonic() - self._written_at < self._settings.every_seconds:
            return
        tensors = {f"live.{name}": tensor for name, tensor in self.live().items()}
        tensors |= {f"best.{index}": weight for index, weight in enumerate(standing.best_weights)}
        tensors["generator"] = self._generator().get_state()
        content = {
            "identity": self._identity,
            "history": dataclasses.asdict(standing.history),
            "best_merit": standing.best_merit,
            "best_weights": len(standing.best_weights),
        }
        with atomic_file(self._path) as draft:
            plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
            safetensors.torch.save_file(plain, draft, metadata={"fit": json.dumps(content)})
        self._written_at = time.monotonic()
