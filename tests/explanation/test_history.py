"""Reasons with times."""

import re

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import InputError, explain, make_model
from pyro_gsnn.explanation.topics import Topics
from tests.data.database.timed_shop import CHURN, SCHEMA, read, shop

TABLES = shop(customers=60, orders=700)
AT, LATER = pd.Timestamp("2024-08-01"), pd.Timestamp("2024-08-10")
IDS = [f"c{number}" for number in range(20)]


@pytest.fixture(scope="module")
def fitted():
    graph = read(TABLES, schema=SCHEMA, at=AT, **CHURN)
    return make_model(epochs=5, samples=4).fit(graph, positive="yes"), graph


def test_counts_are_those_of_the_tables(fitted):
    checked, orders = 0, TABLES["orders"]
    for found in explain(*fitted, IDS, at=LATER):
        assert found.time == "2024-08-10"
        ages = (LATER - orders.placed[orders.customer_id == found.node]).dt.days
        for reason in found.reasons:
            if said := re.match(
                r"(\d+)(?: of the)? orders in the last (\d+) days, against (\d+)", str(reason)
            ):
                now, span, before = map(int, said.groups())
                assert [now, before] == [(ages // span == period).sum() for period in (0, 1)]
                checked += 1
            if said := re.match(r"days since the last of the orders: (\d+)", str(reason)):
                assert int(said[1]) == ages[ages >= 0].min()
        topics = [(reason.source, reason.name) for reason in found.reasons]
        assert len(set(topics)) == len(topics)
    assert checked >= 5


def test_an_effect_is_what_making_its_topic_typical_does(fitted):
    model, graph = fitted
    found, reason = next(
        (found, reason)
        for found in explain(model, graph, IDS)
        for reason in found.reasons
        if (reason.source, reason.name) == ("orders", "count")
    )
    row = list(graph.ids).index(f"{found.node} @ 2024-08-01")
    assert found.confidence == pytest.approx(model.predict_proba(graph)[row, 1], abs=1e-5)
    graph = model.with_features(graph)
    counts = [
        spec.value is None
        and spec.reduction != "age"
        and [step.end for step in spec.path.steps] == ["orders"]
        for spec in model.feature_specs_
    ]
    without = graph.replace(features=graph.features * ~np.array(counts), blocks=graph.blocks)
    assert reason.effect == pytest.approx(found.confidence - model.predict_proba(without)[row, 1], abs=1e-4)
    assert sum(counts) > 3 and Topics(model.history_plan_).masks.sum(axis=0).tolist() == [1] * len(counts)


def test_later_rows_change_no_reason(fitted):
    model, graph = fitted
    orders = TABLES["orders"]
    changed = TABLES | {
        "orders": orders.assign(customer_id=orders.customer_id.mask(orders.placed > AT, "c0"))
    }
    other = read(changed, encoding=model.encoding_, at=AT)
    assert explain(model, other, IDS[:3]) == explain(model, graph, IDS[:3])
    assert explain(model, other, IDS[:3], at=LATER) != explain(model, graph, IDS[:3], at=LATER)


def test_a_node_that_is_unknown_at_the_time_is_refused(fitted):
    with pytest.raises(InputError, match="'customers' has no row 'nobody'"):
        explain(*fitted, "nobody")
    with pytest.raises(InputError, match=r"isn't known at the time .* its time is 2024"):
        explain(*fitted, "c0", at="2023-01-01")
