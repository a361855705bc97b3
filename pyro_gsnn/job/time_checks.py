"""What can be amiss with times: a split that is not forward, and predictions that the fit doesn't cover."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.tasks.base import listed
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.periods import dates_in_words, periods
from pyro_gsnn.graph.timeline import iso_time

_EARLIER_ROLES = {"val": ("train",), "calibration": ("train",), "test": ("train", "val", "calibration")}
_MOST_INTERLEAVED = 0.5  # of a role's rows; with more, the split was not made by time at all
_FEWEST_FOR_DRIFT = 10  # examples; fewer may be an odd few that somebody picked
_MOST_PERIODS, _EXAMPLES_A_PERIOD = 6, 100  # the latest is compared, as the others would dilute a change
_STALE = 2  # times the labels' spacing; one missing date is usual
_CROWD = 3  # times the labels of the last date; a population seldom grows so fast


def check_split(graph: Graph) -> list[str]:
    """Warnings on held-out labels dated before earlier horizons have ended. A random split is refused."""
    if graph.timeline is None:
        return []
    examples, split, warnings = graph.timeline.examples, graph.known_split, []
    for role, before in _EARLIER_ROLES.items():
        rows, learnt = getattr(split, role), np.concatenate([getattr(split, name) for name in before])
        times = examples.time[rows[graph.known[rows]]]
        if not (len(times) and len(learnt)):
            continue
        last, ended = examples.time[learnt].max(), examples.known_from[learnt].max()
        others = " or ".join(name for name in before if len(getattr(split, name)))
        if (interleaved := times <= last).mean() > _MOST_INTERLEAVED:
            raise InputError(
                f"{interleaved.sum():,} of the {len(times):,} {role} labels are dated no later than the last "
                f"{others} label, of {iso_time(last)}, so the fit would know their future. Split by date, "
                f"with the {role} labels after {iso_time(ended)}; or give --split-column none, and the "
                "latest labels are held out."
            )
        if early := int((times < ended).sum()):
            overlapping = int((examples.known_from[learnt] > times.min()).sum())
            warnings.append(
                f"{early:,} of the {len(times):,} {role} labels are dated before {iso_time(ended)}, when the "
                f"last {others} horizon ends, so their scores may be too high. Remove them, or the "
                f"{overlapping:,} {others} labels whose horizon ends after {iso_time(times.min())}."
            )
    return warnings


def _cure_for_idle_nodes(graph: Graph, asked: np.ndarray) -> str:
    """Every node is asked about by default, though the labels may be of the active ones alone."""
    assert graph.timeline is not None
    times = graph.timeline.examples.time
    _, labels = np.unique(times[graph.known_split.visible], return_counts=True)
    if not len(labels) or len(np.unique(times[asked])) > 1 or len(asked) <= _CROWD * labels[-1]:
        return ""
    return " Far more nodes are asked about than were labelled of late: --active SPAN leaves out idle ones."


def drift(classifier: Classifier[Any], graph: Graph, asked: np.ndarray) -> Iterator[str]:
    """A warning that names the columns in which the latest ``asked`` examples are unlike the fit's."""
    fit, specs = classifier.timed_fit_, classifier.feature_specs_
    if not (fit and specs and graph.timeline) or len(asked) < _FEWEST_FOR_DRIFT:
        return
    times = graph.timeline.examples.time
    rows = asked[periods(times[asked], min(_MOST_PERIODS, len(asked) // _EXAMPLES_A_PERIOD))[-1]]
    features = classifier.with_features(graph).features
    assert features is not None
    if shifts := fit.profile.shifts(features[rows], specs):
        yield (
            f"The inputs have drifted from the fit's in {listed([shift.column for shift in shifts])}: for "
            f"the {len(rows):,} examples {dates_in_words(times[rows])}, {shifts[0].change}. The fit's scores "
            "may not hold. Check that the tables are complete and in the same units; if the change is real, "
            f"fit again once there are labels from after it.{_cure_for_idle_nodes(graph, rows)}"
        )


def known_future(classifier: Classifier[Any], graph: Graph, asked: np.ndarray) -> Iterator[str]:
    """A warning on ``asked`` examples from before the fit's last label was known."""
    if not (classifier.timed_fit_ and graph.timeline):
        return
    times, until = graph.timeline.examples.time[asked], classifier.timed_fit_.known_until
    if len(early := times[times < until]):
        yield (
            f"{len(early):,} example(s) {dates_in_words(early)} are from before {iso_time(until)}, when the "
            "fit's last label became known. The model knows their future, so these predictions are better "
            f"than any made then. For a fair backtest, fit with --at {iso_time(early.min())}."
        )


def stale_labels(classifier: Classifier[Any], graph: Graph, asked: np.ndarray) -> Iterator[str]:
    """A warning if the model reads earlier labels, and the latest ``asked`` examples have no recent ones."""
    fit = classifier.timed_fit_
    if not (fit and graph.timeline and len(asked)):
        return
    examples = graph.timeline.examples
    newest = examples.known_from[graph.known_split.visible].max(initial=fit.known_until)
    latest = examples.time[asked].max()
    reads_own = any(spec.reads_labels and len(spec.path.steps) == 1 for spec in classifier.feature_specs_)
    if reads_own and latest - newest > _STALE * fit.spacing:
        yield (
            f"The model reads each node's earlier labels, but has none that became known after "
            f"{iso_time(newest)}, and is asked about {iso_time(latest)}. Give --labels the newer ones, as "
            "training labels: they are read without a new fit."
        )
