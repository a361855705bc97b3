"""Data-parallel steps through torch.distributed. Every process prepares the same fit from the same seed."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as distributed
from torch import Tensor

from pyro_gsnn.core.runtime import isolated
from pyro_gsnn.errors import InputError
from pyro_gsnn.nn.state import shapes_of
from pyro_gsnn.training.loop import Record

_LONGEST_WAIT = timedelta(days=14)  # gloo needs a limit; a process that dies is noticed at once


class Alone:
    """A fit in one process."""

    is_first = True
    size = 1

    @contextmanager
    def own_noise(self) -> Iterator[None]:
        yield

    def start_alike(self, weights: dict[str, Tensor], epochs_done: int) -> None:
        pass

    def average_gradients(self, parameters: Iterable[Tensor]) -> None:
        pass

    def average(self, record: Record) -> Record:
        return record


class Group(Alone):
    """The default process group. Each process draws its own batch, and all apply the mean gradient."""

    def __init__(self, device: torch.device) -> None:
        if not distributed.is_initialized():
            raise InputError(
                "parallel=True needs a process group. Call torch.distributed.init_process_group first."
            )
        self._device, self._rank, self.size = device, distributed.get_rank(), distributed.get_world_size()
        self.is_first = self._rank == 0

    @contextmanager
    def own_noise(self) -> Iterator[None]:
        """A stream for this process alone. The common one stays in step, so one checkpoint serves all."""
        with isolated(int(torch.randint(2**62, (), device="cpu")) + self._rank, self._device):
            yield

    def start_alike(self, weights: dict[str, Tensor], epochs_done: int) -> None:
        """Start from the first process's weights: on GPUs, the same seed doesn't give the same bits.

        So the shapes may differ too, and a broadcast would then hang or scramble the weights.
        """
        layout = int.from_bytes(hashlib.sha256(repr(shapes_of(weights)).encode()).digest()[:7])
        layouts, epochs = zip(*self._of_each([layout, epochs_done]), strict=True)
        if len(set(layouts)) > 1:
            others = ", ".join(str(rank) for rank, each in enumerate(layouts) if each != layouts[0])
            raise InputError(
                f"Process {others} prepared networks of other sizes than process 0. Give all the same files "
                "and options. If they have them, rounding tipped a choice: try another --seed or one process."
            )
        if len(set(epochs)) > 1:
            raise InputError(
                f"The processes would resume after different epochs, {epochs}. "
                "Put --out on a disk that all of them share, or run without --resume."
            )
        for weight in weights.values():
            common = weight.double().contiguous() if weight.dtype == torch.bool else weight.contiguous()
            distributed.broadcast(common, src=0)
            weight.copy_(common)

    def _of_each(self, numbers: list[int]) -> list[list[int]]:
        # Between two fits the first process alone refits, predicts and writes, which may outlast the default
        # group's timeout. That timeout stays for the steps, where a long wait does mean a fault.
        patient = distributed.new_group(backend="gloo", timeout=_LONGEST_WAIT)
        own = torch.tensor(numbers, device="cpu")
        gathered = [torch.empty_like(own) for _ in range(self.size)]
        distributed.all_gather(gathered, own, patient)
        distributed.destroy_process_group(patient)
        return [each.tolist() for each in gathered]

    def _mean(self, values: Tensor) -> Tensor:
        distributed.all_reduce(values)
        return values / self.size

    def average_gradients(self, parameters: Iterable[Tensor]) -> None:
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        means = self._mean(torch.cat([gradient.flatten() for gradient in gradients]))
        for gradient, mean in zip(gradients, means.split([g.numel() for g in gradients]), strict=True):
            gradient.copy_(mean.view_as(gradient))

    def average(self, record: Record) -> Record:
        """The same figures everywhere, so that all processes stop at the same epoch."""
        values = torch.tensor(list(record.values()), dtype=torch.float64, device=self._device)
        return dict(zip(record, self._mean(values).tolist(), strict=True))
