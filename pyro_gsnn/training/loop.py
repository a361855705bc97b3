"""The epoch loop that every classifier shares: history, stopping, the best weights, and Ctrl-C."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

import torch
from torch import Tensor, nn

from pyro_gsnn.errors import InputError

Record = dict[str, float]
EpochCallback = Callable[[int, Record], object]
StopReason = Literal["epochs", "patience", "interrupted"]


@dataclass
class History:
    """What a fit did. ``records`` has an entry an epoch; epochs count from 1."""

    records: list[Record] = field(default_factory=list)
    kept_epoch: int = 0
    stop_reason: StopReason = "epochs"


@dataclass
class Standing:
    """Where the epoch loop stands."""

    history: History = field(default_factory=History)
    best_merit: float = -math.inf
    best_weights: list[Tensor] = field(default_factory=list)


class Resumable(Protocol):
    def restore(self) -> Standing: ...

    def offer(self, standing: Standing) -> None: ...


def validation_scores(log_probs: Tensor, labels: Tensor) -> Record:
    """Accuracy and mean negative log-likelihood, under the names that every model uses."""
    accuracy = (log_probs.argmax(-1) == labels).double().mean()
    scores = torch.stack([accuracy, nn.functional.nll_loss(log_probs, labels).double()]).tolist()
    return {"val_accuracy": scores[0], "val_nll": scores[1]}


def by_accuracy(record: Record) -> float:
    return record["val_accuracy"]


def by_likelihood(record: Record) -> float:
    return -record["val_nll"]


def train(
    module: nn.Module,
    step: Callable[[int], Record],
    validate: Callable[[], Record] | None,
    *,
    epochs: int,
    patience: int = 0,
    merit: Callable[[Record], float] | None = by_accuracy,
    should_stop: Callable[[list[Record]], bool] | None = None,
    on_epoch: EpochCallback | None = None,
    checkpoint: Resumable | None = None,
) -> History:
    """Run ``step(epoch)``, whose record holds ``loss``, then ``validate`` in evaluation mode.

    With ``validate`` and ``merit``, the weights of the best epoch are kept (ties keep the latest), and
    ``patience`` epochs without matching it end the fit, unless it is 0. Otherwise the last weights are kept.
    Ctrl-C after the first epoch ends the fit in the same way, with the reason "interrupted".
    """
    standing = checkpoint.restore() if checkpoint else Standing()
    history = standing.history
    weights = list(module.state_dict().values())
    try:
        for epoch, record in enumerate(history.records, 1) if on_epoch else ():
            on_epoch(epoch, record)  # type: ignore[misc]
        for epoch in range(len(history.records) + 1, epochs + 1):
            module.train()
            record = step(epoch)
            if not math.isfinite(record["loss"]):
                raise InputError(
                    f"The loss is {record['loss']} at epoch {epoch}. Lower --lr or scale the features."
                )
            if validate is not None:
                module.eval()
                with torch.no_grad():
                    record |= validate()
            history.records.append(record)
            if validate is None or merit is None:
                history.kept_epoch = epoch
            elif (score := merit(record)) >= standing.best_merit:
                standing.best_merit, history.kept_epoch = score, epoch
                standing.best_weights = [weight.clone() for weight in weights]
            if on_epoch is not None:
                on_epoch(epoch, record)
            if 0 < patience <= epoch - history.kept_epoch or (should_stop and should_stop(history.records)):
                history.stop_reason = "patience"
                break
            if checkpoint:
                checkpoint.offer(standing)
    except KeyboardInterrupt:
        if not history.records:
            raise
        history.stop_reason = "interrupted"
    if standing.best_weights:
        for weight, best in zip(weights, standing.best_weights, strict=True):
            weight.copy_(best)
    module.eval()
    return history
