"""q_net2 (Eq. 8): from every node's hidden state and label to a Normal over z."""

import torch
from torch import Tensor, nn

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
        messages = self.message(torch.cat([hidden, labels], dim=1)).relu_()
        # A product, because the gradient of mean() would be a second (nodes, hidden) array to fill.
        return self._normal(messages.new_full((len(messages),), 1 / max(len(messages), 1)) @ messages)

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
        trunk = self.trunk(self.summary(pooled)).relu()
        return self.loc(trunk), 0.1 + 0.9 * self.scale(trunk).sigmoid()
