"""A grid task: PyG's PRBCD aimed at the fitted model, through a form that is differentiable in the edges."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from pyro_gsnn import GSNN, Classifier, Graph, InputError
from pyro_gsnn.backbones.diffusion.filters import column_factors, filter_at, log_shares
from pyro_gsnn.backbones.diffusion.operator import hop_weights
from pyro_gsnn.core.runtime import isolated
from pyro_gsnn.estimators.baselines.gcn import GCN

Logits = Callable[[Tensor, Tensor], Tensor]


def _normalised(edges: Tensor, weights: Tensor, nodes: int) -> Callable[[Tensor], Tensor]:
    """The product with S, for weighted edges listed both ways."""
    degrees = torch.ones(nodes).index_add(0, edges[0], weights)[:, None]
    scaled = weights[:, None] * (degrees[edges[0]] * degrees[edges[1]]).rsqrt()
    return lambda values: (values / degrees).index_add(0, edges[0], scaled * values.index_select(0, edges[1]))


@torch.no_grad()
def _of_diffusion(gsnn: GSNN, graph: Graph) -> Logits:
    """p_net at the mean of z. The lookalike edges, the gain and the votes stay as on the clean graph."""
    networks: Any = gsnn.program.networks
    p_net, z, inputs = networks.p_net, networks.q_net2.loc, gsnn.prepare(graph).inputs
    parameters, candidates = filter_at(p_net.settings, z), inputs.diffusion.args[0]
    if parameters.guard > 0 or parameters.distrust > 0 or parameters.contrast > 0:
        raise InputError(
            "The differentiable form covers fits that trust every edge alike and use no contrast."
        )
    own, by_hop = (
        p_net.sent(inputs, column_factors(p_net.embedding.spread, parameters)),
        hop_weights(parameters, int(networks.hops)),
    )
    offset = parameters.votes * inputs.votes + p_net.bias + log_shares(z)
    added = candidates.lookalike > 0
    pattern = torch.stack(
        [torch.repeat_interleave(candidates.given.indptr.diff()), candidates.given.indices]
    ).long()
    more_edges, more_weights = pattern[:, added], parameters.lookalikes * candidates.lookalike[added]

    def logits(edges: Tensor, weights: Tensor) -> Tensor:
        step = _normalised(torch.cat([edges, more_edges], 1), torch.cat([weights, more_weights]), len(own))
        total = by_hop[-1] * own
        for weight in by_hop.flip(0)[1:]:
            total = step(total) + weight * own
        return total * inputs.gain[:, None] + offset

    return logits


def _of_gcn(gcn: GCN, graph: Graph) -> Logits:
    weights = {name: weight.detach() for name, weight in gcn.network_.named_parameters()}
    features = gcn._scaler.transform(graph.features)
    own = torch.tensor(features @ weights["first"].numpy())

    def logits(edges: Tensor, edge_weights: Tensor) -> Tensor:
        step = _normalised(edges, edge_weights, len(own))
        hidden = (step(own) + weights.get("first_bias", 0)).relu()
        return step(hidden @ weights["second"]) + weights.get("second_bias", 0)

    return logits


def _check_differentiable(classifier: Classifier[Any]) -> None:
    if not isinstance(classifier, GSNN | GCN):
        raise InputError("The adaptive attack is written for GSNN's diffusion backbone and for GCN.")
    if isinstance(classifier, GSNN) and (backbone := classifier.options.backbone) != "diffusion":
        raise InputError(
            f'The adaptive attack has no form of the {backbone} backbone. Use backbone="diffusion".'
        )


def _target_for(victim: Classifier[Any]) -> Classifier[Any]:
    """The model whose gradient the attack takes. For the pool, whose trees have none, its diffusion."""
    if isinstance(victim, GSNN) and victim.options.backbone == "pool":
        return GSNN(backbone="diffusion", seed=victim.options.seed, device="cpu")
    return victim


class Differentiable(nn.Module):
    """A fitted diffusion GSNN or GCN with the signature that PyG's attacks call."""

    def __init__(self, classifier: Classifier[Any], graph: Graph) -> None:
        super().__init__()
        _check_differentiable(classifier)
        form: Callable[[Any, Graph], Logits] = _of_diffusion if isinstance(classifier, GSNN) else _of_gcn
        self.logits = form(classifier, graph)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        return self.logits(
            edge_index, torch.ones(edge_index.shape[1]) if edge_weight is None else edge_weight
        )


def prbcd(
    classifier: Classifier[Any], graph: Graph, budget: float, block_size: int, epochs: int
) -> dict[str, float]:
    """Test accuracy on the clean graph, on the attacked one with the weights kept, and after a new fit on it.

    The attacker has the target's weights, and aims at its own predictions for the unlabelled nodes.
    """
    classifier = classifier.clone(device="cpu")
    target = _target_for(classifier)
    _check_differentiable(target)
    with warnings.catch_warnings(action="ignore"):  # "experimental"
        from torch_geometric.contrib.nn import PRBCDAttack

    split = graph.known_split
    clean = classifier.fit(graph).predict_proba(graph).argmax(1)
    aimed_at = clean if target is classifier else target.fit(graph).predict_proba(graph).argmax(1)
    targets = torch.tensor(np.setdiff1d(np.arange(graph.num_nodes), split.visible))
    edges = torch.tensor(np.stack(graph.adjacency.nonzero())).long()
    attack = PRBCDAttack(
        Differentiable(target, graph), block_size, epochs, epochs_resampling=epochs * 4 // 5, log=False
    )
    with isolated(classifier.options.seed, torch.device("cpu")):
        flips = int(budget * graph.num_edges)
        changed, _ = attack.attack(
            torch.zeros(graph.num_nodes, 1), edges, torch.tensor(aimed_at), flips, targets
        )
    adjacency = sp.csr_array((np.ones(changed.shape[1]), changed.numpy()), shape=graph.adjacency.shape)
    attacked = graph.replace(adjacency=adjacency)
    predictions = {
        "clean": clean,
        "evaded": classifier.predict_proba(attacked).argmax(1),
        "poisoned": classifier.clone().fit(attacked).predict_proba(attacked).argmax(1),
    }
    scores = {
        f"{name}_accuracy": (found == graph.labels)[split.test].mean() for name, found in predictions.items()
    }
    return scores | {"flips": (attacked.adjacency != graph.adjacency).nnz / 2}
