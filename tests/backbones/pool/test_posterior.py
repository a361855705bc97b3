"""That SVI infers the pool's z, by checks that know nothing of how."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal

from pyro_gsnn import GSNN, InputError
from pyro_gsnn.core.options.gsnn import GUIDES, PRIORS
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.predictive import leave_one_out
from tests.graphs import planted_graph


@pytest.fixture(scope="module")
def noisy():
    return planted_graph(nodes=240, homophily=0.4, per_class=20, val=0)


@pytest.fixture(scope="module")
def fitted(noisy):
    return GSNN(samples=300, members=["trees", "ridge", "sparse"], device="cpu").fit(noisy)


@pytest.fixture(autouse=True)
def own_store():
    with pyro.get_param_store().scope():
        pyro.set_rng_seed(0)
        yield


def posterior_by_weighted_prior_draws(gsnn, batch, prior):
    """Importance sampling on the model's own density."""
    draws = prior.sample((40_000, 1, 1))
    with torch.no_grad():
        p_net, rows = gsnn.program.networks.p_net, batch.labelled
        inputs = type(batch.inputs)(
            batch.inputs.evidence[:, rows], batch.inputs.context[rows], batch.inputs.base[rows]
        )
        log_likelihood = (p_net(inputs, None, draws[:, 0, 0]).log_softmax(-1) * batch.labels).sum((1, 2))
    weights, draws = log_likelihood.softmax(0), draws[:, 0, 0]
    mean = weights @ draws
    return mean, (weights @ (draws - mean).square()).sqrt()


def test_the_guide_agrees_with_nuts(noisy, fitted):
    batch = fitted.prepare(noisy)
    model = poutine.block(fitted.model, expose=["z", "y_L", "labelled"])  # Y_U sums out
    sampler = MCMC(NUTS(model, max_tree_depth=4), num_samples=200, warmup_steps=60, disable_progbar=True)
    sampler.run(batch)
    exact = sampler.get_samples()["z"][:, 0]
    assert ((fitted.z_.mean(0) - exact.mean(0)).abs() / exact.std(0)).max() < 0.5
    np.testing.assert_allclose(fitted.z_.std(0), exact.std(0), rtol=0.35)
    assert (exact.std(0) < 0.85).any()  # the labels did move z


def test_leaving_a_label_out_is_inferring_z_without_it(noisy, fitted):
    networks, whole = fitted.program.networks, fitted.prepare(noisy)
    rows, labels = whole.labelled[:6], whole.labels[:6]
    inputs = type(whole.inputs)(
        whole.inputs.evidence[:, rows], whole.inputs.context[rows], whole.inputs.base[rows]
    )
    draws = torch.randn(20_000, networks.sizes.latent)
    with torch.no_grad():
        probabilities = networks.p_net(inputs, None, draws).softmax(-1)
    likelihoods = (probabilities * labels).sum(-1)
    without = likelihoods.prod(1, keepdim=True) / likelihoods
    exact = (without[..., None] * probabilities).sum(0) / without.sum(0)[:, None]
    posterior = draws[torch.multinomial(likelihoods.prod(1), 10_000, replacement=True)]
    found = leave_one_out(networks, Batch(inputs, torch.arange(6), labels, rows[:0], (6, 0)), posterior)
    np.testing.assert_allclose(found, exact, atol=0.01)


def test_the_posterior_follows_a_users_prior(noisy):
    def prior(labelled):
        return dist.Normal(torch.full((7,), 1.0), 0.5).to_event(1)

    gsnn = GSNN(samples=300, members=["trees", "ridge", "sparse"], prior=prior, device="cpu").fit(noisy)
    mean, spread = posterior_by_weighted_prior_draws(gsnn, gsnn.prepare(noisy), prior(None))
    assert ((gsnn.z_.mean(0) - mean).abs() / spread).max() < 0.4
    np.testing.assert_allclose(gsnn.z_.std(0), spread, rtol=0.25)


def test_a_narrow_prior_puts_z_there(graph):
    class Narrow(torch.nn.Module):
        def __init__(self, sizes):
            super().__init__()
            self.loc = torch.full((sizes.latent,), -2.0)

        def forward(self, labelled):
            return dist.Normal(self.loc, 0.01).to_event(1)

    narrow, usual = (GSNN(epochs=15, device="cpu", **given).fit(graph) for given in ({"prior": Narrow}, {}))
    np.testing.assert_allclose(narrow.z_, -2, atol=0.06)
    assert narrow.summary_["kl_z"] < 1
    assert narrow.summary_["z_sharpness"] < 0.7 * usual.summary_["z_sharpness"]


def test_a_users_own_svi_has_the_objective_of_the_fit(noisy):
    gsnn = GSNN(samples=200, members=["trees", "ridge"], device="cpu").fit(noisy)
    batch, before = gsnn.prepare(noisy), gsnn.z_.clone()
    elbo = Trace_ELBO(num_particles=16, vectorize_particles=True, max_plate_nesting=1)
    in_fit = np.mean([record["loss"] for record in gsnn.history_.records[-10:]])
    assert elbo.loss(gsnn.model, gsnn.guide, batch) == pytest.approx(in_fit, abs=1)
    svi = SVI(gsnn.model, gsnn.guide, pyro.optim.Adam({"lr": 0.02}), elbo)
    for _ in range(40):
        svi.step(batch)
    gsnn.predict_proba(noisy)
    assert not torch.equal(gsnn.z_, before)
    assert ((gsnn.z_.mean(0) - before.mean(0)).abs() / before.std(0)).max() < 0.5


def test_an_autoguide_finds_the_same_z(noisy, fitted):
    batch = fitted.prepare(noisy)
    model = poutine.block(fitted.model, expose=["z", "y_L", "labelled"])
    guide = AutoNormal(model, init_scale=0.5)
    elbo = Trace_ELBO(num_particles=8, vectorize_particles=True, max_plate_nesting=1)
    svi = SVI(model, guide, pyro.optim.ClippedAdam({"lr": 0.15, "lrd": 0.98}), elbo)
    for _ in range(120):
        svi.step(batch)
    assert ((guide.median()["z"][0] - fitted.z_.mean(0)).abs() / fitted.z_.std(0)).max() < 0.7


@pytest.mark.parametrize("backbone", ["pool", "diffusion", "gcn"])
@pytest.mark.parametrize("z_draws", [1, 2])
def test_draws_can_be_vectorised(graph, backbone, z_draws):
    gsnn = GSNN(backbone=backbone, epochs=2, samples=2, z_draws=z_draws, device="cpu").fit(graph)
    batch = gsnn.prepare(graph)
    draws = Predictive(gsnn.model, guide=gsnn.guide, num_samples=4, parallel=True)(batch)["probs"]
    assert draws.shape == (4, 120, 3)
    assert not torch.equal(draws[0], draws[1])
    at_once, in_turn = (
        Trace_ELBO(num_particles=count, vectorize_particles=count > 12).loss(gsnn.model, gsnn.guide, batch)
        for count in (24, 12)
    )
    assert at_once == pytest.approx(in_turn, abs=6)  # z_term alone has a spread of 1.5 here


@pytest.mark.parametrize(
    "options",
    [
        *({"guide": name} for name in GUIDES[1:]),
        *({"prior": name} for name in PRIORS[1:]),
        {"objective": "elbo"},
    ],
    ids=str,
)
def test_every_guide_and_prior_serves_the_pool(graph, options):
    gsnn = GSNN(epochs=6, samples=2, members=["trees", "ridge"], device="cpu", **options).fit(graph)
    assert (gsnn.predict(graph) == graph.labels).mean() > 0.9
    assert np.isfinite(gsnn.summary_["kl_z"])


def test_pinning_all_holds_the_weights_at_the_priors(graph):
    gsnn = GSNN(epochs=3, pin="all", device="cpu").fit(graph)
    assert gsnn.summary_["z_weight_diffusion"] == pytest.approx(gsnn.summary_["z_weight_trees"])
    with pytest.raises(InputError, match="choose from"):
        GSNN(members=["bushes"])
