"""The check for poisoned edges, in a pool without the diffusion member, whose filter makes it otherwise."""

import numpy as np
import torch

from pyro_gsnn.backbones.diffusion.edge_checks import tampering_evidence
from pyro_gsnn.backbones.diffusion.edges import CandidateEdges, random_pair_cosines
from pyro_gsnn.backbones.diffusion.findings import TAMPERED
from pyro_gsnn.backbones.pool.training_set import TrainingSet

_CLEAR = 3.0  # nats, about where the filter's guard comes on


def guarded(data: TrainingSet) -> TrainingSet:
    """The training set; without edges and judged folds, if the edges at training nodes look poisoned."""
    graph, inputs, options = data.graph, data.whole.inputs, data.options
    if "diffusion" in options.members or "guard" in options.pin:
        return data
    is_one_graph = inputs.aggregator.has_edges and not graph.is_linked and not graph.timeline
    if graph.task != "class" or not is_one_graph or not inputs.encoder.has_own_columns:
        return data
    points, train = inputs.table.components, torch.tensor(graph.known_split.train, device=inputs.device)
    no_lookalikes = np.empty((2, 0), np.int32)
    edges = CandidateEdges.build(graph.adjacency, points, train, no_lookalikes, random_pair_cosines(points))
    if tampering_evidence(edges, points, train) < _CLEAR:
        return data
    data.notes.append(TAMPERED)
    return data.unjudged(data.tabulation.without_paths())
