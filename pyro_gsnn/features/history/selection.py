"""Which candidates become features. The choice reads a sample of the fit's examples, not their labels."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

import numpy as np

from pyro_gsnn.features.history.aggregate import aggregate
from pyro_gsnn.features.history.candidates import TimeScale, candidates
from pyro_gsnn.features.history.joins import Anchors
from pyro_gsnn.features.history.names import path_name
from pyro_gsnn.features.history.paths import paths_from
from pyro_gsnn.features.history.specs import DAY, LABELS, FeatureSpec, Value
from pyro_gsnn.features.history.values import evenly, read, values_of
from pyro_gsnn.graph.timeline import Timeline

_EXAMPLES_READ = 3000  # a correlation near 1 is then known to three digits
_MOST_FEATURES = 800  # the members' time grows with them
_FEWEST_FEATURES = 200  # fewer would leave out whole tables
_MOST_CELLS = 60_000_000  # labels times features: 240 MB
_CANDIDATES_A_FEATURE = 3  # about two in three are constant or repeat another
_MOST_ROWS_SUMMED = 600_000_000  # over all paths and values: about a minute
_COST_OF_A_JOIN = 6  # sorting a path's rows costs as much as summing so many values
_SAME_FROM = 0.985  # correlation
_CLOCK_FROM = 0.95  # a column that follows the time so closely is a raw date, and leaves its range later
_MOST_LATER_DATES = 0.05  # share of the examples; a few may be slips
_QUANTILES = np.array([0.16, 0.5, 0.84])  # a normal's mean, and a standard deviation to either side
_OVER_BUDGET = "over the budget"


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen features.

    Attributes:
        centres, spreads: each one's typical value and range in the sample.
        cut: how many candidates were left out, by the reason.
        later_dates: columns of tables without times that were left out, since they hold later dates.
        cut_paths: the names of the paths that the budget left no feature, the best ranked first.
    """

    specs: list[FeatureSpec]
    centres: list[float]
    spreads: list[float]
    cut: dict[str, int]
    later_dates: list[str]
    cut_paths: list[str] = field(default_factory=list)


def scaled(values: np.ndarray, centre: float, spread: float) -> np.ndarray:
    """Linear near the centre and logarithmic in the tails. A missing value gets the centre's 0."""
    return np.arcsinh(np.where(np.isnan(values), 0, (values - centre) / spread))


def unscaled(features: np.ndarray, centres: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Undo ``scaled``, except that a missing value becomes the centre."""
    return centres + spreads * np.sinh(features.astype(np.float64))


def select(labelled: Timeline) -> Selection:
    """Choose the features for these examples. No row later than the last one's horizon is read."""
    examples = labelled.examples
    sample = labelled.take(evenly(np.argsort(examples.time, kind="stable"), _EXAMPLES_READ))
    width = int(np.clip(_MOST_CELLS // len(examples), _FEWEST_FEATURES, _MOST_FEATURES))
    offered = _ranked_candidates(labelled)
    later_dates = _columns_with_later_dates(sample, offered)
    if later_dates:
        offered = [spec for spec in offered if _column(spec) not in later_dates]
    specs = list(islice(_affordable(labelled, offered), width * _CANDIDATES_A_FEATURE))

    table = np.zeros((len(specs), len(sample.examples)), np.float32)
    scales = np.ones((len(specs), 2))
    for at, values in aggregate(sample, specs):
        scales[at] = _centre_and_spread(values)
        table[at] = scaled(values, *scales[at])
    verdicts = _verdicts(table, specs, sample.examples.time.view(np.int64), width)
    kept = [at for at, verdict in enumerate(verdicts) if verdict is None]
    cut = Counter(filter(None, verdicts)) + Counter({_OVER_BUDGET: len(offered) - len(specs)})
    tried = {spec.path for spec, verdict in zip(specs, verdicts, strict=True) if verdict != _OVER_BUDGET}
    paths = dict.fromkeys(spec.path for spec in offered)
    cut_paths = list(dict.fromkeys(path_name(path) for path in paths if path not in tried))
    kept.sort(key=lambda at: (len(specs[at].path.steps), specs[at].path, specs[at].window))
    centres, spreads = scales[kept].T.tolist()
    return Selection([specs[at] for at in kept], centres, spreads, dict(cut), sorted(later_dates), cut_paths)


def _until(labelled: Timeline) -> np.datetime64:
    return labelled.examples.time.max() + labelled.examples.horizon


def _ranked_candidates(labelled: Timeline) -> list[FeatureSpec]:
    database, examples = labelled.database, labelled.examples
    scale = TimeScale.of(database, examples.time, examples.horizon)
    values = cache(lambda table: values_of(database.tables[table], _until(labelled)))
    ranked = [
        each
        for path in paths_from(database, examples.kind)
        for each in candidates(database, path, values(path.end), scale)
    ]
    return [spec for _, spec in sorted(ranked, key=lambda each: each[0])]


def _column(spec: FeatureSpec) -> str | None:
    return spec.value and f"{spec.path.end}.{spec.value.column}"


def _columns_with_later_dates(sample: Timeline, specs: list[FeatureSpec]) -> set[str]:
    """Such as ``last_login``. Hiding its later dates is no cure: that one is hidden would tell of a login."""
    found = set()
    for spec in specs:
        if not spec.value or spec.value.reading != "date" or spec.path.joins:
            continue
        if (table := sample.database.tables[spec.path.end]).time is None:
            anchors = Anchors.of(sample.database, sample.examples, spec.path)
            dates = read(table, spec.value, anchors.rows)
            if (dates > anchors.time / DAY).sum() > _MOST_LATER_DATES * (~np.isnan(dates)).sum():
                found.add(str(_column(spec)))
    return found


def _affordable(labelled: Timeline, specs: list[FeatureSpec]) -> Iterator[FeatureSpec]:
    """Those that fit the budget of work, taken in their order. Another window of a value costs no rows."""
    until = _until(labelled)
    sizes = {name: int(table.known_at(until).sum()) for name, table in labelled.database.tables.items()}
    paid: set[tuple[object, Value | None]] = set()
    budget = _MOST_ROWS_SUMMED
    for spec in specs:
        rows = max((sizes[step.child] for step in spec.path.joins), default=0)
        costs = {(spec.path, spec.value): rows, (spec.path, None): _COST_OF_A_JOIN * rows}
        cost = sum(each for part, each in costs.items() if part not in paid)
        cost += len(labelled.examples) * math.prod(step.latest or 1 for step in spec.path.lookups)
        if cost <= budget or spec.path.end == LABELS:
            budget -= cost
            paid |= costs.keys()
            yield spec


def _centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    present = np.sort(values[~np.isnan(values)])
    if not present.size:
        return 0.0, 1.0
    low, centre, high = np.interp(_QUANTILES * (len(present) - 1), np.arange(len(present)), present)
    return centre, (high - low) / 2 or np.abs(present - centre).max() / 4 or 1.0


def _unit_rows(table: np.ndarray) -> np.ndarray:
    centred = table - table.mean(axis=-1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-20)


def _verdicts(table: np.ndarray, specs: list[FeatureSpec], times: np.ndarray, width: int) -> list[str | None]:
    """Why each row of the (candidates, examples) table is left out; None if it is kept."""
    varies, unit = np.ptp(table, axis=1) > 0, _unit_rows(table)
    with_time = np.abs(unit @ _unit_rows((times - times.min()).astype(np.float32)))
    alike = np.abs(unit @ unit.T) >= _SAME_FROM
    verdicts: list[str | None] = []
    repeats, kept = np.zeros(len(specs), bool), 0
    for at, spec in enumerate(specs):
        if not varies[at]:
            verdicts.append("constant")
        elif with_time[at] >= _CLOCK_FROM:
            verdicts.append("rising or falling with time alone")
        elif repeats[at] and not spec.is_own:
            verdicts.append("nearly the same as another")
        elif kept == width:
            verdicts.append(_OVER_BUDGET)
        else:
            verdicts.append(None)
            repeats |= alike[at]
            kept += 1
    return verdicts
