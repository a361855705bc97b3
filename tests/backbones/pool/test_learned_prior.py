"""The prior that reads the graph: what it gives, where it stands back, and what a model keeps of it."""

import numpy as np
import pytest
import torch

from pyro_gsnn import GSNN
from pyro_gsnn.backbones.pool import expectation
from pyro_gsnn.backbones.pool.networks import PoolPNet, Scales
from pyro_gsnn.backbones.pool.prior_network import WEIGHTS, PriorNetwork
from pyro_gsnn.backbones.pool.statistics import graph_statistics, member_statistics
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.graph import Graph
from pyro_gsnn.inference.likelihoods import Categorical
from tests.backbones.pool.test_posterior import posterior_by_weighted_prior_draws
from tests.graphs import planted_graph

QUICK = {"prior": "learned", "epochs": 2, "samples": 2, "members": ["trees", "paths"], "device": "cpu"}


@pytest.fixture(scope="module")
def small():
    return planted_graph(val=0)


@pytest.fixture(scope="module")
def fitted(small):
    return GSNN(prior="learned", epochs=40, samples=200, device="cpu").fit(small)


def statistics_of(graph):
    return graph_statistics(TrainingSet.of(graph.for_fitting(), GSNNOptions(), torch.device("cpu")))


def test_the_weights_are_small():
    assert WEIGHTS.stat().st_size < 200_000


def test_the_posterior_is_that_of_the_learned_prior(small, fitted):
    batch = fitted.prepare(small)
    prior = fitted.program.prior_of(batch)
    assert prior.mean.abs().max() > 0.2
    mean, spread = posterior_by_weighted_prior_draws(fitted, batch, prior)
    assert ((fitted.z_.mean(0) - mean).abs() / spread).max() < 0.45
    np.testing.assert_allclose(fitted.z_.std(0), spread, rtol=0.35)


def test_one_sentence_says_what_the_prior_expected(fitted):
    (sentence,) = (each for each in fitted.findings_ if "the prior expected" in each)
    assert "; the labels " in sentence


def test_it_reads_the_graph(fitted):
    useless = GSNN(prior="learned", epochs=40, samples=2, device="cpu").fit(planted_graph(homophily=0, val=0))
    assert (useless.program.prior.loc - fitted.program.prior.loc).abs().max() > 0.1


def test_a_saved_model_needs_no_network(small, fitted, tmp_path, monkeypatch):
    fitted.save(tmp_path / "model")
    monkeypatch.delattr(PriorNetwork, "load")
    loaded = GSNN.load(tmp_path / "model", device="cpu")
    np.testing.assert_allclose(loaded.predict_proba(small), fitted.predict_proba(small), atol=1e-6)
    assert torch.equal(loaded.program.prior.loc, fitted.program.prior.loc)


def test_test_labels_do_not_reach_it(small):
    labels, test = small.labels.copy(), small.split.test
    labels[test] = (labels[test] + 1) % 3
    first, second = (GSNN(**QUICK).fit(each).program.prior for each in (small, small.replace(labels=labels)))
    assert first.loc.any()
    assert torch.equal(first.loc, second.loc)


@pytest.mark.parametrize("case", ["number", "one a class", "many labels", "pinned", "unknown members"])
def test_it_is_standard_where_it_was_not_trained(small, case, monkeypatch):
    changes = {"pinned": {"pin": "all"}, "unknown members": {"members": ["ridge"]}}.get(case, {})
    if case == "number":
        small = Graph(small.adjacency, small.features, small.labels * 1.5, task="number", split=small.split)
    if case == "one a class":
        small = planted_graph(per_class=1, val=0)
    if case == "many labels":
        monkeypatch.setattr(expectation, "_MOST_LABELS", 14)
    gsnn = GSNN(**QUICK | changes).fit(small)
    assert not gsnn.program.prior.loc.any()
    assert (gsnn.program.prior.scale == 1).all()
    assert not any("the prior expected" in each for each in gsnn.findings_)


def test_an_unknown_member_keeps_its_weight_whatever_the_statistics():
    network, weights = PriorNetwork.load(), torch.tensor([0.5, 0.2, 0.3])
    wild = 1e6 * torch.randn(3, network.centre.shape[1], generator=torch.Generator().manual_seed(0))
    loc, scale = network(wild, ["trees", "mine:Member", "diffusion"], weights)
    p_net = PoolPNet(weights, Scales.current(), Categorical(), pinned=False)
    assert p_net.weights(loc)[1].item() == pytest.approx(0.2, abs=1e-5)
    assert scale[1] == 1
    assert loc.abs().max() <= 4 and 0.49 < scale.min() <= scale.max() < 2.02


def test_agreement_is_the_correlation_of_the_evidence():
    evidence = torch.randn(2, 50, 1, generator=torch.Generator().manual_seed(0)) + 3
    found = member_statistics(evidence, ["trees", "sparse"])
    assert found["agreement_with_trees"][1] == pytest.approx(np.corrcoef(evidence[..., 0])[0, 1], abs=1e-5)
    assert found["agreement_with_diffusion"].isnan().all()


def test_the_statistics_see_homophily():
    alike, unlike = (statistics_of(planted_graph(homophily=each, per_class=20)) for each in (0.9, 0))
    for name in ("homophily", "features_along_edges"):
        assert alike[name] > 0.2 > abs(unlike[name])


def test_a_graph_without_edges_has_finite_statistics(small):
    bare = Graph(small.adjacency * 0, small.features, small.labels, split=small.split)
    assert np.isfinite(list(statistics_of(bare).values())).all()
