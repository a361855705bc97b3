"""What the diffusion takes from the fit's graph as a whole. It is saved, so no far node moves an answer."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from pyro_gsnn.backbones.diffusion.edges import CandidateEdges
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.completion import of_whole
from pyro_gsnn.graph.keys import copy_numbers, rows_of_pairs

_CENTRE_BELOW = 0.25  # the diffused embedding's root mean square length; it is 1 before the diffusion
_MOST_TYPICAL_ROWS = 16_384  # their mean is then good to a hundredth of a standard deviation


class GraphStatistics(nn.Module):
    """Measured once, at the fit.

    Attributes:
        lookalikes: (2, pairs), the ends' id keys. A node that joins later has no lookalikes.
        quantiles: of the similarity of random pairs.
        mean_length: of the diffused embedding's rows.
        typical: rows of the embedding, where the network is centred; else none.
    """

    lookalikes: Tensor
    quantiles: Tensor
    mean_length: Tensor
    typical: Tensor

    def __init__(self, lookalikes: Tensor, quantiles: Tensor, mean_length: Tensor, typical: Tensor) -> None:
        super().__init__()
        self.register_buffer("lookalikes", lookalikes)
        self.register_buffer("quantiles", quantiles)
        self.register_buffer("mean_length", mean_length)
        self.register_buffer("typical", typical)

    def edges(self, graph: Graph, points: Tensor) -> CandidateEdges:
        """For a graph with the fit's labels. If it has none of those, its ids aren't the fit's nodes'."""
        train = graph.known_split.train
        pairs = self.lookalikes.cpu().numpy()[:, : None if of_whole(len(train)) else 0]
        ends = rows_of_pairs(graph.keys, copy_numbers(graph.node_ids), pairs).astype(np.int32)
        labelled = torch.tensor(train, device=points.device)
        candidates = CandidateEdges.build(graph.adjacency, points, labelled, ends, self.quantiles)
        return replace(candidates, keys=graph.keys)


def typical_rows(points: Tensor, diffused: Tensor) -> Tensor:
    """Diffusion leaves a mean whole. Where it shrinks all else, the gain would blow that mean up."""
    if torch.linalg.matrix_norm(diffused) >= _CENTRE_BELOW * len(diffused) ** 0.5:
        return points[:0].clone()
    if len(points) <= _MOST_TYPICAL_ROWS:
        return points.clone()
    return points[torch.randperm(len(points), device=points.device)[:_MOST_TYPICAL_ROWS]]
