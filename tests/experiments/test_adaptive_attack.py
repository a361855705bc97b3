import numpy as np
import pytest
import torch

from experiments.adaptive_attack import Differentiable, prbcd
from pyro_gsnn import make_model


@pytest.mark.parametrize("name", ["gsnn", "gcn"])
def test_the_differentiable_form_is_the_model_on_the_clean_graph(graph, name):
    options = {"pin": ["distrust", "contrast"]} if name == "gsnn" else {"bias": True}
    model = make_model(name, epochs=20, device="cpu", **options).fit(graph, calibrate=False)
    if name == "gsnn":
        model.z_ = model.program.networks.q_net2.loc[None]
    logits = Differentiable(model, graph)(None, torch.tensor(np.stack(graph.adjacency.nonzero())).long())
    np.testing.assert_allclose(logits.softmax(1), model.predict_proba(graph), atol=1e-4)


def test_the_attack_keeps_its_budget_and_hurts(graph):
    scores = prbcd(make_model("gcn", epochs=50), graph, budget=0.1, block_size=2000, epochs=20)
    assert 0 < scores["flips"] <= 0.1 * graph.num_edges
    assert scores["evaded_accuracy"] < scores["clean_accuracy"] - 0.05
