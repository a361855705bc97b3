"""GCN, GraphSAGE, RGCN and their shared parts, against dense formulas."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import elu, normalize

from pyro_gsnn.estimators.baselines.field import receptive_field, whole_graph
from pyro_gsnn.estimators.baselines.gcn import GCN, ConvolutionNetwork
from pyro_gsnn.estimators.baselines.network import checkpoint_merit
from pyro_gsnn.estimators.baselines.rgcn import GaussianNetwork, kl_from_standard
from pyro_gsnn.estimators.baselines.sage import NeighbourSampler, SageNetwork
from pyro_gsnn.features.scaling import FeatureScaler
from pyro_gsnn.graph.normalise import symmetric_normalised, unit_sum_rows
from pyro_gsnn.graph.sparse import SparseMatrix
from tests.graphs import planted_graph

CPU = torch.device("cpu")


@pytest.fixture
def dense(graph):
    """X, A and the degrees of A + I."""
    torch.manual_seed(0)
    x, a = torch.tensor(graph.features.toarray()), torch.tensor(graph.adjacency.toarray())
    return x, a, a.sum(1) + 1


@given(st.lists(st.integers(0, 119), min_size=1, max_size=9, unique=True), st.booleans())
def test_a_receptive_field_gives_the_rows_of_a_full_pass(nodes, every_row):
    graph = planted_graph(degree=2)
    means, network = unit_sum_rows(graph.adjacency), SageNetwork(30, 4, 3, 0.5).eval()
    field = receptive_field(graph.features, means, np.array(nodes), CPU, every_feature_row=every_row)
    torch.testing.assert_close(network(field), network(whole_graph(graph.features, means, CPU))[nodes])
    assert (field.features.shape[0] == 120) == every_row


def test_gcn_training_matches_a_dense_version(graph, dense):
    x, a, degrees = dense
    s = (a + torch.eye(120)) / torch.outer(degrees, degrees).sqrt()
    start = ConvolutionNetwork(30, 16, 3, dropout=0, input_dropout=0, bias=False)
    groups = [{"params": [start.first], "weight_decay": 5e-4}, {"params": [start.second]}]
    optimiser, nodes = torch.optim.Adam(groups, lr=0.01), graph.split.train.tolist()

    def logits():
        return s @ (s @ normalize(x, p=1) @ start.first).relu() @ start.second

    for _ in range(5):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits()[nodes], torch.tensor(graph.labels[nodes])).backward()
        optimiser.step()
    model = GCN(epochs=5, dropout=0, checkpoint="last", device="cpu").fit(graph)
    np.testing.assert_allclose(model.predict_proba(graph), logits().softmax(1).detach(), atol=1e-5)


def test_gcn_without_edges_is_a_perceptron(graph, dense):
    network = ConvolutionNetwork(30, 8, 3, dropout=0.5, input_dropout=0.5, bias=True).eval()
    identity = symmetric_normalised(sp.csr_array((120, 120), dtype=np.float32))
    with_loops, alone = (network(whole_graph(graph.features, s, CPU)) for s in (identity, None))
    torch.testing.assert_close(with_loops, alone)


def test_the_either_checkpoint_marks_records_in_accuracy_or_likelihood():
    merit = checkpoint_merit("either")
    scores = [(0.5, 1.0), (0.6, 1.1), (0.6, 1.05), (0.4, 0.9), (0.55, 0.95)]
    assert [merit({"val_accuracy": a, "val_nll": n}) for a, n in scores] == [1, 1, 0, 1, 0]


def test_sage_matches_a_dense_version(graph, dense):
    hidden, a, _ = dense
    network = SageNetwork(30, 4, 3, 0.5).eval()
    for own, around, act in zip(network.own, network.neighbours, (torch.relu, normalize), strict=True):
        hidden = act(torch.cat([hidden @ own, normalize(a, p=1) @ hidden @ around], 1))
    got = network(whole_graph(graph.features, unit_sum_rows(graph.adjacency), CPU))
    torch.testing.assert_close(got, hidden @ network.output + network.bias)


def test_sampled_neighbours_are_edges_drawn_by_weight():
    torch.manual_seed(0)
    means = torch.tensor([[0, 0.25, 0.75, 0], [0, 0, 0, 0], [0.2, 0.3, 0, 0.5], [0, 0, 1, 0]])
    sampler = NeighbourSampler(SparseMatrix(means.numpy()), fanout=2)
    draws = torch.stack([sampler.draw() @ torch.eye(4) for _ in range(1000)])
    assert not draws[:, means == 0].any()
    assert set(draws.unique().tolist()) == {0, 0.5, 1}
    assert (draws.sum(2) == means.sum(1).round()).all()
    torch.testing.assert_close(draws.mean(0), means, atol=0.04, rtol=0)


@pytest.mark.parametrize("gamma", [0.0, 1.5])
def test_rgcn_matches_a_dense_version(graph, dense, gamma):
    x, a, degrees = dense
    squared = (a + torch.eye(120)) / torch.outer(degrees, degrees)
    network = GaussianNetwork(30, 4, 3, 0.5, gamma).eval()
    mean = variance = x
    for of_mean, of_variance in (network.first.chunk(2, 1), (network.second_mean, network.second_variance)):
        mean, variance = elu(mean @ of_mean), (variance @ of_variance).relu()
        attention = torch.exp(-gamma * variance)
        mean, variance = squared.sqrt() @ (mean * attention), squared @ (variance * attention**2)
    got, _ = network.moments(whole_graph(graph.features, symmetric_normalised(graph.adjacency), CPU))
    torch.testing.assert_close(got, (mean, variance))


def test_rgcn_kl_is_that_of_normals_and_finite_at_zero_variance(dense):
    mean, variance = torch.randn(5, 4), torch.rand(5, 4) + 0.1
    expected = kl_divergence(Normal(mean, variance.sqrt()), Normal(0, 1)).mean(1).sum()
    torch.testing.assert_close(kl_from_standard(mean, variance), expected)
    assert kl_from_standard(mean, 0 * variance).isfinite()


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_scaling_follows_the_kind_of_features(graph, form):
    def scaled(values, normalise=None):
        result = FeatureScaler.for_network(form(values), normalise).transform(form(values))
        return sp.csr_array(result).toarray()

    words, signed = graph.features.toarray(), np.array([[-10, 3, 2], [30, 5, 2]], np.float32)
    np.testing.assert_allclose(scaled(words).sum(1), words.any(1), atol=1e-6)
    np.testing.assert_allclose(scaled(signed) * np.sqrt(2), [[-1, -1, 0], [1, 1, 0]], rtol=1e-6)
    np.testing.assert_array_equal(scaled(signed, False), signed)
    np.testing.assert_allclose(abs(scaled(signed, True)).sum(1), 1, atol=1e-6)
