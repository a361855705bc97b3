"""What the fit job does around the model: splits, repeats, assessment and the output folder."""

from dataclasses import dataclass, replace

from pyro_gsnn.core.files import PathLike
from pyro_gsnn.core.options.base import ModelOptions, option
from pyro_gsnn.core.options.split import SplitOptions


@dataclass(frozen=True, kw_only=True)
class RunOptions(SplitOptions):
    out: PathLike = option("out", "Folder for the predictions, metrics, model and report.")
    runs: int = option(
        1, "Repeat with this many seeds from --seed up, into runs/<seed>/.", low=1, high=10_000
    )
    positive: str | None = option(
        None,
        "The class to find: rank the nodes and score the model by it. If it is the only label given, the "
        "other nodes are unlabelled, not negative.",
    )
    folds: int | None = option(
        None,
        "Refits that judge the model: 0 for none, 1 to hold out a fifth of the labels once. By default, none "
        "with test labels or a model that cross-fits by itself, and otherwise up to 5, by the graph's size.",
        low=0,
        high=1000,
    )
    calibrate: bool | None = option(
        None,
        "Calibrate the probabilities, on validation labels or else by refits. "
        "By default GSNN's pool and diffusion backbones calibrate themselves, and no other model does.",
    )
    coverage: float | None = option(
        None,
        "Make sets or intervals that hold the truth this often, such as 0.9. Sets some labels aside.",
        above=0,
        below=1,
    )
    resume: bool = option(False, "Go on from the checkpoint that the same command left in --out, if any.")
    checkpoint_seconds: float = option(30.0, "Least time between two checkpoints of a GSNN fit.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.positive is not None:  # In Python, classes may be numbers.
            object.__setattr__(self, "positive", str(self.positive))

    def seeds(self, model: ModelOptions) -> range:
        """The seed of each run."""
        seeds = range(model.seed, model.seed + self.runs)
        replace(model, seed=seeds[-1])  # Refuses a last seed that is out of range.
        return seeds
