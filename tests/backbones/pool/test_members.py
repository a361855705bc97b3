"""The members against plain versions, and that their held-out evidence never saw its label."""

import numpy as np
import pytest
import torch

from pyro_gsnn import GSNN, Graph, draw_split
from pyro_gsnn.features.regression import ridge_weights

CPU = torch.device("cpu")


@pytest.mark.parametrize("width", [4, 50])
def test_the_regression_is_a_ridge_solution_for_some_penalty(width):
    generator = torch.Generator().manual_seed(0)
    rows = torch.randn(30, width, generator=generator)
    targets = rows[:, :2] + torch.randn(30, 2, generator=generator)
    weights = ridge_weights(rows, targets)
    slope = rows.T @ (targets - rows @ weights)
    penalty = (slope * weights).sum() / weights.square().sum()
    assert penalty > 0
    torch.testing.assert_close(slope, penalty * weights, atol=1e-3, rtol=1e-3)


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
