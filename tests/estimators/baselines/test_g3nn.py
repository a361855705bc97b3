import math

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, kl_divergence

from pyro_gsnn.core.options.baselines import G3NNOptions
from pyro_gsnn.estimators.baselines.edge_models import Edges, LatentSpace, StochasticBlocks
from pyro_gsnn.estimators.baselines.field import Field, whole_graph
from pyro_gsnn.estimators.baselines.g3nn import GenerativeNetwork
from pyro_gsnn.graph.normalise import symmetric_normalised

CPU = torch.device("cpu")


@pytest.fixture
def beliefs():
    torch.manual_seed(0)
    return (3 * torch.randn(120, 3)).softmax(1)


def test_block_term_is_the_enumerated_expectation_but_for_a_constant(graph, beliefs):
    table = torch.full((3, 3), 0.2).fill_diagonal_(0.7)
    linked = torch.tensor(graph.adjacency.toarray() > 0)
    expected = (beliefs @ table.log() @ beliefs.T)[linked].mean() + (
        beliefs @ (1 - table).log() @ beliefs.T
    ).mean()
    edges = Edges(graph.adjacency, CPU)
    torch.testing.assert_close(
        StochasticBlocks(0.7, 0.2)(None, beliefs, edges), math.log(0.2 * 0.8) - expected
    )
    assert StochasticBlocks(0.3, 0.3)(None, beliefs, edges) == 0


def test_latent_space_term_is_an_unbiased_logistic_loss(graph, beliefs):
    model, x = LatentSpace(30, 3, 0.5).eval().requires_grad_(False), torch.tensor(graph.features.toarray())
    model.bias.fill_(0.4)
    ends = torch.cat([(x @ model.embedding).relu(), beliefs], 1)
    pairs = torch.cat([ends[:, None].expand(-1, 120, -1), ends.expand(120, -1, -1)], 2)
    chance = (pairs @ model.weight.ravel() + model.bias).sigmoid()
    expected = -chance[torch.tensor(graph.adjacency.toarray() > 0)].log().mean() - (1 - chance).log().mean()
    edges = Edges(graph.adjacency, CPU)
    assert np.mean([model(x, beliefs, edges) for _ in range(50)]) == pytest.approx(expected.item(), abs=0.01)
    model.weight.zero_(), model.bias.zero_()
    assert model(x, beliefs, edges).item() == pytest.approx(2 * math.log(2))


@pytest.mark.parametrize("edge_model", ["lsm", "sbm"])
@pytest.mark.parametrize("objective", ["balanced", "elbo"])
def test_terms_of_both_objectives(graph, beliefs, objective, edge_model):
    network = GenerativeNetwork(30, 3, G3NNOptions(objective=objective, edge_model=edge_model)).eval()
    field = whole_graph(graph.features, symmetric_normalised(graph.adjacency), CPU)
    terms = network.terms(field, Edges(graph.adjacency, CPU), torch.arange(6), torch.tensor(graph.labels[:6]))
    q, p = (
        Categorical(logits=logits[6:])
        for logits in (network(field), network.prior(Field(field.features, ())))
    )
    kl = kl_divergence(q, p)
    expected = kl.sum() / 120 if objective == "elbo" else (kl + 2 * q.entropy()).mean() / 3
    torch.testing.assert_close(terms["unlabelled"], expected)
    terms["edge"].backward()
    assert (network.posterior.first.grad is None) == (objective == "balanced")
    assert (network.prior.first.grad is None) == (objective == "elbo")
