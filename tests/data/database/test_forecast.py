import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import InputError, make_model
from pyro_gsnn.core.options.forecast import Forecast, read_forecast
from tests.data.database.timed_shop import CHURN, END, SCHEMA, answers, load, read, says, shop

HORIZON = pd.Timedelta("28D")


def by_hand(tables, rows, reduce, at=END, active=None):
    """A loop over dates and customers. ``rows`` have a customer_id and a time named placed."""
    expected = {}
    for step in range((at - rows["placed"].min()) // HORIZON + 1):
        time = at - step * HORIZON
        for customer, joined in tables["customers"][["customer_id", "joined"]].itertuples(index=False):
            own = rows[rows["customer_id"] == customer]
            age = time - own["placed"]
            if joined > time or (
                active and not ((age >= pd.Timedelta(0)) & (age < pd.Timedelta(active))).any()
            ):
                continue
            answer = reduce(own[(age < pd.Timedelta(0)) & (age >= -HORIZON)]) if step else None
            if answer == answer:
                expected[customer, time] = answer
    return expected


@pytest.mark.parametrize(
    ("forecast", "reduce", "active"),
    [
        ("count(orders)", len, None),
        ("count(orders) == 0", lambda rows: "no" if len(rows) else "yes", "14D"),
        ("sum(orders.amount)", lambda rows: rows["amount"].sum(), "30D"),
        ("mean(orders.amount)", lambda rows: rows["amount"].mean(), None),
        ("min(orders.amount)", lambda rows: rows["amount"].min(), None),
        (
            "MAX( Orders.Amount )>=50",
            lambda rows: ["no", "yes"][int(rows["amount"].max() >= 50)] if rows["amount"].count() else np.nan,
            None,
        ),
    ],
)
def test_labels_agree_with_a_loop(forecast, reduce, active):
    tables = shop(customers=8, orders=80)
    graph = load(tables, **CHURN | {"forecast": forecast, "active": active}).graph
    assert answers(graph) == pytest.approx(by_hand(tables, tables["orders"], reduce, active=active))


def test_rows_two_links_away_take_the_time_of_their_order():
    tables, at = shop(customers=8, orders=80), pd.Timestamp("2024-08-10")
    loaded = load(tables, **CHURN | {"forecast": "sum(lines.quantity)", "at": at})
    rows = tables["lines"].merge(tables["orders"])
    assert answers(loaded.graph) == by_hand(tables, rows, lambda own: own["quantity"].sum(), at)
    assert says(loaded.reading.notes, "'lines' has no time", "'orders'")
    assert says(loaded.reading.notes, "always known: 'products'.")


def test_rows_after_the_time_to_predict_from_have_no_say():
    tables, at = shop(), pd.Timestamp("2024-07-01")
    whole = load(tables, **CHURN, at=at, active="60d").graph
    orders = tables["orders"]
    later = orders["placed"] > at
    scrambled = orders.assign(customer_id=orders["customer_id"].mask(later, "c0"))
    scrambled["channel"] = orders["channel"].mask(later, [f"a b c d e f {at}" for at in orders.index])
    for changed in (orders[~later], scrambled):
        other = load(tables | {"orders": changed}, **CHURN, at=at, active="60d").graph
        assert answers(other) == answers(whole)
        assert other.encoding == whole.encoding
    assert answers(load(tables | {"orders": scrambled}, **CHURN).graph) != answers(
        load(tables, **CHURN).graph
    )


def test_a_fit_on_edges_is_the_same_without_the_later_ones():
    orders = shop()["orders"].assign(product=lambda frame: frame.index % 7)
    orders = orders[["customer_id", "product", "placed", "amount", "channel"]]

    def predicted(last):
        edges = {("customer", "orders", "product"): orders[orders["placed"] <= last]}
        options = {"time_column": "placed", "at": "2024-07-01", "label_kind": "customer"}
        graph = read(edges=edges, **CHURN | options)
        return make_model("trees").fit(graph).predict_proba(graph)

    whole = predicted("2024-12-31")
    np.testing.assert_array_equal(predicted("2024-07-01"), whole)
    assert not np.array_equal(predicted("2024-06-28"), whole)


def test_the_summary_restates_the_question():
    loaded = load(shop(), **CHURN, active="90d")
    facts, graph = dict(loaded.reading.facts), loaded.graph
    assert facts["Question"] == (
        "For each of the customers that were active in the last 90 days: will the number of its orders "
        "(by customer_id) in the next 28 days be exactly 0?"
    )
    assert facts["Base rate"].startswith(f"yes in {graph.labels[graph.known].mean():.1%}")
    assert facts["To predict"].endswith("at 2024-09-01")
    assert facts["Labelled"].endswith("to 2024-08-04")
    assert (graph.classes, graph.encoding["positive"]) == (("no", "yes"), "yes")


def test_two_links_to_the_nodes_are_a_question():
    tables = shop()
    tables["orders"]["gift_for"] = "c0"
    links = {"customer_id": "customers", "gift_for": "customers"}
    options = CHURN | {"schema": SCHEMA | {"orders": SCHEMA["orders"] | {"links": links}}}
    with pytest.raises(InputError, match=r"count\(orders via customer_id\) or count\(orders via gift_for\)"):
        load(tables, **options)
    gifts = answers(load(tables, **options | {"forecast": "count(orders via gift_for)"}).graph)
    assert {customer for (customer, _), count in gifts.items() if count} == {"c0"}


def test_no_labels_are_made_after_the_table_ends():
    loaded = load(shop(), **CHURN, at="2024-12-01")
    assert max(time for (_, time), label in answers(loaded.graph).items() if label) <= END - HORIZON
    assert says(load(shop(), **CHURN, at="2024-09-20").reading.warnings, "may be incomplete")
    assert says(loaded.reading.warnings, "no row from 2024-09-01", "--at 2024-09-01")


def test_a_stray_date_is_not_predicted_from():
    tables = shop()
    tables["orders"].loc[5, "placed"] = pd.Timestamp("2099-01-01")
    with pytest.raises(InputError, match=r"2099-01-01 in .*'orders'.*--at"):
        load(tables, **CHURN)


def test_the_examples_at_a_date_are_bounded():
    days = pd.to_datetime(["2024-01-01"] * 26_000 + ["2024-01-03"])
    edges = {("user", "bought", "item"): pd.DataFrame({"user": range(26_001), "item": 0, "day": days})}
    edges["user", "bought", "item"].loc[26_000, "user"] = 7
    graph = read(edges=edges, time_column="day", horizon="1d", forecast="count(bought)")
    assert np.unique(graph.timeline.examples.time, return_counts=True)[1].tolist() == [25_000, 25_000, 26_000]


def test_nodes_without_a_past_are_pointed_out():
    untimed = SCHEMA | {"customers": {"key": "customer_id", "time": None}}
    assert says(load(shop(), schema=untimed, **CHURN).reading.notes, "may not have existed", "--active")


def test_the_grammar():
    assert read_forecast("""sum("sales.2024".'net (EUR)' via a.b) <> -1.5e2""") == Forecast(
        "sum", "sales.2024", "net (EUR)", ("a", "b"), "!=", -150
    )
    assert read_forecast("mean(order lines.unit price)") == Forecast(
        "mean", "order lines", "unit price", (), None, 0
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forecast": "count(orders); DROP TABLE orders"}, "Write count"),
        ({"forecast": "count(orders) > len('a')"}, "Write count"),
        ({"forecast": "count(" + "a a." * 70}, "Write count"),
        ({"forecast": "avg(orders.amount)"}, "sum, mean, min or max"),
        ({"forecast": "sum(orders)"}, "needs a column"),
        ({"forecast": "count(oders)"}, "the tables are 'customers'"),
        ({"forecast": "sum(orders.total)"}, "no such column.*'amount'"),
        ({"forecast": "sum(orders.channel)"}, "is not a number"),
        ({"forecast": "max(orders.placed)"}, "is not a number"),
        ({"forecast": "count(products)"}, "no links lead there.*'orders'"),
        ({"forecast": "count(orders) < 0"}, "is no in all"),
        ({"horizon": "300d"}, "shorter --horizon"),
        ({"horizon": "0"}, "which is 0"),
        ({"horizon": None}, "--forecast needs --horizon"),
        ({"at": "2023-01-01"}, "None of 'customers' is known at 2023-01-01"),
        ({"labels": "labels.csv"}, "both give the labels"),
        ({"task": "number"}, "asks for a class"),
        ({"knn": 5}, "--knn can't be used with times"),
        ({"label_kind": None}, "--label-kind"),
        ({"active": "products=9d"}, "'products' has none"),
    ],
)
def test_bad_questions(changes, message):
    with pytest.raises(InputError, match=message):
        load(shop(), **CHURN | changes)


def test_the_mean_position_of_formula_1(data_dir):
    folder = data_dir / "timed" / "f1"
    if not folder.exists():
        pytest.skip("needs timed/f1")
    options = {"label_kind": "drivers", "horizon": "60d"}
    given = answers(read(folder, labels=folder / "driver-position.labels.csv.gz", task="number", **options))
    shared = {}
    for at in ("2004-11-02", "2009-12-06", "2016-07-28"):  # each split has its own dates
        made = answers(read(folder, forecast="mean(results.positionOrder)", at=at, **options))
        shared |= {key: value for key, value in made.items() if key in given and value is not None}
    assert shared == pytest.approx(given)


def test_the_question_says_that_a_mean_needs_rows():
    facts = dict(load(shop(), **CHURN | {"forecast": "mean(orders.amount) > 40"}).reading.facts)
    assert facts["Question"].endswith("be above 40, if it has any?")
