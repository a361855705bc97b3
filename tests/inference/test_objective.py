"""The loss and its gradients against a dense version and against brute force."""

import itertools

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import Trace_ELBO, TraceEnum_ELBO
from torch.distributions import Normal

from experiments.dense_gsnn import DenseGSNN, Noise
from pyro_gsnn import GSNN, Split
from pyro_gsnn.backbones.paper import passes
from pyro_gsnn.inference import distributions
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.objective import RecordingTraceELBO, RecordingTraceEnumELBO
from pyro_gsnn.inference.svi import private_pyro
from pyro_gsnn.nn import functional
from tests.graphs import planted_graph

OBJECTIVES = ["balanced", "elbo"]


def fitted(graph, **options):
    """A model that is far from its start, so that no term is flat."""
    gsnn = GSNN(
        **{"preset": "paper", "epochs": 3, "patience": 0, "samples": 1, "device": "cpu"} | options
    ).fit(graph)
    torch.manual_seed(1)
    with torch.no_grad():
        for parameter in gsnn.program.parameters():
            parameter.add_(0.15 * torch.randn_like(parameter))
    return gsnn


def loss_and_gradients(gsnn, batch, elbo, guide=None):
    gsnn.program.zero_grad()
    with private_pyro():
        loss = elbo.loss_and_grads(gsnn.model, guide or gsnn.guide, batch)
    return loss, {name: parameter.grad for name, parameter in gsnn.program.networks.named_parameters()}


def assert_same(loss, gradients, dense, dense_loss):
    dense_loss.backward()
    assert loss == pytest.approx(dense_loss.item(), rel=1e-4)
    for name, gradient in gradients.items():
        expected = dense.weights[name].grad
        assert expected.abs().max() > 0, name
        torch.testing.assert_close(
            gradient, expected, rtol=0, atol=1e-3 * float(expected.abs().max()), msg=name
        )


def spy(monkeypatch, module, name):
    original, results = getattr(module, name), []
    monkeypatch.setattr(module, name, lambda *args: results.append(original(*args)) or results[-1])
    return results


def normal_noise(elbo):
    site = elbo.z_site
    return ((site["value"] - site["fn"].mean) / site["fn"].stddev).detach()


@pytest.mark.parametrize("z_draws", [1, 3])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_loss_and_gradients_equal_the_dense_version(graph, monkeypatch, objective, z_draws):
    gsnn = fitted(graph, objective=objective, z_draws=z_draws)
    batch, elbo = gsnn.prepare(graph), RecordingTraceELBO(max_plate_nesting=1)
    masks, kept = spy(monkeypatch, passes, "half_mask"), spy(monkeypatch, functional, "kept_positions")
    gumbels = spy(monkeypatch, distributions, "gumbel_like")
    gsnn.program.train()
    loss, gradients = loss_and_gradients(gsnn, batch, elbo)

    p_mask = graph.features.copy()
    p_mask.data[:] = 0
    p_mask.data[kept[0]] = 10
    noise = Noise(masks[0], torch.tensor(p_mask.toarray()), gumbels[0], normal_noise(elbo))
    dense = DenseGSNN(graph, gsnn.program.networks.state_dict())
    assert_same(loss, gradients, dense, dense.loss(noise, objective))
    assert sum(elbo.terms.values()) == pytest.approx(loss, rel=1e-4)


@pytest.fixture(scope="module")
def tiny():
    return planted_graph(nodes=6, classes=3, features=9, per_class=1, val=0).replace(split=Split([0, 1, 2]))


def every_labelling(dense, log_q):
    """Each of the C^|U| labellings, with its log-probability under q_net1."""
    classes = log_q.shape[1]
    for labels in itertools.product(range(classes), repeat=len(dense.unlabelled)):
        y = torch.eye(classes)[list(labels)]
        yield y, (y * log_q[dense.unlabelled]).sum()


def bound_given(dense, log_q, y, log_q_y, posterior, z, objective):
    """Eq. 10 for one labelling of U and one z."""
    log_p = dense.p_net(z)
    fit_p, fit_q = (-(each[dense.labelled] * dense.y_labelled).sum() for each in (log_p, log_q))
    kl = (
        Normal(posterior.loc.detach(), posterior.scale.detach()).log_prob(z) - Normal(0, 1).log_prob(z)
    ).sum()
    on_u = log_q_y - (y * log_p[dense.unlabelled]).sum()
    if objective == "balanced":
        return (fit_p + fit_q) / len(dense.labelled) + kl + on_u / len(y)
    return fit_p + kl + on_u + 0.1 * len(log_q) / len(dense.labelled) * fit_q


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_enumerated_bound_equals_brute_force(tiny, objective):
    gsnn = fitted(tiny, guide="enumerated", objective=objective)
    elbo = RecordingTraceEnumELBO(max_plate_nesting=1)
    loss, gradients = loss_and_gradients(gsnn, gsnn.prepare(tiny), elbo)

    dense = DenseGSNN(tiny, gsnn.program.networks.state_dict())
    hidden, log_q = dense.q_net1()
    labellings = list(every_labelling(dense, log_q))
    posterior = dense.q_net2(
        sum(lq.exp() * dense.messages(hidden, dense.all_labels(y)) for y, lq in labellings)
    )
    z = posterior.loc + posterior.scale * normal_noise(elbo)[0]
    if objective == "balanced":
        labellings = [(y, lq.detach()) for y, lq in labellings]
    exact = sum(lq.exp() * bound_given(dense, log_q, y, lq, posterior, z, objective) for y, lq in labellings)
    assert_same(loss, gradients, dense, exact)
    assert sum(elbo.terms.values()) == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize("objective", OBJECTIVES)
@torch.no_grad()
def test_relaxed_estimate_agrees_with_its_exact_value(tiny, objective):
    gsnn = fitted(tiny, objective=objective, latent=1)
    dense = DenseGSNN(tiny, gsnn.program.networks.state_dict())
    hidden, log_q = dense.q_net1()
    points, weights = np.polynomial.hermite_e.hermegauss(12)
    exact = 0.0
    for y, log_q_y in every_labelling(dense, log_q):
        posterior = dense.q_net2(dense.messages(hidden, dense.all_labels(y)))
        for point, weight in zip(points, weights / weights.sum(), strict=True):
            z = posterior.loc + posterior.scale * point
            exact += weight * float(
                log_q_y.exp() * bound_given(dense, log_q, y, log_q_y, posterior, z, objective)
            )

    batch, elbo = gsnn.prepare(tiny), RecordingTraceELBO(max_plate_nesting=1)
    with private_pyro():
        draws = np.array([elbo.loss(gsnn.program.model, gsnn.program.guide, batch) for _ in range(400)])
    error = draws.std() / np.sqrt(len(draws))
    assert error < 0.03 * abs(exact)
    assert draws.mean() == pytest.approx(exact, abs=4 * error)


def with_score_function(q):
    with q.unlabelled:
        y = pyro.sample("y_U", q.discrete_labels())
    pyro.sample("z", q.normal(*q.q_net2(y)))


@pytest.mark.parametrize("guide", ["relaxed", with_score_function])
def test_loss_and_gradients_are_those_of_pyros_own_trace_elbo(graph, guide):
    gsnn = fitted(graph, objective="elbo", guide=guide)
    batch, found = gsnn.prepare(graph), []
    gsnn.program.train()
    for kind in (RecordingTraceELBO, Trace_ELBO):
        torch.manual_seed(0)
        found.append(loss_and_gradients(gsnn, batch, kind(num_particles=2, max_plate_nesting=1)))
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-3)


def test_label_draws_average_separate_draws(graph):
    gsnn = fitted(graph)
    batch = gsnn.prepare(graph)
    torch.manual_seed(0)
    together, _ = loss_and_gradients(gsnn, batch, RecordingTraceELBO(num_particles=3, max_plate_nesting=1))
    torch.manual_seed(0)
    apart = [loss_and_gradients(gsnn, batch, RecordingTraceELBO(max_plate_nesting=1))[0] for _ in range(3)]
    assert len(set(apart)) == 3
    assert together == pytest.approx(np.mean(apart), rel=1e-5)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_mean_gradient_of_subsampled_plates_is_the_full_one(graph, objective):
    gsnn = fitted(graph, backbone="diffusion", guide="enumerated", objective=objective)
    whole = gsnn.prepare(graph)
    z = gsnn.z_[:1]

    def gradient(batch):
        def guide(batch):
            with poutine.block(hide=["z"]):
                gsnn.guide(batch)

        gsnn.program.zero_grad()
        with private_pyro():
            model = poutine.condition(gsnn.model, {"z": z})
            TraceEnum_ELBO(max_plate_nesting=1).loss_and_grads(model, guide, batch)
        return torch.cat([weight.grad.flatten() for weight in gsnn.program.networks.p_net.parameters()])

    thirds = [
        Batch(whole.inputs, whole.labelled[at::3], whole.labels[at::3], whole.unlabelled[at::3], whole.totals)
        for at in range(3)
    ]
    parts, full = torch.stack([gradient(batch) for batch in thirds]), gradient(whole)
    assert not torch.allclose(parts[0], full, rtol=0.01)
    torch.testing.assert_close(parts.mean(0), full, rtol=0, atol=1e-4 * float(full.abs().max()))


def test_validation_stands_in_for_the_average_over_z(graph):
    gsnn = GSNN(preset="paper", epochs=60, patience=0, samples=400, device="cpu").fit(graph)
    val = graph.split.val
    averaged = -np.log(gsnn.predict_proba(graph)[val, graph.labels[val]]).mean()
    assert gsnn.history_.records[-1]["val_nll"] == pytest.approx(averaged, abs=0.05)
