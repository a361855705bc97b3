"""The protocol of the pool's members: the models whose evidence z weighs."""

import sys
from abc import ABC, abstractmethod
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from pyro_gsnn.backbones.diffusion.shares import Shares
from pyro_gsnn.backbones.pool.tabulation import Inputs
from pyro_gsnn.backbones.pool.training_set import Fit, TrainingSet
from pyro_gsnn.core.options.gsnn import MEMBERS, member_name
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import TASKS
from pyro_gsnn.graph.rows import Rows
from pyro_gsnn.nn.frozen import SavedByName
from pyro_gsnn.training.loop import Record
from pyro_gsnn.training.parallel import Alone

_SEE = "See docs/ablations.md."


class Member(SavedByName, ABC):
    """A fitted model that gives evidence for each node's label.

    Write a dataclass whose fields are tensors, dicts or tuples of them, or JSON data, and it is saved with
    the model. It needs ``fit`` and ``evidence``. The pool fits it once without each judged fold, and once on
    all training labels.

    Attributes:
        tasks: those that it serves.
        usual_weight: its weight before any label is seen, beside 0.2 for the trees.
        description: what the summary calls it; by default its name.
    """

    tasks: ClassVar[tuple[str, ...]] = TASKS
    usual_weight: ClassVar[float] = 0.1
    description: ClassVar[str] = ""

    @classmethod
    def fit(cls, fit: Fit) -> Self:
        """Learn from ``fit.learnt`` and ``fit.targets``. It runs under the model's seed."""
        raise InputError(f"The member {cls.__name__} has no method fit. {_SEE}")

    @abstractmethod
    def evidence(self, inputs: Inputs, rows: Rows) -> Tensor:
        """(rows, width) what to add to ``inputs.base``: to the logits, or to the mean of a scaled number.

        Args:
            inputs: of the fit's graph or of a later one.
            rows: an array or a slice of the nodes to label.
        """

    @classmethod
    def serves(cls, data: TrainingSet) -> bool:
        """Whether it takes part in this fit."""
        return data.graph.task in cls.tasks

    @classmethod
    def start(cls, data: TrainingSet) -> list["Training"]:
        """Make all of ``data.fits``. Override it to make them together, or to give several members."""
        with torch.enable_grad():
            members = [cls.fit(fit) for fit in data.fits]
        return [Training.of(members, data)]

    @classmethod
    def start_after(cls, data: TrainingSet, earlier: list["Training"]) -> list["Training"]:
        """``start``. Override it to give up where the members before it leave nothing to gain."""
        return cls.start(data)

    @property
    def title(self) -> str:
        """What tells it from the pool's other members."""
        return self.saved_name().rpartition(":")[2]

    @property
    def in_words(self) -> str:
        return self.description or self.title

    @property
    def own_relations(self) -> set[str]:
        """The names of the relations that it follows by itself, whether or not the table does."""
        return set()

    def prior_weight(self, labels_a_class: float) -> float:
        """Its weight at z = 0, before the members' weights are normalised."""
        return self.usual_weight

    @classmethod
    def saved_name(cls) -> str:
        return member_name(cls)

    @classmethod
    def saved_as(cls, name: str) -> Any:
        """A file must not choose which code runs, so a user's own member has to be imported already."""
        module = name.partition(":")[0]
        if name not in MEMBERS and module not in sys.modules:
            raise InputError(
                f"The model has the member {name}, whose code is not imported unless you ask. "
                f"If you trust it, give --members {name}, or in Python import {module} first."
            )
        return find_member(name)


def find_member(name: str) -> type[Member]:
    """The class of a built-in name, or of ``module:name``."""
    try:
        found = resolve_name(MEMBERS.get(name, name))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"--members {name} can't be imported: {error}. Put it in the current folder or on PYTHONPATH."
        ) from error
    if not (isinstance(found, type) and issubclass(found, Member) and hasattr(found, "__dataclass_fields__")):
        raise InputError(f"--members {name} must be a dataclass that derives from pyro_gsnn.Member. {_SEE}")
    return found


class Progress(NamedTuple):
    """What a step of training gives: its metrics, and ``Training.evidence`` if it made that afresh."""

    record: Record
    evidence: Tensor | None = None


class Training:
    """A member during the fit. As it stands it is finished; a subclass may take a step in each epoch of SVI.

    Attributes:
        member: the one that is fitted on all training labels.
        networks: what ``step`` trains; None if it takes no steps.
        shares: its own estimate of the classes' shares among all nodes, if it makes one.
        batch_size: the nodes of a step; 0 for all.
    """

    networks: nn.Module | None = None
    shares: Shares | None = None
    batch_size: int = 0

    def __init__(self, member: Member, out_of_fold: list[Tensor]) -> None:
        """``out_of_fold`` has the (nodes, width) evidence for each judged fold, by the fit without it."""
        self.member, self._out_of_fold = member, out_of_fold

    @classmethod
    def of(cls, members: list[Any], data: TrainingSet) -> "Training":
        """From a member for each of ``data.fits``."""
        judged = zip(members[:-1], data.fits[:-1], strict=True)
        return Training(members[-1], [_checked(each, fit, fit.held_out) for each, fit in judged])

    def evidence(self, data: TrainingSet) -> Tensor:
        """(nodes, width) for the judged nodes, fold after fold, and then for ``data.unseen``."""
        return torch.cat([*self._out_of_fold, _checked(self.member, data.whole, data.unseen)])

    def revised(self, data: TrainingSet) -> TrainingSet:
        """What the members after this one learn from."""
        return data

    def step(self, epoch: int, data: TrainingSet, processes: Alone) -> Progress:
        """Train for one epoch. From the first step on, ``data`` has no ``fits``: their tables are freed."""
        return Progress({})

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a step changes, for checkpoints."""
        return {}

    def findings(self, shares: Shares) -> tuple[list[str], dict[str, float]]:
        """What it found, in words and in numbers, if it has ``shares``; these are the pool's final ones."""
        return [], {}


@torch.no_grad()
def _checked(member: Member, fit: Fit, rows: np.ndarray) -> Tensor:
    shape = (len(rows), fit.targets.shape[1])
    # A copy, since torch warns of an index that is read-only.
    evidence = member.evidence(fit.inputs, rows.copy()) if len(rows) else fit.targets.new_zeros(shape)
    if evidence.shape != shape or not evidence.isfinite().all():
        raise InputError(
            f"The member {member.title} must give finite evidence of shape {shape}, a row for each of "
            f"``rows``; it gave shape {tuple(evidence.shape)}. {_SEE}"
        )
    return evidence
