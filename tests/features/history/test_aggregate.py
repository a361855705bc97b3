"""The prefix sums against a plain walk over the rows, one example at a time."""

import json

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn.features.history.aggregate import aggregate
from pyro_gsnn.features.history.candidates import TimeScale, candidates
from pyro_gsnn.features.history.names import feature_name
from pyro_gsnn.features.history.paths import paths_from
from pyro_gsnn.features.history.specs import FeatureSpec, Window
from pyro_gsnn.features.history.values import values_of
from tests.features.history.shops import day, shop, spend

LONG_AGO = pd.Timestamp("1700-01-01")


def time_of(table, row):
    return LONG_AGO if table.time is None else pd.Timestamp(table.time[row])


def walk(tables, step, row, now):
    link, end = tables[step.child].links[step.link].rows, tables[step.end]
    rows = [link[row]] if step.way == "parent" else np.flatnonzero(link == row)
    rows = sorted(
        (each for each in rows if each >= 0 and time_of(end, each) <= now), key=lambda r: time_of(end, r)
    )
    return rows[-step.latest :]


def cell(table, value, row, now):
    if value is None:
        return 1.0
    if value.reading == "id":
        return float(table.ids[row] == value.detail)
    given = table.columns[value.column].iloc[row]
    if pd.isna(given):
        return {"missing": 1.0, "category": 0.0, "equals": 0.0}.get(value.reading, np.nan)
    return float(
        {
            "number": lambda: given,
            "missing": lambda: 0,
            "equals": lambda: given == float(value.detail),
            "category": lambda: given == value.detail,
            "date": lambda: (now - given) / pd.Timedelta(days=1),
            "length": lambda: len(given),
            "word": lambda: value.detail in given.lower().replace(",", "").replace("!", "").split(),
        }[value.reading]()
    )


def weights(times, window, now):
    if window.fades:
        mixture = {0.25: 0.3, 0.5: 0.2, 1: 0.25, 2: 0.15, 4: 0.1}
        plain = {by: Window(round(window.span * by), round(window.rows * by)) for by in mixture}
        return sum(share * weights(times, plain[by], now) for by, share in mixture.items())
    if window.span:
        end = now - pd.Timedelta(microseconds=window.lag)
        return 1.0 * times.between(end - pd.Timedelta(microseconds=window.span), end, inclusive="right")
    return 1.0 * (times >= (times.nlargest(window.rows) if window.rows else times).min())


def reduced(times, values, spec, now):
    def total(window):
        return (weights(times, window, now) * values).sum()

    def mean(window):
        count = (weights(times, window, now) * values.notna()).sum()
        return total(window) / count if count else np.nan

    if spec.reduction == "age":
        then = times[values > 0].max() if spec.value else times[weights(times, spec.window, now) > 0].min()
        return np.nan if pd.isna(then) else (now - then) / pd.Timedelta(days=1)
    if spec.reduction == "trend" and spec.value:
        return mean(spec.window) - mean(Window())
    if spec.reduction == "trend":
        return np.log((1 + total(spec.window)) / (1 + total(Window(4 * spec.window.span)) / 4))
    return mean(spec.window) if spec.reduction == "mean" else total(spec.window)


def plainly(tables, spec, node, now):
    path, end = spec.path, tables[spec.path.end]
    if spec.value and spec.value.reading == "calendar":
        return {"hour of the day": now.hour, "day of the week": now.day_of_week}[spec.value.detail]
    anchors = [node] if time_of(tables[path.start], node) <= now else []
    for step in path.lookups:
        anchors = [row for each in anchors for row in walk(tables, step, each, now)]
        anchors = [row for row in anchors if (step.way, step.end, row) != ("parent", path.start, node)]
    results = []
    for anchor in anchors:
        reached = [(anchor, LONG_AGO if path.joins else time_of(end, anchor))]
        for step in path.joins:
            reached = [
                (row, max(time, time_of(tables[step.end], row)))
                for each, time in reached
                for row in walk(tables, step, each, now)
            ]
        times = pd.Series([time for _, time in reached], dtype="datetime64[us]")
        values = pd.Series([cell(end, spec.value, row, now) for row, _ in reached], dtype=float)
        results.append(reduced(times, values, spec, now))
    return 0.0 if spec.reduction == "count" and not results else pd.Series(results, dtype=float).mean()


@pytest.fixture(scope="module")
def offered():
    timeline = spend(shop(orders=300), days=(20, 61, 200)).timeline
    database, examples = timeline.database, timeline.examples
    scale = TimeScale.of(database, examples.time, np.timedelta64(2, "D"))
    values = {name: values_of(table, day(200)) for name, table in database.tables.items()}
    paths = paths_from(database, "customers")
    return timeline, [
        spec for path in paths for _, spec in candidates(database, path, values[path.end], scale)
    ]


def test_every_form_of_feature_agrees_with_a_plain_walk(offered):
    timeline, specs = offered
    random = np.random.default_rng(0)
    by_reduction, by_path = {}, {}
    for spec in (specs[at] for at in random.permutation(len(specs))):
        if len(spec.path.steps) < 2:
            by_reduction[spec.value and spec.value.reading, spec.reduction, spec.window] = spec
        by_path[tuple((step.way, step.latest) for step in spec.path.steps), spec.reduction] = spec
    specs, telling = [*by_reduction.values(), *by_path.values()], 0
    tables, examples = timeline.database.tables, timeline.examples
    for at, values in aggregate(timeline, specs):
        for row in (np.nan_to_num(abs(values)).argmax(), random.integers(len(values))):
            expected = plainly(tables, specs[at], examples.node[row], pd.Timestamp(examples.time[row]))
            assert values[row] == pytest.approx(expected, abs=1e-4, nan_ok=True), feature_name(specs[at])
            telling += abs(expected) > 0
    assert telling > 0.8 * len(specs)


def test_specs_survive_json_and_have_names_of_their_own(offered):
    specs = [spec for spec in offered[1] if len(spec.path.steps) < 3]
    assert [FeatureSpec.from_json(each) for each in json.loads(json.dumps(specs))] == specs
    names = {feature_name(spec) for spec in specs}
    assert len(names) == len(set(specs))
    assert {
        "number of orders in the last 8 days",
        "total amount of orders in the last 2 days",
        "days since the last of the orders with status = paid",
        "mean price of products (product) of its orders so far",
        "number of follows (by whom) so far",
        "days since born",
    } <= names
