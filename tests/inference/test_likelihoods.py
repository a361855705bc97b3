"""Each likelihood against scipy, and the tasks that they serve."""

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from pyro_gsnn import GSNN, Graph, InputError, draw_split, load_model, make_model
from pyro_gsnn.attacks import attack
from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.inference.likelihoods import Bernoulli, Categorical, Gaussian, variance
from tests.graphs import planted_graph


def log_prob(likelihood, outputs, targets):
    return likelihood.distribution(likelihood.parameters(torch.tensor(outputs))).log_prob(
        torch.tensor(targets)
    )


@given(st.integers(0, 999))
def test_densities_and_entropies_equal_scipys(seed):
    rng = np.random.default_rng(seed)
    outputs = 2 * rng.normal(size=(5, 3))
    one, several, number = (
        np.eye(3)[rng.integers(3, size=5)],
        rng.integers(2, size=(5, 3)) * 1.0,
        rng.normal(size=(5, 1)),
    )
    shares, chances = special.softmax(outputs, 1), stats.bernoulli(special.expit(outputs))
    normal = stats.norm(outputs[:, 0], np.exp(outputs[:, 1] / 2))
    cases = [
        (Categorical(), outputs, one, np.log((shares * one).sum(1)), stats.entropy(shares, axis=1)),
        (Bernoulli(), outputs, several, chances.logpmf(several).sum(1), chances.entropy().sum(1)),
        (Gaussian(), outputs[:, :2] / [1, 2], number, normal.logpdf(number[:, 0]), normal.entropy()),
    ]
    for likelihood, values, targets, density, entropy in cases:
        np.testing.assert_allclose(log_prob(likelihood, values, targets), density, atol=1e-8)
        np.testing.assert_allclose(
            likelihood.entropy(likelihood.moments(torch.tensor(values))), entropy, atol=1e-6
        )


def test_drawn_sets_have_the_stated_chances():
    torch.manual_seed(0)
    logits = torch.tensor([[-2.0, 0.0, 1.0]])
    draws = Bernoulli().distribution(logits, temperature=0.5).rsample((20_000,))
    assert set(draws.unique().tolist()) == {0, 1}
    torch.testing.assert_close(draws.mean(0), logits.sigmoid(), atol=0.015, rtol=0)


def test_averaged_moments_are_those_of_the_mixture():
    outputs = torch.tensor([[-1.0, 0.0], [2.0, -1.0]])
    mixture = dist.MixtureSameFamily(
        dist.Categorical(torch.ones(2)), dist.Normal(outputs[:, 0], outputs[:, 1].exp())
    )
    moments = Gaussian().moments(outputs).mean(0)
    torch.testing.assert_close((moments[0], variance(moments)), (mixture.mean, mixture.variance))


@given(st.integers(0, 99), st.sampled_from([0.1, 3.0]), st.sampled_from([-1, 1]))
def test_a_warp_is_undone_and_bends_only_long_tails(seed, spread, sign):
    values = sign * np.random.default_rng(seed).lognormal(5, spread, 300)
    warp = TargetTransform.fit(values)
    np.testing.assert_allclose(warp.inverse(warp(values)), values, rtol=1e-9)
    assert bool(warp.knee) == (spread > 1)


def with_task(task, labels, features, edges):
    graph = Graph(edges, features, labels, task=task)
    return graph.replace(split=draw_split(graph.strata, label_rate=0.5))


@pytest.fixture(scope="module")
def graphs():
    base, rng = planted_graph(nodes=600, homophily=0.95), np.random.default_rng(0)
    features = rng.normal(size=(600, 4))
    sets = np.stack([features[:, 0] > 0, base.labels == 1, features[:, 1] + features[:, 2] > 1], axis=1) * 1.0
    # The community's part of the number shows only in the neighbours' labels.
    number = np.exp(3 + features[:, 0] + 1.5 * base.labels + 0.2 * rng.normal(size=600))
    return {
        task: with_task(task, labels, features, base.adjacency)
        for task, labels in (("multi-label", sets), ("number", number))
    }


def test_several_labels_are_predicted_and_calibrated(graphs):
    graph = graphs["multi-label"]
    gsnn, test = GSNN(epochs=30).fit(graph), graph.split.test
    assert (gsnn.predict(graph) == graph.labels)[test].mean() > 0.93
    np.testing.assert_allclose(gsnn.predict_proba(graph)[test].mean(0), graph.labels[test].mean(0), atol=0.04)


def test_a_skewed_number_comes_back_in_its_units_with_an_honest_spread(graphs):
    graph = graphs["number"]
    prediction, truth = (
        GSNN().fit(graph).predict_distribution(graph).take(graph.split.test),
        graph.labels[graph.split.test],
    )
    assert np.median(np.abs(np.log(prediction.value / truth))) < 0.3
    assert 0.83 < (prediction.scores(truth) < 1.645).mean() < 0.97


def test_a_rare_flag_does_not_send_a_number_far_out_of_range(graphs):
    graph = graphs["number"]
    flags = np.zeros((600, 3))
    flags[graph.split.test[0]] = 1
    flagged = graph.replace(features=np.hstack([graph.features, flags]), labels=np.log(graph.labels))
    assert (
        flagged.labels.min()
        < GSNN(epochs=30).fit(flagged).predict(flagged)[graph.split.test[0]]
        < flagged.labels.max()
    )


@pytest.mark.parametrize("model", [{"epochs": 2}, {"model": "trees"}], ids=str)
@pytest.mark.parametrize("task", ["multi-label", "number"])
def test_hidden_targets_change_nothing_and_a_saved_model_predicts_alike(graphs, task, model, tmp_path):
    graph = graphs[task]
    scrambled = graph.labels.copy()
    scrambled[graph.split.test] = scrambled[graph.split.test[::-1]]
    make_model(**model).fit(graph.replace(labels=scrambled)).save(tmp_path / "model")
    first, second = (
        each.predict_distribution(graph)
        for each in (make_model(**model).fit(graph), load_model(tmp_path / "model"))
    )
    for name, values in vars(first).items():
        np.testing.assert_array_equal(values, getattr(second, name))


def test_a_users_likelihood_scores_the_labels(graphs):
    class Flat(Gaussian):
        def distribution(self, parameters, temperature=1.0, stop=None):
            return dist.Normal(parameters[..., :1], 1e3 + 0 * parameters[..., 1:]).to_event(1)

    usual, flat = (
        GSNN(epochs=20, members=["ridge", "sparse"], likelihood=each).fit(graphs["number"])
        for each in (None, Flat)
    )
    assert flat.summary_["kl_z"] < 0.3 < 2 < usual.summary_["kl_z"]
    with pytest.raises(InputError, match="must be a Bernoulli"):
        GSNN(epochs=1, likelihood=Flat).fit(graphs["multi-label"])


@pytest.mark.parametrize("task", ["multi-label", "number"])
def test_what_cannot_serve_a_task_refuses_at_once(graphs, task):
    for model in (make_model("gcn"), GSNN(preset="paper"), GSNN(backbone="diffusion")):
        with pytest.raises(InputError, match=f"can't serve --task {task}"):
            model.fit(graphs[task])
    with pytest.raises(InputError, match="can't serve"):
        attack(graphs[task], method="random")
    with pytest.raises(InputError, match="guide enumerated"):
        GSNN(guide="enumerated").fit(graphs[task])
