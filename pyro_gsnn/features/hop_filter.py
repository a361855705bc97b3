"""Diffused components: a weighted sum of their means over 0 to 8 steps, by a filter that the labels chose.

They serve where the diffusion member is too dear, or can't train on the whole graph.
"""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.columns import Supervision
from pyro_gsnn.features.evidence import evidence
from pyro_gsnn.features.signals import Encoded
from pyro_gsnn.features.steps import Step
from pyro_gsnn.features.training_labels import column_blocks
from pyro_gsnn.graph.rows import as_index

# Hop k weighs depth^k (2.5^k / k!)^band, as in the diffusion's filter. The grid runs from a node's own
# components to the last hop alone.
_DEPTHS, _BANDS = (0.1, 0.3, 0.6, 1.0, 1.5, 2.5, 4.0), (0.0, 0.5, 1.0)
_BAND_CENTRE = 2.5
_ROWS_FOR_CENTRE = 4000  # nodes; they fix the mean to a sixtieth of the rows' length


@dataclass(frozen=True, eq=False)
class HopFilter:
    """Makes the diffused components.

    Attributes:
        weights: of each hop from 0. They sum to 1.
        centre: (components,) the mean of the weighted sum, over the fit's nodes that had an edge.
    """

    weights: list[float]
    centre: Tensor

    @classmethod
    def fit(
        cls, aggregator: Aggregator, step: Step, components: Encoded, labels: Supervision, hops: int
    ) -> Self:
        """The filter of up to ``hops`` steps under which the rows say most about the labels."""
        is_linked = aggregator.edge_counts(step) > 0
        linked = np.flatnonzero(is_linked)
        sample = linked[torch.randperm(len(linked), device="cpu")[:_ROWS_FOR_CENTRE].numpy()]
        rows = as_index(np.concatenate([labels.rows, sample]), aggregator.device)
        by_block = [
            torch.stack([hop[rows] for hop in islice(aggregator.hops((step,), components, block), hops + 1)])
            for block in _blocks(components)
        ]
        labelled, sampled = torch.cat(by_block, dim=2).split([len(labels.rows), len(sample)], dim=1)
        centres = sampled.sum(1) / max(len(sample), 1)

        def nats(weights: Tensor) -> float:
            centred = torch.tensordot(weights, labelled, 1) - weights @ centres
            return evidence(_finished(centred, labelled[0], is_linked[labels.rows]), labels.targets).nats

        best = max(centres.new_tensor(_candidates(hops)), key=nats)
        return cls(best.tolist(), best @ centres)

    @property
    def mean_hop(self) -> float:
        return float(np.arange(len(self.weights)) @ self.weights)

    def __call__(self, aggregator: Aggregator, step: Step, components: Encoded) -> Tensor:
        """(nodes, components) rows of unit length."""
        total = torch.empty_like(components.values)
        for block in _blocks(components):
            of_block = (-self.centre[block]).repeat(len(total), 1)  # adding to scattered columns is slow
            for weight, hop in zip(self.weights, aggregator.hops((step,), components, block), strict=False):
                of_block.add_(hop, alpha=weight)
            total[:, block] = of_block
        return _finished(total, components.values, aggregator.edge_counts(step) > 0)


def _candidates(hops: int) -> np.ndarray:
    """(filters, hops + 1)."""
    steps = np.arange(hops + 1)
    bell = _BAND_CENTRE**steps / [math.factorial(step) for step in steps]
    weights = np.stack([depth**steps * bell**band for depth in _DEPTHS for band in _BANDS])
    return weights / weights.sum(axis=1, keepdims=True)


def _blocks(components: Encoded) -> list[slice]:
    return column_blocks(*components.values.shape)


def _finished(centred: Tensor, own: Tensor, is_linked: np.ndarray) -> Tensor:
    """In place. A node without an edge gets its own row, and unit length puts hubs and leaves on a scale."""
    isolated = as_index(np.flatnonzero(~is_linked), own.device)
    centred[isolated] = own[isolated]
    return centred.div_(centred.norm(dim=1, keepdim=True).clamp_min(1e-12))
