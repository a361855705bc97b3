"""q_net2 (Eq. 8): from every node's hidden state and label to a Normal over z."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from pyro_gsnn.inference.networks import Sizes


class QNet2(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.message = nn.Linear(sizes.hidden + sizes.classes, sizes.hidden)
        self.summary = nn.Linear(sizes.hidden, sizes.hidden)
        self.trunk = nn.Linear(sizes.hidden, sizes.hidden)
        self.loc = nn.Linear(sizes.hidden, sizes.latent)
        self.scale = nn.Linear(sizes.hidden, sizes.latent)

    def forward(self, hidden: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and scale of z, given one-hot ``labels``. A row of zeros stands for no label."""
        return self._normal(_MeanMessage.apply(hidden, labels, self.message.weight, self.message.bias))

    def expected(self, hidden: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        """The same from each node's expected message, so that z depends on no drawn label."""
        of_hidden, of_labels = self.message.weight.split([hidden.shape[1], probabilities.shape[1]], dim=1)
        shared = nn.functional.linear(hidden, of_hidden, self.message.bias)
        by_class = [
            share @ (shared + row).relu_() for share, row in zip(probabilities.T, of_labels.T, strict=True)
        ]
        return self._normal(torch.stack(by_class).sum(0) / len(hidden))

    def _normal(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        # The summary layer is linear, so it is applied once after pooling and not once a node.
        trunk = _of_vector(self.trunk, _of_vector(self.summary, pooled)).relu()
        return _of_vector(self.loc, trunk), 0.1 + 0.9 * _of_vector(self.scale, trunk).sigmoid()


def _of_vector(layer: nn.Linear, vector: Tensor) -> Tensor:
    """One operation, where calling the layer would record four."""
    return torch.addmv(layer.bias, layer.weight, vector)


class _MeanMessage(torch.autograd.Function):
    """The mean over nodes of relu([hidden, labels] W' + b).

    All nodes get the same gradient, so it folds into W and no (nodes, hidden) array of it is filled.
    """

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, labels: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        w_hidden, w_labels = weight.split_with_sizes([hidden.shape[1], labels.shape[1]], dim=1)
        messages = torch.addmm(bias, hidden, w_hidden.T).addmm_(labels, w_labels.T).relu_()
        pooled = messages.sum(0).div_(max(len(messages), 1))
        ctx.save_for_backward(hidden, labels, weight, messages.sign_())
        return pooled

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_pooled: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        hidden, labels, weight, active = ctx.saved_tensors
        of_each = of_pooled[:, None] / max(len(active), 1)
        w_hidden, w_labels = (weight * of_each).split_with_sizes([hidden.shape[1], labels.shape[1]], dim=1)
        of_weight = torch.cat([active.T @ hidden, (labels.T @ active).T], dim=1).mul_(of_each)
        return active @ w_hidden, active @ w_labels, of_weight, active.sum(0).mul_(of_each[:, 0])
