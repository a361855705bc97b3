"""q(Y_U) for the diffusion backbone: a running mean of p_net, sharpened, and held to the classes' shares."""

from torch import Tensor

from pyro_gsnn.backbones.diffusion.shares import Shares
from pyro_gsnn.nn.functional import softmax

_MOMENTUM = 0.7  # averages about three epochs, so that one draw of z can't flip a pseudo-label
_BALANCING_ROUNDS = 5  # of Sinkhorn scaling in each epoch; the shares need only be met roughly
_MOST_SLACK = 0.8  # under 1, so that even unreliable class shares keep a class from vanishing
_WARM_UP = 12  # epochs before the network predicts well enough to use
_RELABEL_EVERY = 4  # epochs; twice that with mini-batches, where a whole pass is the main cost


def relabels_at(epoch: int, batch_size: int) -> bool:
    return epoch >= _WARM_UP and epoch % (_RELABEL_EVERY * (2 if batch_size else 1)) == 0


class PseudoLabeller:
    """Sharpened self-training lets one class swallow the rest; the shares and the first guess knot that.

    Arrays are (nodes, classes) in and out, and class by class inside.
    """

    def __init__(
        self, first_logits: Tensor, shares: Shares, labels_a_class: float, skill: float, sharpening: float
    ) -> None:
        self._log_shares, self._sharpening = shares.mean.log()[:, None], sharpening
        self._first = softmax(first_logits + shares.mean.log()).T
        self.running_mean = self._first.clone()
        # The more labels, the more p_net can learn beyond the linear first guess.
        self._first_weight = 0.5 / (1 + labels_a_class / 20)
        # Shares that were only estimated may give way to a classifier that has some skill.
        self._slack = _MOST_SLACK * (1 - shares.reliability) * min(2 * skill, 1)

    def observe(self, logits: Tensor) -> None:
        """Take in a noise-free pass of p_net."""
        self.running_mean.lerp_(softmax(logits).T.lerp_(self._first, self._first_weight), 1 - _MOMENTUM)

    def beliefs(self) -> Tensor:
        """Log-probabilities, after Sinkhorn's alternate rescaling of classes and nodes."""
        beliefs = self.running_mean.clamp_min(1e-6).log_().mul_(self._sharpening).softmax(0)
        own_shares = beliefs.mean(1, keepdim=True).clamp_min(1e-12)
        target = self._log_shares.lerp(own_shares.log(), self._slack).softmax(0)
        for _ in range(_BALANCING_ROUNDS):
            beliefs *= target / beliefs.mean(1, keepdim=True).clamp_min(1e-12)
            beliefs /= beliefs.sum(0)
        return beliefs.clamp_min_(1e-12).log_().T
