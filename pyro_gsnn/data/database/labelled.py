"""Examples with their labels and roles, and those that are added for the time to predict from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pyro_gsnn.data.tables.labels.splits import ROLES
from pyro_gsnn.graph import UNKNOWN, Examples, Split, Task
from pyro_gsnn.graph.labels import checked_labels, known_mask, only_at

_TRAIN, _VAL, _TEST = (ROLES.index(role) for role in ("train", "val", "test"))


@dataclass(frozen=True, eq=False)
class LabelledExamples:
    """What becomes the rows of a graph.

    Attributes:
        labels: one for each example, as a Graph of this ``task`` holds them.
        roles: (examples,) places in ``ROLES``, or -1; None if no split was given.
        kept: (examples,) text to copy to the output, by the name of its column.
    """

    examples: Examples
    labels: np.ndarray
    task: Task
    classes: Sequence[str] = ()
    roles: np.ndarray | None = None
    kept: dict[str, np.ndarray] = field(default_factory=dict)

    def _has_role(self, *roles: int) -> np.ndarray:
        given = np.full(len(self.examples), _TRAIN) if self.roles is None else self.roles
        return known_mask(self.labels) & np.isin(given, roles)

    @property
    def visible(self) -> np.ndarray:
        """(examples,) a mask of those whose labels a fit may see."""
        return self._has_role(_TRAIN, _VAL)

    @property
    def asked(self) -> np.ndarray:
        """(examples,) a mask of those that are there to be predicted: the unlabelled and the test ones."""
        return ~known_mask(self.labels) | self._has_role(_TEST)

    @property
    def split(self) -> Split | None:
        return None if self.roles is None else Split(*map(self._has_role, range(len(ROLES))))

    def take(self, rows: np.ndarray) -> Self:
        """The examples at these positions, or of this mask."""
        return replace(
            self,
            examples=self.examples.take(rows),
            labels=self.labels[rows],
            roles=None if self.roles is None else self.roles[rows],
            kept={name: cells[rows] for name, cells in self.kept.items()},
        )

    def without_labels(self, mask: np.ndarray) -> Self:
        """The same examples, those of the (examples,) mask unlabelled."""
        return replace(self, labels=only_at(self.labels, ~mask))

    def asking(self, nodes: np.ndarray, time: np.datetime64) -> Self:
        """With an unlabelled example at ``time`` for each of these nodes that has none then."""
        before = self.examples
        nodes = np.setdiff1d(nodes, before.node[before.time == time])
        if not len(nodes):
            return self
        times = np.append(before.time, np.full(len(nodes), time))
        unknown = checked_labels(None, self.task, len(nodes), len(self.classes))
        return replace(
            self,
            examples=replace(before, node=np.append(before.node, nodes), time=times),
            labels=np.concatenate([self.labels, unknown]),
            roles=None if self.roles is None else np.append(self.roles, np.full(len(nodes), UNKNOWN)),
            kept={name: np.append(cells, np.full(len(nodes), "")) for name, cells in self.kept.items()},
        )


def no_examples(kind: str, horizon: np.timedelta64, task: Task, classes: Sequence[str]) -> LabelledExamples:
    """The start for a prediction that was given no labels."""
    examples = Examples(kind, np.zeros(0, np.int64), np.zeros(0, "datetime64[us]"), horizon)
    return LabelledExamples(examples, checked_labels(None, task, 1, len(classes))[:0], task, classes)
