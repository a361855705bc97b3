import json

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import InputError, ReadingWarning, read_database
from pyro_gsnn.graph.database import TIME
from tests.data.database.timed_shop import CHURN, END, SCHEMA, answers, labels, load, read, says, shop, write

ASKED = {"label_kind": "customers", "horizon": "28d"}
MAY, JUNE = pd.Timestamp("2024-05-01"), pd.Timestamp("2024-06-01")


def to_predict(graph):
    return {key for key, label in answers(graph).items() if label is None}


def everyone(at):
    return {(f"c{number}", at) for number in range(30)}


def test_labels_belong_to_a_node_at_a_time_and_everyone_is_predicted_at_the_end(tmp_path):
    given = labels()
    given.to_csv(tmp_path / "labels.csv", index=False)
    graph = read_database(write(tmp_path / "shop", shop()), labels=tmp_path / "labels.csv", **ASKED)
    expected = {(node, pd.Timestamp(time)): label for node, time, label in given.itertuples(index=False)}
    assert answers(graph) == expected | dict.fromkeys(everyone(END))
    assert graph.timeline.examples.horizon == np.timedelta64(28, "D")


def test_blank_and_test_rows_say_what_to_predict():
    given = labels()
    blank = given.assign(label=given["label"].mask(given.index == 19))
    assert to_predict(load(shop(), labels=blank, **ASKED).graph) == {("c9", JUNE)}
    graph = load(
        shop(), labels=given.assign(split=["train"] * 8 + ["val"] * 2 + ["test"] * 10), **ASKED
    ).graph
    assert [len(rows) for rows in graph.split.parts().values()] == [8, 2, 10, 0]
    assert graph.num_nodes == 20


@pytest.mark.parametrize(("at", "trained"), [("2024-06-29", 20), ("2024-06-28", 10), ("2024-06-01", 10)])
def test_a_label_trains_only_once_its_horizon_has_ended(at, trained):
    graph = load(shop(), labels=labels(), at=at, **ASKED).graph
    assert graph.known.sum() == trained
    assert to_predict(graph) == everyone(pd.Timestamp(at))


def test_later_requests_need_no_column_of_labels():
    given = labels().rename(columns={"label": "left"})
    encoding = load(shop(), labels=given, **ASKED).graph.encoding
    assert load(shop(), encoding, labels=given).graph.known.sum() == 20
    requests = given.rename(columns={"left": "remark"})
    assert len(to_predict(load(shop(), encoding, labels=requests).graph)) == 20


def test_active_nodes():
    tables = shop()
    recent = tables["orders"].query("placed > '2024-08-25'")["customer_id"]
    for active in ("7d", "orders=1w"):
        graph = load(tables, labels=labels(), active=active, **ASKED).graph
        assert to_predict(graph) == {(customer, END) for customer in recent}


def test_numbers_and_several_labels():
    given = labels(customers=2)
    numbers = load(shop(), labels=given.assign(label=[1.5, -2, 0, 7]), task="number", **ASKED).graph
    np.testing.assert_array_equal(numbers.labels[:5], [1.5, -2, 0, 7, np.nan])
    sets = load(
        shop(), labels=given.assign(label=["x|y", "y", "none", "z"]), task="multi-label", **ASKED
    ).graph
    assert sets.labels[sets.known].tolist() == [[1, 1, 0], [0, 1, 0], [0, 0, 0], [0, 0, 1]]
    for graph in (numbers, sets):
        later = load(shop(), graph.encoding).graph
        assert (later.task, later.classes, later.known.sum()) == (graph.task, graph.classes, 0)


def test_a_label_column_is_about_each_row_at_its_own_time():
    tables = shop()
    orders = tables["orders"]
    orders["returned"] = np.where(orders["amount"] > 40, "yes", "no")
    graph = load(tables, label_kind="orders", label_column="returned", horizon="14d", at="2024-06-01").graph
    expected = {
        (str(order.order_id), order.placed): order.returned
        if order.placed <= pd.Timestamp("2024-05-18")
        else None
        for order in orders[orders["placed"] <= JUNE].itertuples()
    }
    assert answers(graph) == expected
    assert list(graph.timeline.nodes.columns) == ["amount", "channel"]
    later = load(
        tables | {"orders": orders.drop(columns="returned")}, graph.encoding, active="orders=7d"
    ).graph
    assert {int(node) for node, _ in to_predict(later)} == set(
        orders.query("placed > '2024-08-25'")["order_id"]
    )


def test_ids_are_matched_by_value_and_may_be_composite():
    days = pd.DataFrame({"store": [1, 1, 2], "till": ["a", "b", "a"], "opened": MAY})
    schema = {"tills": {"key": ["store", "till"], "time": "opened"}}
    given = pd.DataFrame({"store": ["2.0", "1.0"], "till": ["a", "b"], "time": JUNE, "label": ["x", None]})
    for frame in (given, given.drop(columns=["store", "till"]).assign(id=["2|a", "1|b"])):
        graph = load({"tills": days}, schema=schema, labels=frame, horizon="0").graph
        assert answers(graph) == {("2|a", JUNE): "x", ("1|b", JUNE): None}


def test_columns_get_their_types_and_the_flags_apply():
    tables = shop()
    tables["customers"] = tables["customers"].assign(
        born="1990-01-31",
        seen_at=1_700_000_000 + np.arange(30) * 7,
        zip_code=[10115, 20095] * 15,
        tier=[1, 2, 3] * 10,
        about=[f"likes to buy thing {at} a lot" for at in range(30)],
        email=[f"{at}@example.org" for at in range(30)],
        total=5.5,
    )
    flags = {"column_types": "customers.tier=category", "ignore_columns": "total", "keep_columns": "email"}
    loaded = load(tables, **CHURN | flags)
    database = loaded.graph.timeline.database
    types = {name: str(dtype) for name, dtype in database.tables["customers"].columns.dtypes.items()}
    assert types == {"about": "string"} | dict.fromkeys(["born", "seen_at"], str(TIME)) | dict.fromkeys(
        ["plan", "zip_code", "tier"], "category"
    )
    assert list(database.tables["orders"].columns["channel"].cat.categories) == ["store", "web"]
    assert loaded.kept["email"].tolist() == [
        f"{node[1:]}@example.org" for node in loaded.graph.timeline.node_ids
    ]


def test_a_later_database_is_read_as_the_first(tmp_path):
    tables = shop()
    tables["orders"]["size"] = np.arange(300) % 3
    fit = load(tables, **CHURN, at="2024-07-01", active="30d", column_types="size=category").graph
    encoding = json.loads(json.dumps(fit.encoding))
    tables["orders"]["coupon"] = 1.5
    later = read(write(tmp_path / "later", tables, schema={}), encoding=encoding)
    assert answers(later) == answers(load(tables, **CHURN, active="30d").graph)
    assert later.timeline.database.tables["orders"].columns.dtypes.astype(str).to_dict() == {
        "amount": "float64",
        "channel": "category",
        "size": "category",
    }
    respelt = {"horizon": "4w", "label_kind": "Customers"}
    assert answers(load(tables, encoding, **CHURN | respelt).graph) == answers(later)
    with pytest.raises(InputError, match="--horizon is '7d', but the model was fitted with '28d'"):
        load(tables, encoding, horizon="7d")
    with pytest.raises(InputError, match=r"lacks the column\(s\) 'amount'"):
        load(tables | {"orders": tables["orders"].drop(columns="amount")}, encoding)
    with pytest.raises(InputError, match="fitted on a database"):
        load(None, encoding, edges=tables["orders"])
    with pytest.raises(InputError, match="damaged"):
        load(tables, encoding | {"timeline": {"version": 1}})


def test_times_as_text_counts_and_types_give_the_same_graph(tmp_path):
    tables, given = shop(), labels(("2024-05-01", "2024-06-13"))
    expected = load(tables, labels=given, **ASKED).graph
    spellings = [
        lambda times: times.dt.strftime("%d/%m/%Y"),
        lambda times: (times - pd.Timestamp(0)) // pd.Timedelta("1s"),
        lambda times: (times - pd.Timestamp(0)) // pd.Timedelta("1ms"),
        lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"),
    ]
    for spell in spellings:
        folder = write(
            tmp_path, tables | {"orders": tables["orders"].assign(placed=spell(tables["orders"]["placed"]))}
        )
        graph = read_database(folder, labels=given.assign(time=spell(pd.to_datetime(given["time"]))), **ASKED)
        assert (graph.fingerprint(), answers(graph)) == (expected.fingerprint(), answers(expected))


def changed(row, **cells):
    given = labels()
    given.loc[row, list(cells)] = list(cells.values())
    return given


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (changed(10, time="2024-05-01"), "row 10.*'b' conflicts with the label 'a' on row 0.*'c0'"),
        (changed(3, time=None), "row 3.*Give every row the time"),
        (changed(3, id=None), "row 3.*an id is needed"),
        (labels(("01/05/2024", "01/06/2024")), "time=date-dmy"),
        (changed(3, time="2024-05-01T10:00Z"), "row 3.*has a time zone"),
        (labels().assign(id=range(20)), "'0' is no id of 'customers'"),
        (labels(("2023-05-01",)), "before it exists.*known from 2024"),
        (labels().rename(columns={"id": "who"}), "needs the ids of 'customers'"),
        (labels().rename(columns={"time": "when"}), "--time-column labels=when"),
        (labels().assign(label=None), "no label to train on"),
        (None, "There are no labels"),
    ],
)
def test_bad_labels_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        load(shop(), labels=given, **ASKED)


@pytest.mark.parametrize(
    ("given", "message", "known"),
    [
        (changed(3, id="nobody"), "Dropped 1 of 20 rows.*'nobody'", 19),
        (changed(3, time="2023-01-01"), "1 of 20 rows.*before it exists", 19),
        (
            changed(3, time="2024-08-20"),
            "1 label.* past the end of the data: to 2024-09-17.*--at 2024-09-01",
            20,
        ),
    ],
)
def test_a_few_doubtful_labels_get_a_warning(given, message, known):
    with pytest.warns(ReadingWarning, match=message):
        assert read_database(shop(), schema=SCHEMA, labels=given, **ASKED).known.sum() == known


def test_rows_without_a_time_and_dates_that_foretell():
    tables = shop()
    tables["orders"]["delivered"] = tables["orders"]["placed"] + pd.Timedelta("3D")
    tables["orders"].loc[7, "placed"] = None
    loaded = load(tables, **CHURN)
    assert loaded.graph.timeline.database.tables["orders"].known_at(END.to_datetime64()).sum() == 299
    assert says(loaded.reading.warnings, "1 of 300 rows of 'orders' have no 'placed'")
    assert says(loaded.reading.warnings, "orders.delivered", "left out")


def test_a_table_that_joins_rows_with_times_is_not_known_before_them():
    days = pd.date_range("2024-01-01", periods=12, freq="7D")
    tables = {
        "members": pd.DataFrame({"id": [1, 2]}),
        "lessons": pd.DataFrame({"id": range(12), "date": days}),
        "attendance": pd.DataFrame({"member_id": [1] * 12 + [2] * 6, "lesson_id": [*range(12), *range(6)]}),
    }
    loaded = load(tables, schema=None, label_kind="members", forecast="count(attendance)", horizon="14d")
    times = loaded.graph.timeline.database.tables["attendance"].time
    assert sorted(times) == sorted([*days, *days[:6]])
    assert answers(loaded.graph)["2", days[3]] == 2 and answers(loaded.graph)["2", days[5]] == 0
    assert says(loaded.reading.warnings, "'attendance'", "to have happened")


def test_lines_take_their_orders_time_though_returns_refer_to_them():
    tables = shop()
    tables["lines"].insert(0, "line_id", range(600))
    tables["returns"] = pd.DataFrame({"line_id": [5, 9], "date": END})
    schema = SCHEMA | {"lines": SCHEMA["lines"] | {"key": "line_id"}}
    loaded = load(tables, schema=schema, label_kind="products", forecast="sum(lines.quantity)", horizon="28d")
    database = loaded.graph.timeline.database
    lines = database.tables["lines"]
    assert (lines.time == database.tables["orders"].time[lines.links["order_id"].rows]).all()
    assert not loaded.reading.warnings


def test_a_row_with_two_links_to_events_waits_for_both():
    tables = shop() | {"merges": pd.DataFrame({"a": [0, 1], "b": [1, 0]})}
    schema = SCHEMA | {"merges": {"key": None, "time": None, "links": {"a": "orders", "b": "orders"}}}
    assert (load(tables, schema=schema, **CHURN).graph.timeline.database.tables["merges"].time == END).all()


@pytest.mark.parametrize(
    ("name", "filled", "flags", "is_read"),
    [
        ("cancelled_at", 30, {}, False),
        ("gone", 10, {}, False),
        ("due", 10, {}, True),
        ("check_in", 30, {}, True),
        ("gone", 10, {"column_types": "customers.gone=date"}, True),
    ],
)
def test_a_date_that_was_written_afterwards_is_left_out(name, filled, flags, is_read):
    tables = shop()
    tables["customers"][name] = (tables["customers"]["joined"] + pd.Timedelta("90D")).head(filled)
    loaded = load(tables, **CHURN, **flags)
    assert (name in loaded.graph.timeline.nodes.columns) == is_read
    assert says(loaded.reading.warnings, f"customers.{name} is later", "Unless" if is_read else "left out")


def test_a_link_to_the_last_of_a_nodes_own_events_is_not_followed():
    tables = shop()
    last = tables["orders"].sort_values("placed").groupby("customer_id")["order_id"].last()
    tables["customers"]["last_order"] = tables["customers"]["customer_id"].map(last)
    schema = SCHEMA | {"customers": SCHEMA["customers"] | {"links": {"last_order": "orders"}}}
    loaded = load(tables, schema=schema, **CHURN)
    timeline = loaded.graph.timeline
    assert not timeline.nodes.links and list(timeline.nodes.columns) == ["plan"]
    assert "customer_id" in timeline.database.tables["orders"].links
    assert says(loaded.reading.warnings, "customers.last_order", "not followed")


@pytest.mark.parametrize("name", ["ts", "order_ts", "placed"])
def test_a_time_in_milliseconds_is_inferred_as_a_date_would_be(name):
    tables = shop()
    expected = answers(load(tables, **CHURN).graph)
    orders = tables["orders"]
    orders[name] = orders.pop("placed").astype("datetime64[ms]").astype("int64")
    orders["received"] = np.arange(300) * 10**7
    assert answers(load(tables, schema=None, **CHURN).graph) == expected


def test_the_labels_ids_may_be_named_after_their_table():
    tables = shop()
    tables["customers"] = tables["customers"].rename(columns={"customer_id": "id"})
    given = labels().set_axis(["customer_id", "date", "churned"], axis=1)
    assert load(tables, schema=None, labels=given, **ASKED).graph.known.sum() == 20


def test_an_impossible_date_gets_only_a_cure_that_a_time_can_take():
    tables = shop()
    tables["orders"]["placed"] = ["2024-02-30", *tables["orders"]["placed"].astype(str)[1:]]
    with pytest.raises(InputError, match=r"'2024-02-30' is not a date .* Correct or blank it\.$"):
        load(tables, **CHURN)
