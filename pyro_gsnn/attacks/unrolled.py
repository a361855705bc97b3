"""The meta attack's inner training, and the exact reverse pass through all of its steps.

The linear GCN's training logits are F W1 W2, where F holds the training rows of S S X. Every gradient of
W1 lies in the span of F's rows, so W1 = W1_0 + F' B, and a step needs only K = F F' whatever the number of
features. Matrices are stored with the training nodes last, where softmax and the products are fastest.
"""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

LEARNING_RATE = 0.1  # this and the momentum are those of Zügner and Günnemann (2019)
MOMENTUM = 0.9  # as in metattack's inner training (Zügner and Günnemann 2019)


class UnrolledTraining:
    """Gradient descent with momentum on the mean cross-entropy. ``first`` and ``second`` are its result.

    Args:
        inputs: F', of shape (features, training nodes).
        labels: the class of each training node.
        start: W1 and W2 before training.
        steps: how many steps to take.
    """

    def __init__(self, inputs: Tensor, labels: Tensor, start: tuple[Tensor, Tensor], steps: int) -> None:
        self._inputs, self._first_start = inputs, start[0]
        self._kernel = inputs.T @ inputs
        self._rate = LEARNING_RATE / len(labels)  # the mean's 1 / |L| is folded into the rate
        hidden_start, second = start[0].T @ inputs, start[1].T
        targets = one_hot(labels, len(second)).T.to(inputs).contiguous()
        span = torch.zeros_like(hidden_start)  # B'
        span_velocity, second_velocity = torch.zeros_like(span), torch.zeros_like(second)
        self._tape = []
        for _ in range(steps):
            hidden = torch.addmm(hidden_start, span, self._kernel)
            probabilities = (second @ hidden).softmax(0)
            errors = probabilities - targets
            self._tape.append((span, second, hidden, probabilities, errors))
            span_velocity.addmm_(second.T, errors, beta=MOMENTUM)
            second_velocity.addmm_(errors, hidden.T, beta=MOMENTUM)
            span = span.sub(span_velocity, alpha=self._rate)
            second = second.sub(second_velocity, alpha=self._rate)
        self._span = span
        self.first, self.second = start[0] + inputs @ span.T, second.T

    def reverse(self, of_first: Tensor, of_second: Tensor) -> Tensor:
        """A loss's derivative in ``inputs``, from its derivatives in the trained weights."""
        of_span, of_second = of_first.T @ self._inputs, of_second.T.clone()
        of_span_velocity, of_second_velocity = torch.zeros_like(of_span), torch.zeros_like(of_second)
        of_hiddens = []
        for _, second, hidden, probabilities, errors in reversed(self._tape):
            of_span_velocity.mul_(MOMENTUM).sub_(of_span, alpha=self._rate)
            of_second_velocity.mul_(MOMENTUM).sub_(of_second, alpha=self._rate)
            weighted = (second @ of_span_velocity).addmm_(of_second_velocity, hidden).mul_(probabilities)
            of_logits = weighted.addcmul_(probabilities, weighted.sum(0), value=-1)
            of_hidden = (of_second_velocity.T @ errors).addmm_(second.T, of_logits)
            of_second.addmm_(errors, of_span_velocity.T).addmm_(of_logits, hidden.T)
            of_span.addmm_(of_hidden, self._kernel)
            of_hiddens.append(of_hidden)
        stacked = torch.stack(of_hiddens[::-1])
        of_kernel = torch.cat([step[0] for step in self._tape]).T @ stacked.flatten(0, 1)
        of_inputs = self._inputs @ (of_kernel + of_kernel.T)
        return of_inputs.addmm_(self._first_start, stacked.sum(0)).addmm_(of_first, self._span)
