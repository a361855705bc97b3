"""The plan reads nothing later than it may, and serves later databases."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.inputs import InputTransform
from pyro_gsnn.features.history import History
from pyro_gsnn.features.history.names import feature_name
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.graph.database import Database
from tests.features.history.shops import (
    day,
    deleted_after,
    scrambled_after,
    shop,
    spend,
    with_database,
    with_table,
)


@pytest.fixture(scope="module")
def graph():
    return spend(shop())


@pytest.fixture(scope="module")
def history(graph):
    return History.fit(graph)


@pytest.fixture(scope="module")
def table(graph, history):
    return history.added_to(graph).features


def column(history, graph, name):
    return history.values(graph, [spec for spec in history.specs if feature_name(spec) == name])[:, 0]


@pytest.mark.parametrize("change", [deleted_after, scrambled_after])
def test_rows_after_the_last_horizon_change_neither_the_plan_nor_earlier_examples(
    graph, history, table, change
):
    changed = change(graph, day(144))
    refitted = History.fit(changed)
    assert vars(refitted.selection) == vars(history.selection)
    same = (refitted.added_to(changed).features == table).all(axis=1)
    later = graph.timeline.examples.time > day(144)
    assert same[~later].all()
    assert not same[later].any()  # so the test can fail


@pytest.mark.parametrize("change", [deleted_after, scrambled_after])
def test_an_example_reads_rows_up_to_its_own_time_and_none_after(graph, history, table, change):
    asked = graph.timeline.examples.time <= day(88)
    assert np.array_equal(history.added_to(change(graph, day(88))).features[asked], table[asked])
    assert not np.array_equal(history.added_to(change(graph, day(88) - 1)).features[asked], table[asked])


@pytest.mark.parametrize(("horizon", "first_reader"), [(14, 102), (15, 116), (0, 102)])
def test_a_label_is_read_from_its_horizons_end_and_a_test_label_never(graph, history, horizon, first_reader):
    graph = spend(graph.timeline.database, horizon=horizon)
    times, specs = graph.timeline.examples.time, [spec for spec in history.specs if spec.reads_labels]
    changed = graph.replace(labels=graph.labels + 7 * ((times == day(88)) | (times > day(130))))
    history = replace(history, labels=history.labels.of(graph, []))
    before, after = (np.nan_to_num(history.values(each, specs)) for each in (graph, changed))
    assert times[(before != after).any(axis=1)].min() == day(first_reader)
    tested = graph.replace(labels=graph.labels + 7 * (times > day(130)))
    assert np.array_equal(np.nan_to_num(history.values(tested, specs)), before)


def test_a_saved_plan_gives_later_examples_the_same_features_without_labels(graph, history, table):
    saved = InputTransform.from_state(InputTransform.fit(graph, merges=False).state(), merges=False)
    rows = graph.split.test[::-3]
    later = saved(Graph.from_timeline(graph.timeline.take(rows)))
    assert np.array_equal(later.features, table[rows])
    assert later.timeline is not None
    assert "orders in the last 14 days" in [block.name for block in later.blocks]
    assert [name for block in later.blocks for name in block.names] == list(map(feature_name, history.specs))


def test_a_plan_serves_another_shop_with_more_customers(history):
    other = spend(shop(seed=1, customers=50), days=[200])
    orders = other.timeline.database.tables["orders"]
    recent = orders.links["customer"].rows[(orders.time > day(186)) & (orders.time <= day(200))]
    counts = column(history, other, "number of orders in the last 14 days")
    assert np.array_equal(counts, np.bincount(recent[recent >= 0], minlength=50))


def test_one_timelines_features_are_made_once(graph, history):
    first = history.added_to(graph.for_fitting()).features
    assert np.shares_memory(History.fit(graph).added_to(graph).features, first)


def test_what_the_database_lacks_is_named(graph, history):
    tables = graph.timeline.database.tables
    orders = tables["orders"]
    cases = {
        "table 'returns', which is missing": with_database(
            graph, Database({name: each for name, each in tables.items() if name != "returns"})
        ),
        "orders.amount, which is missing": with_table(
            graph, "orders", columns=orders.columns.drop(columns="amount")
        ),
        "orders.amount held numbers": with_table(graph, "orders", columns=orders.columns.assign(amount="x")),
        "orders.product to 'products'": with_table(
            graph, "orders", links={"customer": orders.links["customer"]}
        ),
        "'orders' had a time column": with_table(graph, "orders", time=None),
        "fitted with times": Graph(np.eye(2)),
    }
    for message, lacking in cases.items():
        with pytest.raises(InputError, match=message):
            history.added_to(lacking)


def test_a_table_without_times_gives_away_no_later_date(graph):
    tables = graph.timeline.database.tables
    joined = day(-np.arange(40))
    joined[0] = day(100)
    columns = pd.DataFrame({"joined": joined, "last_login": day(5 * np.arange(40))})
    alone = {"customers": replace(tables["customers"], columns=columns, links={}, time=None)}
    graph = with_database(graph, Database(alone))
    history = History.fit(graph)
    assert "customers.last_login" in history.findings()[-1]
    assert not any("last_login" in feature_name(spec) for spec in history.specs)
    ages = column(history, graph, "days since joined")[graph.timeline.examples.node == 0]
    assert np.array_equal(ages, [np.nan, np.nan, np.nan, 2, 16, 30, 44, 58], equal_nan=True)


def test_a_database_that_tells_nothing_is_refused(graph):
    customers = graph.timeline.database.tables["customers"]
    empty = {"customers": replace(customers, columns=customers.columns[[]], links={}, time=None)}
    with pytest.raises(InputError, match="Nothing that was known"):
        History.fit(with_database(graph, Database(empty)).replace(split=Split(np.arange(40))))
