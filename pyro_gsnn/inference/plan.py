"""What the SVI loop asks of a backbone."""

from abc import ABC, abstractmethod

from torch import Tensor

from pyro_gsnn.inference.batch import Batch


class TrainingPlan(ABC):
    """How one fit proceeds.

    Attributes:
        validation_nodes: the rows that ``validation_logits`` gives.
        batch_size: nodes of each of L and U in a step; 0 for the whole graph.
        decay_factor: multiplies the weight decay.
    """

    validation_nodes: Tensor
    batch_size: int = 0
    decay_factor: float = 1.0

    @abstractmethod
    def batch_for(self, epoch: int) -> Batch:
        """The batch of an epoch. Epoch 0 stands for any batch outside training."""

    @abstractmethod
    def validation_logits(self, z: Tensor, variance: Tensor) -> Tensor:
        """One pass that stands in for Eq. 11, given the mean and variance of q(z)."""

    def state(self) -> dict[str, Tensor]:
        """The live tensors, besides the weights, that change from epoch to epoch."""
        return {}
