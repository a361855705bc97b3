"""The members against plain versions, and that their held-out evidence never saw its label."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.tree import ExtraTreeRegressor

from pyro_gsnn import GSNN, Graph, draw_split
from pyro_gsnn.backbones.pool.ridge import regress
from pyro_gsnn.features import evidence
from pyro_gsnn.features.views import Route, Voters
from pyro_gsnn.features.walks import Step, Walks
from pyro_gsnn.nn.forest import Forest

CPU = torch.device("cpu")


@given(seed=st.integers(0, 99), outputs=st.integers(2, 4))
def test_a_forest_of_tensors_equals_scikit_learns_trees(seed, outputs):
    rng = np.random.default_rng(seed)
    table, targets = rng.normal(size=(60, 5)).round(1).astype(np.float32), rng.normal(size=(60, outputs))
    subspaces = np.array([rng.permutation(5)[:3] for _ in range(3)])
    models = [ExtraTreeRegressor(random_state=seed).fit(table[:40, part], targets[:40]) for part in subspaces]
    means = sp.csr_array(np.vstack([model.tree_.value[..., 0] for model in models]))
    forest = Forest.of([model.tree_ for model in models], subspaces, means, CPU)
    expected = np.mean(
        [model.predict(table[:, part]) for model, part in zip(models, subspaces, strict=True)], 0
    )
    np.testing.assert_allclose(forest(torch.tensor(table)), expected, atol=1e-5)


@pytest.mark.parametrize("width", [4, 50])
def test_the_regression_is_a_ridge_solution_for_some_penalty(width):
    generator = torch.Generator().manual_seed(0)
    rows = torch.randn(30, width, generator=generator)
    targets = rows[:, :2] + torch.randn(30, 2, generator=generator)
    weights = regress(rows, targets)
    slope = rows.T @ (targets - rows @ weights)
    penalty = (slope * weights).sum() / weights.square().sum()
    assert penalty > 0
    torch.testing.assert_close(slope, penalty * weights, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("width", [3, 40])
def test_the_bayes_factor_equals_that_of_dense_normals(width):
    generator = torch.Generator().manual_seed(0)
    table = torch.randn(25, width, generator=generator)
    target = table[:, :1] + 0.5 * torch.randn(25, 1, generator=generator)
    # Contrasts take the mean out, and leave 24 numbers.
    contrasts = np.linalg.qr(np.eye(25) - 1 / 25)[0][:, :24].T
    x, y = (contrasts @ evidence.unit_energy(part).double().numpy() for part in (table, target))

    def log_density(ratio):
        shape = np.eye(24) + ratio * x @ x.T
        noise = (y.T @ np.linalg.solve(shape, y)).item() / 24
        return multivariate_normal(cov=noise * shape).logpdf(y[:, 0])

    expected = np.log(np.mean([np.exp(log_density(r) - log_density(0)) for r in evidence._SIGNAL_TO_NOISE]))
    assert evidence.evidence(table, target).nats == pytest.approx(expected, abs=1e-2)


@given(seed=st.integers(0, 99), steps=st.integers(1, 2), far=st.booleans())
def test_no_voter_hears_its_own_label(seed, steps, far):
    graph = Graph(sp.random_array((20, 20), density=0.2, rng=seed))
    route, walks = Route([list(Step("edges", "both"))] * steps, "edges", far), Walks(graph, CPU)
    targets = torch.randn(8, 2, generator=torch.Generator().manual_seed(seed))
    changed = targets.index_fill(0, torch.tensor([3]), 9.0)
    first, second = (
        route.labels(walks, Voters(20, np.arange(8), t, np.arange(8) % 3, 0.4)) for t in (targets, changed)
    )
    assert torch.equal(first[3], second[3])


def test_held_out_accuracy_is_chance_when_labels_are_random():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=800)
    graph = Graph.from_edges(
        *rng.integers(800, size=(2, 4000)), 800, features=rng.normal(size=(800, 20)), labels=labels
    )
    gsnn = GSNN(epochs=30, device="cpu").fit(graph.replace(split=draw_split(labels, label_rate=0.7)))
    batch = gsnn.prepare(graph)
    hits = batch.inputs.evidence[:, batch.labelled].argmax(-1) == batch.labels.argmax(-1)
    assert len(hits) == 6
    np.testing.assert_allclose(hits.float().mean(1), 0.5, atol=0.07)
    assert gsnn.held_out_[1].probabilities.max(1).mean() < 0.62
