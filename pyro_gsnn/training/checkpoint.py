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
from pyro_gsnn.nn.state import shapes_of, under_prefix
from pyro_gsnn.training.loop import History, Standing

_FORMAT = 2  # the first had no number, and held neither the kind of device nor the batch size


@dataclass(frozen=True)
class Checkpointing:
    """How a long fit keeps its state.

    Args:
        path: the checkpoint file.
        resume: start from the file, if it is there.
        every_seconds: the least time between two writes.
    """

    path: PathLike
    resume: bool = False
    every_seconds: float = 30.0


class Checkpoint:
    """One safetensors file. ``identity`` says which fit it belongs to; ``live`` gives the tensors to keep.

    Attributes:
        batch_size: the fit's, which free memory may have decided; at first the resumed fit's, or None.
        epochs_done: by the resumed fit.
    """

    def __init__(
        self, settings: Checkpointing, identity: dict[str, Any], device: torch.device, writes: bool = True
    ) -> None:
        self._settings, self._path, self._device, self._writes = settings, Path(settings.path), device, writes
        self._identity = json.loads(json.dumps(identity | {"version": __version__}))
        self._written_at = time.monotonic()
        self.live: Callable[[], dict[str, Tensor]] = dict
        # Read at once, so that a wrong file is refused before the fit's preparation.
        self._saved = self._read() if settings.resume and self._path.exists() else None
        self.batch_size: int | None = self._saved[0]["batch_size"] if self._saved else None
        self.epochs_done = len(self._saved[0]["history"]["records"]) if self._saved else 0

    def _refusal(self, cause: str, cure: str) -> InputError:
        return InputError(f"The checkpoint {self._path} {cause}. {cure}, or run without --resume.")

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
        if content.get("format") != _FORMAT:
            raise self._refusal("was written by another version of pyro_gsnn", "Finish the fit with that one")
        if changed:
            raise self._refusal(f"is of a fit with another {', '.join(changed)}", "Repeat that fit's command")
        # The preparation is repeated, and other random numbers would give the weights other inputs.
        if (kind := content["device"]) != self._device.type:
            raise self._refusal(
                f"is of a fit on {kind}, and this one is on {self._device.type}", f"Give --device {kind}"
            )
        return content, tensors

    def _generators(self) -> dict[str, torch.Generator]:
        generators = {"generator.cpu": torch.default_generator}
        if self._device.type == "cuda":
            index = torch.cuda.current_device() if self._device.index is None else self._device.index
            generators["generator.cuda"] = torch.cuda.default_generators[index]
        return generators

    def restore(self) -> Standing:
        """Put the saved state back in place, if there is one to resume."""
        if self._saved is None:
            return Standing()
        (content, tensors), self._saved = self._saved, None
        live, saved = self.live(), under_prefix(tensors, "live.")
        if shapes_of(live) != shapes_of(saved):
            raise self._refusal(
                "holds networks of other sizes than this fit's preparation gave, which rounding can cause",
                "Resume on that fit's machine and threads",
            )
        for name, tensor in live.items():
            tensor.copy_(saved[name])
        for name, generator in self._generators().items():
            generator.set_state(tensors[name])
        best = [tensors[f"best.{index}"] for index in range(content["best_weights"])]
        return Standing(History(**content["history"]), content["best_merit"], best)

    def offer(self, standing: Standing) -> None:
        """Write the checkpoint if it is due."""
        if not self._writes or time.monotonic() - self._written_at < self._settings.every_seconds:
            return
        tensors = {f"live.{name}": tensor for name, tensor in self.live().items()}
        tensors |= {f"best.{index}": weight for index, weight in enumerate(standing.best_weights)}
        tensors |= {name: generator.get_state() for name, generator in self._generators().items()}
        content = {
            "format": _FORMAT,
            "identity": self._identity,
            "device": self._device.type,
            "batch_size": self.batch_size,
            "history": dataclasses.asdict(standing.history),
            "best_merit": standing.best_merit,
            "best_weights": len(standing.best_weights),
        }
        with atomic_file(self._path) as draft:
            plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
            safetensors.torch.save_file(plain, draft, metadata={"fit": json.dumps(content)})
        self._written_at = time.monotonic()
