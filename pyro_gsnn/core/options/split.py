"""How a split is drawn from the known labels."""

from dataclasses import dataclass

from pyro_gsnn.core.options.base import Options, option
from pyro_gsnn.errors import InputError


@dataclass(frozen=True, kw_only=True)
class SplitOptions(Options):
    """A drawn split replaces the graph's own. Known labels that aren't drawn are test labels."""

    labels_per_class: int | None = option(None, "Train on this many labels of each class.", low=1)
    label_rate: float | None = option(None, "Train on this stratified share of the labels.", above=0, high=1)
    val_size: float = option(0, "Validation labels to add: a count, or a share if below 1.", low=0)
    split_seed: int | None = option(None, "Seed of the split. By default, the run's seed.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.labels_per_class is not None and self.label_rate is not None:
            raise InputError("--labels-per-class and --label-rate both draw a split. Give one of them.")
        if self.val_size and not self.draws:
            raise InputError("--val-size adds to a drawn split. Give --labels-per-class or --label-rate too.")

    @property
    def draws(self) -> bool:
        return self.labels_per_class is not None or self.label_rate is not None

    def seed_for(self, run_seed: int) -> int:
        """The seed of a run's split and folds."""
        return run_seed if self.split_seed is None else self.split_seed
