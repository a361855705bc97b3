import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfTransformer
from torch.distributions import MultivariateNormal, Normal, kl_divergence

from pyro_gsnn.estimators.baselines import graph_kernel
from pyro_gsnn.estimators.baselines.ggp import GGP, VariationalProcess, chance_of_largest
from pyro_gsnn.estimators.baselines.graph_kernel import POWERS, Neighbourhoods, cubic
from pyro_gsnn.features.scaling import FeatureScaler
from pyro_gsnn.graph.normalise import unit_sum_rows, with_self_loops


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("block_entries", [100, 2**21])
@pytest.mark.parametrize("dense", [False, True])
def test_covariances_match_the_full_kernel(graph, monkeypatch, block_entries, dense):
    monkeypatch.setattr(graph_kernel, "_BLOCK_ENTRIES", block_entries)
    means, x = unit_sum_rows(with_self_loops(graph.adjacency)), graph.features.toarray()
    expected = means @ (x @ x.T + 2.0) ** 3 @ means.T
    everything, nodes = Neighbourhoods(means, x if dense else graph.features), np.array([3, 50, 77])
    cross = np.stack([everything.cross(everything.of(nodes), power) for power in POWERS])
    np.testing.assert_allclose(cubic(cross, 2.0), expected[:, nodes], rtol=1e-5)
    np.testing.assert_allclose(cubic(everything.own_moments(), 2.0), expected.diagonal(), rtol=1e-5)


def test_word_counts_get_tf_idf(graph):
    got = FeatureScaler.for_kernel(graph.features, None).transform(graph.features)
    np.testing.assert_allclose(
        got.toarray(), TfidfTransformer().fit_transform(graph.features).toarray(), atol=1e-6
    )


def test_marginals_and_kl_match_gaussian_conditioning():
    points = torch.randn(7, 9, dtype=torch.float64)
    kernel, process = points @ points.T, VariationalProcess(4, 2).requires_grad_(False)
    root, cross, own = torch.linalg.cholesky(kernel[:4, :4]), kernel[:4], kernel.diagonal()
    mean, variance = process.marginals(process.factors(), root, cross, own)
    assert process.kl(process.factors()) == 0 and not mean.any()
    torch.testing.assert_close(variance, own.float().expand(2, -1))

    for param in process.parameters():
        param.normal_(std=0.5)
    factors = process.factors()
    q = MultivariateNormal(process.mean.double() @ root.T, scale_tril=root @ factors.double().mT)
    prior = MultivariateNormal(torch.zeros(4).double(), kernel[:4, :4])
    torch.testing.assert_close(process.kl(factors), kl_divergence(q, prior).sum().float())
    gain = torch.linalg.solve(kernel[:4, :4], cross)
    covariance = kernel + gain.T @ (q.covariance_matrix - kernel[:4, :4]) @ gain
    expected = (q.mean @ gain).float(), covariance.diagonal(0, 1, 2).float()
    torch.testing.assert_close(process.marginals(factors, root, cross, own), expected)


def test_chance_of_largest_matches_sampling():
    mean, variance, classes = torch.randn(4, 6), torch.rand(4, 6) + 0.5, torch.randint(4, (6,))
    winners = Normal(mean, variance.sqrt()).sample((20_000,)).argmax(1)
    shares = (winners == classes).float().mean(0)
    torch.testing.assert_close(chance_of_largest(mean, variance, classes), shares, atol=0.015, rtol=0)


def test_chance_of_largest_of_two_has_a_closed_form():
    mean, variance = torch.randn(2, 6), torch.rand(2, 6) + 0.5
    expected = torch.special.ndtr((mean[0] - mean[1]) / variance.sum(0).sqrt())
    got = chance_of_largest(mean, variance, torch.zeros(6, dtype=torch.long))
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=0)


def test_stops_when_converged_with_fewer_inducing_nodes_than_labels(graph):
    model = GGP(inducing=9, tolerance=0.01).fit(graph)
    assert model.process_.mean.shape == (3, 9)
    assert model.history_.stop_reason == "patience"
    assert (model.predict(graph) == graph.labels).mean() > 0.6


def test_repeated_neighbourhoods_are_no_obstacle(graph):
    same = graph.replace(features=np.ones((120, 4)))
    assert np.isfinite(GGP(epochs=5).fit(same).predict_proba(same)).all()
