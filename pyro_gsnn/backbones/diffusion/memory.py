"""The training labels, kept with the model so that a later graph needs none."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.keys import id_keys

_SIGNATURE_WIDTH = 16
_SAME_NODE_ABOVE = 0.9  # cosine


class LabelMemory(nn.Module):
    """A node is known by its id's hash and its features, so an id reused on another graph is not."""

    keys: Tensor
    signatures: Tensor
    labels: Tensor

    def __init__(self, keys: Tensor, signatures: Tensor, labels: Tensor) -> None:
        super().__init__()
        for name, value in {"keys": keys, "signatures": signatures, "labels": labels}.items():
            self.register_buffer(name, value)

    @classmethod
    def of(cls, graph: Graph, embedding: Tensor) -> Self:
        train = graph.known_split.train
        parts = id_keys(graph)[train], train, graph.labels[train]
        keys, rows, labels = (torch.tensor(part, device=embedding.device) for part in parts)
        return cls(keys, embedding[rows, :_SIGNATURE_WIDTH], labels)

    def find(self, graph: Graph, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of the remembered nodes that are in this graph, and their classes."""
        _, rows, slots = np.intersect1d(id_keys(graph), self.keys.cpu().numpy(), return_indices=True)
        rows_, slots_ = (torch.tensor(part, device=embedding.device) for part in (rows, slots))
        now, then = embedding[rows_, :_SIGNATURE_WIDTH], self.signatures[slots_]
        same = (torch.cosine_similarity(now, then) > _SAME_NODE_ABOVE) | torch.isclose(now, then).all(1)
        return rows_[same], self.labels[slots_[same]]
