"""q(Y_U) for the diffusion backbone: a running mean of p_net, sharpened, and held to the classes' shares."""

from torch import Tensor

from pyro_gsnn.nn.functional import softmax

_MOMENTUM = 0.7
_BALANCING_ROUNDS = 5


class Teacher:
    """Sharpened self-training alone lets one class swallow the rest; the shares and the first guess stop that.

    Arrays are (nodes, classes) outside, and class by class inside.
    """

    def __init__(self, first_logits: Tensor, shares: Tensor, first_weight: float, sharpening: float) -> None:
        self._first = self._mean = softmax(first_logits).T
        self._shares, self._first_weight, self._sharpening = shares[:, None], first_weight, sharpening

    def observe(self, logits: Tensor) -> None:
        """Take in a noise-free pass of p_net."""
        latest = softmax(logits).T.lerp_(self._first, self._first_weight)
        self._mean = latest.lerp_(self._mean, _MOMENTUM)

    def beliefs(self) -> Tensor:
        """Log-probabilities, after Sinkhorn's alternate rescaling of classes and nodes."""
        beliefs = self._mean.clamp_min(1e-6).log_().mul_(self._sharpening).softmax(0)
        for _ in range(_BALANCING_ROUNDS):
            beliefs *= self._shares / beliefs.mean(1, keepdim=True).clamp_min(1e-12)
            beliefs /= beliefs.sum(0)
        return beliefs.clamp_min_(1e-12).log_().T
