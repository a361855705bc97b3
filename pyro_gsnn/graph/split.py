"""Which labels a fit may see, and as what."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtr

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.row_sets import distinct, without

_ROLES = ("train", "val", "test", "calibration")


def _no_nodes() -> np.ndarray:
    return np.empty(0, dtype=np.int64)


def _node_rows(value: ArrayLike, role: str) -> np.ndarray:
    rows = np.asarray(value)
    if rows.dtype == bool and rows.ndim == 1:
        rows = np.flatnonzero(rows)
    if rows.ndim != 1 or (rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0)):
        raise InputError(f"The {role} nodes must be a mask or a flat list of row numbers from 0 up.")
    rows = distinct(rows).astype(np.int64)
    rows.flags.writeable = False
    return rows


@dataclass(frozen=True, eq=False)
class Split:
    """Disjoint, sorted row numbers; masks are accepted too.

    ``train`` fits the weights and ``val`` steers the fit. A fit sees neither ``test``, which scores it,
    nor ``calibration``, which sizes prediction sets.

    ``chosen`` is no role of its own. It marks the training nodes that a ranking or a person chose to label,
    rather than chance. They train, but never judge a model. Any that are not in ``train`` are dropped.
    """

    train: np.ndarray
    val: np.ndarray = field(default_factory=_no_nodes)
    test: np.ndarray = field(default_factory=_no_nodes)
    calibration: np.ndarray = field(default_factory=_no_nodes)
    chosen: np.ndarray = field(default_factory=_no_nodes, kw_only=True)

    def __post_init__(self) -> None:
        for role, value in self.parts().items():
            object.__setattr__(self, role, _node_rows(value, role))
        chosen = np.intersect1d(_node_rows(self.chosen, "chosen"), self.train, assume_unique=True)
        object.__setattr__(self, "chosen", _node_rows(chosen, "chosen"))
        rows, counts = np.unique(np.concatenate(list(self.parts().values())), return_counts=True)
        if (counts > 1).any():
            row = rows[counts > 1][0]
            roles = " and ".join(role for role, part in self.parts().items() if row in part)
            raise InputError(f"Node row {row} is in both {roles}. Give each node one role.")

    def parts(self) -> dict[str, np.ndarray]:
        """The nodes of each role."""
        return {role: getattr(self, role) for role in _ROLES}

    @property
    def unchosen(self) -> np.ndarray:
        """The training nodes that may stand for the others."""
        return np.setdiff1d(self.train, self.chosen, assume_unique=True)

    @property
    def visible(self) -> np.ndarray:
        """The nodes whose labels a fit may see."""
        return np.union1d(self.train, self.val)

    def among(self, rows: np.ndarray) -> "Split":
        """The split of the subgraph on these rows."""
        parts = self.parts() | {"chosen": self.chosen}
        return Split(**{role: np.isin(rows, part) for role, part in parts.items()})

    def roles(self, num_nodes: int) -> np.ndarray:
        """Each node's role as text; empty for a node that has none."""
        roles = np.full(num_nodes, "", dtype=object)
        for role, rows in self.parts().items():
            roles[rows] = role
        return roles

    def fingerprint(self) -> str:
        """A short hash, equal for equal splits, so that runs can be paired."""
        digest = hashlib.sha256()
        for role, rows in self.parts().items():
            digest.update(role.encode() + rows.astype("<i8").tobytes())
        digest.update(self.chosen.astype("<i8").tobytes())
        return digest.hexdigest()[:16]


def _shuffled_by_class(labels: np.ndarray, nodes: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    nodes = rng.permutation(nodes)
    nodes = nodes[np.argsort(labels[nodes], kind="stable")]
    return np.split(nodes, np.flatnonzero(np.diff(labels[nodes])) + 1)


def _apportion(sizes: np.ndarray, rate: float) -> np.ndarray:
    """Largest-remainder shares of ``rate`` of each size."""
    exact = sizes * rate
    counts = np.floor(exact).astype(int)
    counts[np.argsort(counts - exact, kind="stable")[: round(exact.sum()) - counts.sum()]] += 1
    return counts


def draw_split(
    labels: ArrayLike,
    *,
    labels_per_class: int | None = None,
    label_rate: float | None = None,
    val_size: float = 0,
    seed: int = 0,
) -> Split:
    """Draw training nodes by class or as a stratified share of the known labels; the rest are test nodes.

    Every class gets at least one training node, and a class that is too small gives all that it has.

    Args:
        labels: (nodes,) class numbers, with -1 for unknown.
        labels_per_class: how many training nodes each class gets.
        label_rate: in place of that, the share of the known labels that train.
        val_size: validation nodes, drawn at random: a count, or a share of the known labels if below 1.
        seed: of the draw.
    """
    if (labels_per_class is None) == (label_rate is None):
        raise InputError("Give one of --labels-per-class and --label-rate to draw a split.")
    if labels_per_class is not None and labels_per_class < 1:
        raise InputError(f"--labels-per-class is {labels_per_class}; it must be 1 or more.")
    if label_rate is not None and not 0 < label_rate <= 1:
        raise InputError(f"--label-rate is {label_rate}; give a share above 0 and up to 1, such as 0.05.")
    if not 0 <= val_size < np.inf or seed < 0:
        raise InputError(f"--val-size ({val_size}) and --split-seed ({seed}) must be 0 or more.")
    if val_size > 1 and val_size % 1:
        raise InputError(f"--val-size is {val_size}; give a whole count, or a share below 1.")
    labels = np.asarray(labels)
    if labels.ndim != 1 or labels.dtype.kind not in "biuf":
        raise InputError("draw_split takes a class number for each node, or -1. Give it graph.labels.")
    rng = np.random.default_rng(seed)
    known = np.flatnonzero(labels >= 0)
    groups = _shuffled_by_class(labels, known, rng)
    sizes = np.array([len(group) for group in groups])
    if label_rate is None:
        counts = np.full(len(groups), labels_per_class)
    else:
        counts = np.maximum(_apportion(sizes, label_rate), 1)
    train = np.concatenate([group[:count] for group, count in zip(groups, counts, strict=True)])
    rest = rng.permutation(without(known, train))
    num_val = round(val_size * len(known)) if val_size < 1 else int(val_size)
    if num_val > len(rest):
        raise InputError(f"--val-size asks for {num_val} labels but only {len(rest)} are left. Lower it.")
    return Split(train, rest[:num_val], rest[num_val:])


def hold_out(labels: np.ndarray, nodes: np.ndarray, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Divide ``nodes`` into (kept, held out), stratified. Every class keeps at least one node."""
    groups = _shuffled_by_class(labels, nodes, np.random.default_rng(seed))
    sizes = np.array([len(group) for group in groups])
    counts = np.minimum(_apportion(sizes, share), sizes - 1)
    held = np.concatenate([group[:count] for group, count in zip(groups, counts, strict=True)])
    return np.setdiff1d(nodes, held), np.sort(held)


def stratified_folds(labels: np.ndarray, nodes: np.ndarray, folds: int, seed: int) -> list[np.ndarray]:
    """Deal ``nodes`` into folds class by class. A class's only node is in none: every fit needs it."""
    groups = _shuffled_by_class(labels, nodes, np.random.default_rng(seed))
    dealt = np.concatenate([_no_nodes(), *(group for group in groups if len(group) > 1)])
    return [np.sort(dealt[fold::folds]) for fold in range(min(folds, len(dealt)))]


def picked_evenly(counts: np.ndarray, chance: float = 0.2) -> bool:
    """Whether most classes share the top count, as under "20 a class".

    They must agree so closely that a random draw from equal classes would do so with less than ``chance``.
    """
    top = counts[counts >= 0.85 * counts.max()]
    if 2 * len(top) <= len(counts) or len(top) < 2:
        return False
    return bool(chdtr(len(top) - 1, ((top - top.mean()) ** 2).sum() / max(top.mean(), 1)) < chance)
