"""The written-out backward passes against finite differences, with links that are not symmetric."""

import pytest
import scipy.sparse as sp
import torch

from pyro_gsnn.backbones.paper.passes import PConvolutions, PEmbedding, QConvolutions
from pyro_gsnn.graph.sparse import SparseMatrix


def sparse(rows, columns):
    return SparseMatrix(sp.random_array((rows, columns), density=0.6, random_state=rows), dtype=torch.float64)


def weights(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).double().requires_grad_() for shape in shapes]


LINKS = sparse(5, 6), sparse(4, 5)
FEATURES = {"sparse": sparse(6, 3), "dense": sparse(6, 3) @ torch.eye(3, dtype=torch.float64)}


@pytest.mark.parametrize("rate", [0.3, 0.5])
@pytest.mark.parametrize("form", FEATURES)
def test_q_net1(form, rate):
    def outputs(*given):
        torch.manual_seed(0)
        return QConvolutions.apply(FEATURES[form], LINKS, rate, *given)

    assert torch.autograd.gradcheck(outputs, weights((3, 4), (4,), (2, 4), (2,)))


@pytest.mark.parametrize("form", FEATURES)
def test_p_net(form):
    def logits(weight, bias, *others):
        return PConvolutions.apply(LINKS, *PEmbedding.apply(FEATURES[form], weight, bias), *others)

    assert torch.autograd.gradcheck(logits, weights((3, 4), (4,), (2,), (6, 6), (6,), (3, 6), (3,)))
