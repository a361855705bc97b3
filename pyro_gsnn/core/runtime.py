"""Devices, and the process state that a fit borrows and gives back."""

import ctypes
import platform
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import psutil
import torch

from pyro_gsnn.errors import FitWarning, InputError

T = TypeVar("T")
Item = TypeVar("Item")
MOVED_TO_CPU = "The GPU ran out of memory, so the work went on on the CPU. --device cpu spares the attempt."
# torch's allocator, the driver, and cuBLAS or cuSOLVER each say it in their own way.
_OUT_OF_MEMORY = re.compile("out of memory|_ALLOC_FAILED")


def resolve_device(name: str) -> torch.device:
    """The device that ``--device`` names."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise InputError(f"--device is {name!r}; choose from auto, cpu, cuda, cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"--device {name} was asked for, but torch {torch.__version__} sees {torch.cuda.device_count()} "
            "CUDA devices. Use --device cpu, or install a CUDA build of torch on a machine with a GPU."
        )
    return device


def free_bytes(device: torch.device) -> int:
    """What new tensors may take. The driver counts torch's cache of freed blocks as used."""
    if device.type == "cpu":
        return psutil.virtual_memory().available
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def within_memory(
    work: Callable[[], T], device: torch.device, on_cpu: Callable[[], T] | None, cure: str
) -> T:
    """``work()``. If that exhausts a GPU: ``on_cpu()`` with a warning, or without it an InputError."""
    try:
        return work()
    except RuntimeError as error:
        if device.type == "cpu" or not _OUT_OF_MEMORY.search(str(error)):
            raise
        if on_cpu is None:
            raise InputError(f"The GPU ({device}) has too little free memory. {cure}") from error
    # Only here has the traceback let go of the failed attempt's tensors.
    warnings.warn(MOVED_TO_CPU, FitWarning, stacklevel=2)
    return on_cpu()


def in_threads(work: Callable[[Item], T], items: Sequence[Item], device: torch.device) -> list[T]:
    """For kernels that use one core of a CPU. The work must not draw from torch's generator."""
    threads = min(torch.get_num_threads(), len(items))
    if threads < 2 or device.type != "cpu":
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def _flushes_denormals() -> bool:
    # torch has a setter but no getter.
    return bool(torch.tensor(1e-30, dtype=torch.float32, device="cpu") * 1e-10 == 0)


@contextmanager
def isolated(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators and flush denormal floats within the block, then restore both.

    Weight decay drives dead weights into the denormal range, where CPUs are many times slower.
    """
    flushed_before = _flushes_denormals()
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(flushed_before)


def return_freed_memory() -> None:
    """Hand back what a stage has left between the arrays that remain, which glibc would keep."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's arrays back to the system, only to fault them in again.

    That costs a fifth of a step on small graphs. It is process state, so only commands call this.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**28)
        libc.mallopt(mmap_threshold, 2**25)
