"""The verdict's scores period by period, which shows whether they hold up over time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pyro_gsnn.evaluation.groupings import groupings_of
from pyro_gsnn.evaluation.held_out import HeldOut
from pyro_gsnn.evaluation.measures import Measure, Score
from pyro_gsnn.evaluation.tasks.base import Contender
from pyro_gsnn.graph.labels import known_mask
from pyro_gsnn.graph.periods import dates_in_words, periods
from pyro_gsnn.graph.timeline import iso_time

_MOST_PERIODS = 6  # lines of the summary
_FEWEST_LABELS = 25  # a period, on average; a score on fewer is mostly noise


@dataclass(frozen=True, eq=False)
class Period:
    """Some consecutive dates of the evidence.

    Attributes:
        places: its positions in the evidence.
        first, last: its times, in ISO 8601.
        scores: by the contender's key and then the measure's; NaN where its labels give none.
    """

    places: np.ndarray
    first: str
    last: str
    labels: int
    scores: dict[str, dict[str, float]]

    @property
    def title(self) -> str:
        return self.first if self.first == self.last else f"{self.first} to {self.last}"


def by_period(evidence: HeldOut, contenders: Sequence[Contender]) -> list[Period]:
    """The earliest first; none without times. Scores at the top are left out, as their k would differ."""
    if evidence.plan.examples is None:
        return []
    times = evidence.plan.examples.time[evidence.nodes]
    measures = [score.measure for score in contenders[0].by_key.values()]
    measures = [measure for measure in measures if measure.decides or not measure.trials]

    def period(places: np.ndarray) -> Period:
        labels = evidence.labels[places]
        scores = {
            each.key: {measure.key: measure.of(each.prediction.take(places), labels) for measure in measures}
            for each in contenders
        }
        first, last = iso_time(times[places].min()), iso_time(times[places].max())
        return Period(places, first, last, int(known_mask(labels).sum()), scores)

    return list(map(period, periods(times, min(_MOST_PERIODS, evidence.count // _FEWEST_LABELS))))


def period_table(found: Sequence[Period], model: Contender, rivals: Sequence[Contender]) -> list[list[str]]:
    """A header, and for each period the model's scores and the best rival's in the first of them."""
    measures = [model.by_key[key].measure for key in found[0].scores[model.key]]
    lead = measures[0]
    best = max(rivals, key=lambda rival: lead.lead(rival.scores[lead.key], 0))

    def cell(period: Period, contender: Contender, measure: Measure) -> str:
        value = period.scores[contender.key][measure.key]
        return "-" if math.isnan(value) else measure.show(value)

    header = ["", "labels", *(measure.title for measure in measures), f"{lead.title} of {best.title}"]
    rows = [
        [each.title, f"{each.labels:,}", *(cell(each, model, m) for m in measures), cell(each, best, lead)]
        for each in found
    ]
    return [header, *rows]


def decline(evidence: HeldOut, found: Sequence[Period], measure: Measure) -> Iterator[str]:
    """A warning if the last period's whole interval is worse than that of the periods before it."""
    if len(found) < 2 or evidence.plan.examples is None:
        return
    examples = evidence.plan.examples.take(evidence.nodes)
    earlier, last = (
        Score.of(measure, evidence.prediction.take(at), evidence.labels[at], groupings_of(examples.take(at)))
        for at in (np.concatenate([period.places for period in found[:-1]]), found[-1].places)
    )
    if not (earlier.interval and last.interval):
        return
    if all(measure.lead(before, now) > 0 for before in earlier.interval for now in last.interval):
        dates = dates_in_words(examples.time[found[-1].places])
        yield (
            f"The {measure.title} is worse of late: {last} {dates}, against {earlier} before. Expect the "
            "later figure."
        )
