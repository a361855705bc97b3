import numpy as np
import pytest
import torch

from experiments.adaptive_attack import Differentiable, prbcd
from pyro_gsnn import InputError, make_model


@pytest.mark.parametrize("name", ["gsnn", "gcn"])
def test_the_differentiable_form_is_the_model_on_the_clean_graph(graph, name):
    options = {"backbone": "diffusion", "pin": ["distrust", "contrast"]} if name == "gsnn" else {"bias": True}
    model = make_model(name, epochs=20, device="cpu", **options).fit(graph, calibrate=False)
    if name == "gsnn":
        model.z_ = model.program.networks.q_net2.loc[None]
    logits = Differentiable(model, graph)(None, torch.tensor(np.stack(graph.adjacency.nonzero())).long())
    np.testing.assert_allclose(logits.softmax(1), model.predict_proba(graph), atol=1e-4)


def test_the_papers_backbone_is_refused_before_any_fit(graph, monkeypatch):
    monkeypatch.setattr("pyro_gsnn.GSNN.fit", None)
    with pytest.raises(InputError, match='backbone="diffusion"'):
        prbcd(make_model("gsnn", preset="paper"), graph, budget=0.1, block_size=2000, epochs=20)


def test_the_attack_keeps_its_budget_and_hurts(graph):
    scores = prbcd(make_model("gcn", epochs=50), graph, budget=0.1, block_size=2000, epochs=20)
    assert 0 < scores["flips"] <= 0.1 * graph.num_edges
    assert scores["evaded_accuracy"] < scores["clean_accuracy"] - 0.05


def test_the_default_is_fitted_again_on_the_graph_that_was_aimed_at_its_diffusion(graph):
    model = make_model("gsnn", epochs=10, members=["trees"])
    scores = prbcd(model, graph, budget=0.1, block_size=2000, epochs=10)
    assert 0 < scores["flips"] <= 0.1 * graph.num_edges
    assert scores["poisoned_accuracy"] > 1 / graph.num_classes
