"""Two CUDA devices, simulated on the CPU.

A tensor "on a GPU" is an ordinary one whose storage has a mark. Every call into torch passes through one
function, which refuses what CUDA refuses, marks the results, and counts where the host would wait. So the
product's own ``cuda`` branches run. CUDA's kernels, their rounding, its allocator and NCCL don't.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device

import pyro_gsnn

CPU = torch.device("cpu")
GPUS = torch.device("cuda:0"), torch.device("cuda:1")
_PACKAGE = str(Path(pyro_gsnn.__file__).parent)


def _names(text):
    return frozenset(text.split())


_PRODUCTS = _names("matmul __matmul__ __rmatmul__ mm bmm mv dot addmm addmm_ baddbmm tensordot einsum linear")
_TAKES_NO_HOST_SCALAR = _PRODUCTS | _names("cat stack hstack vstack column_stack index_select gather equal")
_READS_ONLY_A_SHAPE = _names(
    "view_as reshape_as expand_as broadcast_tensors _has_compatible_shallow_copy_type"
)
_DRAWS = _names("""
    rand randn randint randperm rand_like randn_like randint_like normal normal_ uniform_ kaiming_uniform_
    random_ exponential_ bernoulli bernoulli_ multinomial binomial poisson dropout gumbel_softmax
    _standard_gamma _sample_dirichlet""")
# The host needs a value, a result's size, or an error code.
_WAITS = _names("""
    item tolist __bool__ __int__ __float__ __index__ __format__ __repr__ __contains__ equal allclose
    nonzero argwhere unique unique_consecutive masked_select bincount
    linalg_inv linalg_solve linalg_cholesky linalg_eigh linalg_eigvalsh linalg_svd linalg_lstsq""")
_CONVERTS = _names("tensor as_tensor asarray new_tensor")
_CPU_ONLY = _names("histogram histogramdd apply_ map_ set_state")


def device_of(tensor):
    return getattr(tensor.untyped_storage(), "gpu", CPU) if tensor.layout is torch.strided else CPU


def _tensors(values):
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, tuple | list):
            found += _tensors(value)
    return found


def _mark(result, device, inputs=()):
    """Views of ``inputs`` stay where those are."""
    for tensor in _tensors([result]):
        storage = tensor.untyped_storage()
        if device != CPU and not any(storage is each.untyped_storage() for each in inputs):
            storage.gpu = device
    return result


def _refuse_mixing(name, devices):
    listed = " and ".join(sorted(map(str, devices)))
    raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got {listed}.")


def _caller():
    frame = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_code.co_name}" if frame else "outside"


class Philox:
    """A GPU's generator. As CUDA's, its state is a seed and an offset, and it takes no other."""

    def __init__(self):
        self.seed = self.offset = 0

    def manual_seed(self, seed):
        self.seed, self.offset = seed, 0

    def get_state(self):
        return torch.tensor([self.seed, self.offset], device=CPU).view(torch.uint8)

    def set_state(self, state):
        if len(state) != 16 or device_of(state) != CPU:
            raise RuntimeError("RNG state is wrong size, or not on the CPU")
        self.seed, self.offset = state.view(torch.int64).tolist()

    @contextmanager
    def drawing(self):
        of_cpu, self.offset = torch.get_rng_state(), self.offset + 4
        torch.default_generator.manual_seed(int(np.random.SeedSequence(self.get_state().tolist()).pool[0]))
        try:
            yield
        finally:
            torch.set_rng_state(of_cpu)


class Simulator(TorchFunctionMode):
    """Attributes:
    waits: reads by the host, each of which stalls it until the GPU is done, by the product's function.
    uploads, downloads: the same for copies of the host's data to a GPU, and of a GPU's arrays to the host.
    bytes_up, bytes_down: the sizes of those copies.
    lists: the lengths of the Python lists that indexed a GPU's tensor, which torch reads entry by entry.
    free, reserved, allocated: the bytes that ``torch.cuda`` reports.
    largest: a tensor of more bytes runs out of memory.
    """

    def __init__(self):
        super().__init__()
        self.waits, self.uploads, self.downloads = Counter(), Counter(), Counter()
        self.bytes_up, self.bytes_down, self.lists = Counter(), Counter(), Counter()
        self.free, self.reserved, self.allocated, self.largest = 2**34, 0, 0, 2**34
        self.current, self.generators = 0, (Philox(), Philox())
        self._backward_on = CPU

    def install(self, monkeypatch):
        """Stand in for ``torch.cuda``, and look inside the backward passes that are written in Python."""

        def generator(device):
            return self.generators[self._resolved(device).index]

        @contextmanager
        def using(device):
            before, self.current = self.current, self._resolved(device).index
            try:
                yield
            finally:
                self.current = before

        def backward(node, *gradients, apply=BackwardCFunction.apply):
            _mark(gradients, self._backward_on)
            with self:
                return apply(node, *gradients)

        for name, stand_in in {
            "is_available": lambda: True,
            "device_count": lambda: len(GPUS),
            "current_device": lambda: self.current,
            "set_device": lambda device: setattr(self, "current", self._resolved(device).index),
            "device": using,
            "default_generators": self.generators,
            "manual_seed": lambda seed: generator("cuda").manual_seed(seed),
            "get_rng_state": lambda device="cuda": generator(device).get_state(),
            "set_rng_state": lambda state, device="cuda": generator(device).set_state(state),
            "is_current_stream_capturing": lambda: False,
            "mem_get_info": lambda device: (self.free, self.free + self.reserved),
            "memory_reserved": lambda device: self.reserved,
            "memory_allocated": lambda device: self.allocated,
        }.items():
            monkeypatch.setattr(torch.cuda, name, stand_in)
        monkeypatch.setattr(BackwardCFunction, "apply", backward)

    def _resolved(self, device):
        device = torch.device(device)
        return CPU if device.type == "cpu" else GPUS[self.current if device.index is None else device.index]

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("device", "_parse_to", "__set__"):
            return function(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._to(name, *args, **kwargs)
        inputs = _tensors([*args, *kwargs.values()])
        devices = set(map(device_of, inputs))
        if name in ("backward", "grad"):
            self._backward_on = device_of(inputs[0])
        target = kwargs.get("device")
        if target is None and function in default_device._device_constructors():
            target = default_device.CURRENT_DEVICE
        if target is None and devices <= {CPU}:
            return function(*args, **kwargs)
        if target is not None or name in _CONVERTS:
            device, kwargs = self._resolved(target or device_of(inputs[0])), kwargs | {"device": CPU}
        else:
            device = self._common(name, args, inputs, devices)
        result = self._run(function, args, kwargs, device)
        if name in _CONVERTS:
            source = args[name == "new_tensor"]
            return self._moved(result, device_of(source) if isinstance(source, Tensor) else CPU, device)
        return self._placed(result, device, inputs)

    def _attribute(self, getter, tensor):
        name, device = getter.__self__.__name__, device_of(tensor)
        if name in ("device", "is_cuda", "is_cpu"):
            return {"device": device, "is_cuda": device != CPU, "is_cpu": device == CPU}[name]
        return _mark(getter(tensor), device) if name == "grad" else getter(tensor)

    def _to(self, name, tensor, *args, copy=False, **kwargs):
        args = args or ((name,) if name in ("cpu", "cuda") else ())
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        source = device_of(tensor)
        target = (
            device_of(args[0]) if args and isinstance(args[0], Tensor) else self._resolved(device or source)
        )
        return self._moved(tensor.to(dtype or tensor.dtype, copy=copy), source, target)

    def _moved(self, tensor, source, target):
        self._count_copy(source, target, tensor.nbytes)
        return self._placed(tensor if source == target else tensor.clone(), target)

    def _count_copy(self, source, target, size):
        if source != target:
            caller = _caller()
            (self.downloads if target == CPU else self.uploads)[caller] += 1
            (self.bytes_down if target == CPU else self.bytes_up)[caller] += size

    def _placed(self, result, device, inputs=()):
        if device != CPU and isinstance(result, Tensor) and result.untyped_storage().nbytes() > self.largest:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {result.nbytes} bytes.")
        return _mark(result, device, inputs)

    def _common(self, name, args, inputs, devices):
        """Where a call with a GPU's tensor runs, if CUDA allows it."""
        first = device_of(inputs[0])
        if name in ("numpy", "__array__"):
            raise TypeError(f"can't convert {first} device type tensor to numpy. Use Tensor.cpu() first.")
        if name in ("__getitem__", "__setitem__"):
            return self._indexed(name, *args)
        if name == "copy_":
            self._count_copy(device_of(inputs[1]), first, inputs[1].nbytes)
        if name == "copy_" or name in _READS_ONLY_A_SHAPE:
            return first
        if len(devices) > 1:
            in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
            if name not in _TAKES_NO_HOST_SCALAR and not (in_place and first == CPU):
                devices = {device_of(each) for each in inputs if each.dim() or device_of(each) != CPU}
            if len(devices) > 1:
                _refuse_mixing(name, devices)
        return next(iter(devices))

    def _indexed(self, name, tensor, index, value=None):
        device, parts = device_of(tensor), index if isinstance(index, tuple) else (index,)
        gathers = False
        for part in parts:
            if isinstance(part, slice):
                if any(device_of(end) != CPU for end in _tensors([part.start, part.stop])):
                    self.waits[_caller()] += 1
            elif isinstance(part, Tensor) and device_of(part) != CPU:
                if part.dim() and device_of(part) != device:
                    _refuse_mixing("indexing", {device, device_of(part)})
                fills = name == "__setitem__" and not isinstance(value, Tensor)
                if not part.dim() or (part.dtype == torch.bool and not fills):
                    self.waits[_caller()] += 1
                gathers |= part.dim() > 0
            elif isinstance(part, list | range) or getattr(part, "ndim", 0):
                is_list = isinstance(part, list | range)
                self._count_copy(CPU, device, 8 * len(part) if is_list else part.nbytes)
                if is_list:
                    self.lists[_caller()] += len(part)
                gathers = True
        if isinstance(value, Tensor) and device_of(value) != device:
            if gathers and value.dim():
                _refuse_mixing("index_put_", {device, device_of(value)})
            self._count_copy(device_of(value), device, value.nbytes)
        return device

    def _run(self, function, args, kwargs, device):
        name = function.__name__
        if device == CPU:
            return function(*args, **kwargs)
        if name in _CPU_ONLY or (name in _PRODUCTS and not _tensors(args)[0].is_floating_point()):
            raise NotImplementedError(f"{name} is not implemented for these tensors on CUDA.")
        if kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        counts_unknown = name == "repeat_interleave" and isinstance(args[len(args) > 1], Tensor)
        if name in _WAITS or (counts_unknown and "output_size" not in kwargs):
            self.waits[_caller()] += 1
        if name not in _DRAWS:
            return function(*args, **kwargs)
        with self.generators[device.index].drawing():
            return function(*args, **kwargs)
