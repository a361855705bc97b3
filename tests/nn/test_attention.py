import numpy as np
import pytest
import scipy.sparse as sp
import torch

from pyro_gsnn.graph.normalise import with_self_loops
from pyro_gsnn.graph.sparse import SparseMatrix
from pyro_gsnn.nn.attention import GraphAttention


@pytest.fixture
def links(graph):
    torch.manual_seed(0)
    return with_self_loops(graph.adjacency)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("concat", [True, False])
def test_values_and_gradients_match_pytorch_geometric(graph, links, concat):
    from torch_geometric.nn import GATConv

    ours, theirs = GraphAttention(30, 5, 3, concat=concat), GATConv(30, 5, heads=3, concat=concat)
    with torch.no_grad():
        theirs.lin.weight.copy_(ours.weight.T)
        theirs.att_dst.copy_(ours.scorer[:, 0])
        theirs.att_src.copy_(ours.scorer[:, 1])
        theirs.bias.copy_(ours.bias.normal_())
    got = ours(SparseMatrix(graph.features), SparseMatrix(links))
    edges = torch.tensor(np.array(graph.adjacency.nonzero())).long()
    expected = theirs(torch.tensor(graph.features.toarray()), edges)
    torch.testing.assert_close(got, expected)
    got.square().mean().backward()
    expected.square().mean().backward()
    torch.testing.assert_close(ours.weight.grad, theirs.lin.weight.grad.T)
    torch.testing.assert_close(
        ours.scorer.grad, torch.stack([theirs.att_dst.grad, theirs.att_src.grad], 2)[0]
    )


def test_zero_scores_give_the_weighted_mean(links):
    links.data = np.random.default_rng(0).uniform(0.1, 3, links.nnz).astype(np.float32)
    layer, x = GraphAttention(4, 3, 2), torch.randn(120, 4)
    torch.nn.init.zeros_(layer.scorer)
    dense = torch.tensor(links.toarray())
    torch.testing.assert_close(layer(x, SparseMatrix(links)), dense / dense.sum(1, True) @ x @ layer.weight)


@pytest.mark.parametrize("score_size", [1, 1e4])
def test_shares_sum_to_one_however_large_the_scores(links, score_size):
    layer, x = GraphAttention(2, 2, 1), torch.stack([torch.ones(120), torch.randn(120)], 1)
    with torch.no_grad():
        layer.weight.copy_(torch.eye(2))
        layer.scorer.mul_(score_size)
    torch.testing.assert_close(layer(x, SparseMatrix(links))[:, 0], torch.ones(120))


def test_leading_rows_give_the_leading_outputs(links):
    layer, x = GraphAttention(4, 3, 2), torch.randn(120, 4)
    torch.testing.assert_close(layer(x, SparseMatrix(links[:7])), layer(x, SparseMatrix(links))[:7])


def test_a_row_without_links_gives_the_bias():
    links = SparseMatrix(sp.csr_array([[1.0, 1.0], [0.0, 0.0]]))
    assert not GraphAttention(4, 3, 2)(torch.randn(2, 4), links)[1].any()


def test_dropout_is_unbiased_and_off_in_evaluation(links):
    layer = GraphAttention(4, 3, 2, dropout=0.3, message_dropout=0.3).requires_grad_(False)
    x, matrix = torch.randn(120, 4), SparseMatrix(links)
    draws = torch.stack([layer(x, matrix) for _ in range(200)])
    exact = layer.eval()(x, matrix)
    assert (draws[0] - exact).abs().mean() > 5 * (draws.mean(0) - exact).abs().mean()
    assert torch.equal(exact, layer(x, matrix))
