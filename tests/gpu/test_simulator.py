"""The simulator refuses what CUDA refuses and allows the rest. With a GPU, the rules are tried on that."""

import copy

import numpy as np
import pytest
import torch
from torch import nn


def on_host(*shape):
    return torch.ones(shape)


def rows(device="cpu"):
    return torch.tensor([0, 2], device=device)


class StrayInBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values):
        return values.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * on_host(3)


REFUSED = {
    "a sum with the host's": lambda x: x + on_host(3),
    "a result with the host's": lambda x: x.exp()[1:].sort().values * on_host(2),
    "a host's array": lambda x: x * np.ones(3),
    "a host's scalar in a stack": lambda x: torch.stack([x[0], on_host()]),
    "a host's scalar in place": lambda x: on_host().add_(x[0]),
    "a GPU's scalar with the host's rows": lambda x: on_host(3) * x[0],
    "numpy": lambda x: x.numpy(),
    "asarray": lambda x: np.asarray(x),
    "indexing an array": lambda x: np.arange(3)[rows(x.device)],
    "indexing the host's": lambda x: on_host(3)[rows(x.device)],
    "index_select by the host's": lambda x: x.index_select(0, rows()),
    "scattering the host's values": lambda x: x.__setitem__(rows(), on_host(2)),
    "the host's generator": lambda x: torch.randn(3, device=x.device, generator=torch.Generator()),
    "the host's generator in place": lambda x: x.normal_(generator=torch.Generator()),
    "the host's generator's state": lambda x: torch.cuda.set_rng_state(torch.get_rng_state()),
    "a product of integers": lambda x: x.long()[None] @ x.long()[:, None],
    "a module left on the host": lambda x: nn.Linear(3, 1)(x),
    "a stray in a backward pass": lambda x: StrayInBackward.apply(x.requires_grad_()).sum().backward(),
}


def made_by_default(x):
    with torch.device(x.device):
        return nn.Linear(3, 1)(x + torch.zeros(3))


def gradient(x):
    x.requires_grad_().square().sum().backward()
    return x.grad


ALLOWED = {
    "a host's scalar": lambda x: on_host() * x,
    "the host's indices": lambda x: x[rows()][np.array([1, 0])][[0]],
    "copy_": lambda x: x.copy_(on_host(3)),
    "filling a slice": lambda x: x.__setitem__(slice(2), on_host(2)) or x,
    "there and back": lambda x: torch.from_numpy(x.cpu().numpy()).to(x),
    "new tensors": lambda x: x.new_tensor([1.0]) + x.new_zeros(3) + torch.rand_like(x),
    "a moved module": lambda x: copy.deepcopy(nn.Linear(3, 1).to(x.device))(x),
    "a default device": made_by_default,
    "a gradient": gradient,
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused(gpu, case):
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)device|cuda|RNG state"):
        REFUSED[case](torch.ones(3, device=gpu))


@pytest.mark.parametrize("case", ALLOWED)
def test_allowed(gpu, case):
    assert ALLOWED[case](torch.ones(3, device=gpu)).device == torch.device("cuda:0")


def test_a_moved_tensor_is_a_copy(gpu):
    array = np.zeros(3)
    moved = torch.as_tensor(array, device=gpu).add_(1)
    moved.cpu().add_(1)
    assert (array.tolist(), moved.tolist()) == ([0, 0, 0], [1, 1, 1])


def test_a_gpu_draws_from_a_generator_of_its_own(gpu):
    of_host, of_gpu = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = torch.rand(4, device=gpu), torch.rand(4, device=gpu)
    torch.cuda.set_rng_state(of_gpu)
    assert torch.equal(torch.rand(4, device=gpu), first) and not torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), of_host)


def test_two_gpus_do_not_mix(simulator):
    with pytest.raises(RuntimeError, match="cuda:0 and cuda:1"):
        torch.ones(3, device="cuda") + torch.ones(3, device="cuda:1")


def test_waits_and_copies_are_counted(simulator):
    x = torch.arange(3.0, device="cuda").mul(2).softmax(0)
    assert not simulator.waits + simulator.uploads + simulator.downloads
    float(x[0]), x.tolist(), x[x > 0], x.unique(), x[x.argmax()], x.cpu(), x[[0]], x.new_tensor([1.0])
    assert [count.total() for count in (simulator.waits, simulator.uploads, simulator.downloads)] == [5, 2, 1]
