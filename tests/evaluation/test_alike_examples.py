"""Intervals and rivals where a node has several examples."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyro_gsnn.evaluation.groupings import groupings_of
from pyro_gsnn.evaluation.held_out import HeldOut, Plan
from pyro_gsnn.evaluation.last_label import last_known
from pyro_gsnn.evaluation.measures import Score
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.evaluation.tasks import ClassTask
from pyro_gsnn.graph import Examples, Split
from pyro_gsnn.graph.periods import periods, rankings

ACCURACY = ClassTask(("a", "b")).lead


def examples_of(nodes, days, horizon=1):
    return Examples("n", np.array(nodes), np.array(days, "datetime64[D]"), np.timedelta64(horizon, "D"))


def score(hits, groupings=()):
    prediction = Prediction(np.eye(2)[hits.astype(int)], np.zeros(len(hits)))
    return Score.of(ACCURACY, prediction, np.ones(len(hits), int), groupings)


@pytest.mark.parametrize("alike", ["node", "date"])
def test_intervals_and_paired_tests_keep_their_level_when_examples_are_alike(alike):
    rng, (nodes, days) = np.random.default_rng(1000), np.indices((40, 12)).reshape(2, -1)
    groupings, cause = groupings_of(examples_of(nodes, days)), nodes if alike == "node" else days
    covered, naive, won = [], [], []
    for _ in range(60):
        ours, theirs = (rng.random(len(cause)) < rng.beta(1, 1, 40)[cause] for _ in range(2))
        for found, (low, high) in ((covered, score(ours, groupings).interval), (naive, score(ours).interval)):
            found.append(low <= 0.5 <= high)
        won.append(score(ours, groupings).clearly_beats(score(theirs, groupings)))
    assert np.mean(covered) >= 0.88 and np.mean(naive) <= 0.75 and np.mean(won) <= 0.12


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.sets(st.tuples(st.integers(0, 3), st.integers(0, 8)), min_size=2), st.integers(0, 3))
def test_the_last_known_label_is_that_of_a_plain_search(pairs, horizon):
    examples = examples_of(*zip(*pairs, strict=True), horizon)
    asked, labelled = np.arange(len(pairs)), np.arange(0, len(pairs), 2)
    for row, found in zip(asked, last_known(examples, labelled, asked), strict=True):
        own = labelled[examples.node[labelled] == examples.node[row]]
        known = own[examples.known_from[own] <= examples.time[row]]
        assert found == max(known, key=lambda at: examples.time[at], default=-1)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 12), min_size=1), st.integers(1, 6))
def test_periods_are_whole_times_in_order(times, count):
    times = np.array(times)
    parts = periods(times, count)
    assert len(parts) <= count and sorted(np.concatenate(parts)) == list(range(len(times)))
    assert all(times[one].max() < times[other].min() for one, other in pairwise(parts))


def test_examples_with_times_of_their_own_share_one_ranking():
    rows = np.arange(30)
    assert len(rankings(examples_of(rows, rows // 2), rows)) == 1
    assert len(rankings(examples_of(rows, rows // 10), rows)) == 3
    assert len(rankings(examples_of(rows % 3, rows // 3), rows)) == 10


@pytest.mark.parametrize(
    ("dates", "each", "rare", "kept"),
    [(60, 100, 50, 20), (20, 100, 50, 10), (9, 1000, 500, 6), (60, 100, 5, 40), (4, 10, 5, 4)],
    ids=["a third", "enough labels", "enough dates", "enough of a rare class", "all"],
)
def test_the_latest_whole_dates_are_judged(dates, each, rare, kept):
    days, nodes = np.indices((dates, each)).reshape(2, -1)
    rows, labels = np.arange(len(days)), (nodes < rare).astype(int)
    plan = Plan("forward", Split(rows), tuple(np.array_split(rows, 3)), examples=examples_of(nodes, days))
    latest = HeldOut(plan, labels, Prediction(np.eye(2)[labels], rows)).latest()
    assert np.array_equal(latest.nodes, rows[days >= dates - kept]) and all(map(len, latest.plan.folds))
    assert np.array_equal(latest.prediction.mutual_information, latest.nodes)
    assert np.array_equal(latest.labels, labels[latest.nodes])
