"""Serving with times: an answer is that of ``predict`` on the tables with the request's rows."""

import json

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import InputError, NewRowPredictor, make_model
from pyro_gsnn.__main__ import main
from pyro_gsnn.serving.rows import RowReader
from pyro_gsnn.tracking.store import import_mlflow
from tests.data.database.timed_shop import CHURN, SCHEMA, read, shop, write
from tests.results import predictions
from tests.stores import new_store, query

CUT, AT = pd.Timestamp("2024-07-01"), "2024-08-20"
WHOLE = shop(customers=40, orders=400)
ORDER = {"order_id": 900, "customer_id": "c1", "placed": "2024-07-02", "amount": 5.5, "channel": "web"}


def parted():
    """The shop before the cut without its last customer, and all the other rows."""
    orders = WHOLE["orders"]
    is_late = (orders.placed > CUT) | (orders.customer_id == "c39")
    new = {"orders": is_late, "lines": WHOLE["lines"].order_id.isin(orders.order_id[is_late])}
    new["customers"] = WHOLE["customers"].customer_id == "c39"
    old = {name: frame[~new[name]] if name in new else frame for name, frame in WHOLE.items()}
    return old, {name: WHOLE[name][rows] for name, rows in new.items()}


def as_json(frames):
    return {
        name: json.loads(rows.to_json(orient="records", date_format="iso")) for name, rows in frames.items()
    }


def fitted(graph):
    return make_model(epochs=3, samples=4, members=("linear",)).fit(graph)


@pytest.fixture(scope="module")
def predictor():
    graph = read(parted()[0], schema=SCHEMA, **CHURN)
    return NewRowPredictor(fitted(graph), graph)


def test_the_logged_model_agrees_with_the_predict_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", new_store(tmp_path))
    old, new = parted()
    write(tmp_path / "shop", old)
    question = ["--forecast", CHURN["forecast"], "--label-kind", "customers", "--horizon", "28d"]
    assert main(["fit", "--database", "shop", *question, "--epochs", "3", "--folds", "0"]) == 0
    write(tmp_path / "shop", WHOLE)
    monkeypatch.chdir("shop")  # The folder alone knows the source, from anywhere.
    assert main(["predict", "../out", "--at", AT, "--out", "../later"]) == 0
    expected = [row for row in predictions("../later") if row["time"] == AT]

    (run,) = query(tmp_path, "select run_uuid from runs")[0]
    model = import_mlflow().pyfunc.load_model(f"runs:/{run}/model")
    answer = model.predict({"rows": as_json(new), "at": AT})
    assert list(answer.node) == [row["node"] for row in expected] and "c39" in set(answer.node)
    assert list(answer.p_yes) == pytest.approx([float(row["p_yes"]) for row in expected], abs=1e-5)
    assert list(answer["rank"]) == [int(row["rank"]) for row in expected]
    assert len(model.predict(model.input_example)) == 1
    assert len(model.predict({"database": str(tmp_path / "shop")})) > 40
    for request in (
        {"database": str(tmp_path / "shop")},
        {"rows": {"orders": "orders.csv"}},
        {"nodes": "x.csv"},
    ):
        with pytest.raises(InputError):
            model.unwrap_python_model().answer(request)


def test_rows_count_from_their_time_and_leave_no_trace(predictor):
    def chance(**request):
        return predictor.predict(["c1", {"customer_id": "c2"}, "c1"], **request).p_yes[2]

    before = chance(at="2024-07-05")
    assert chance(rows={"orders": [ORDER]}, at="2024-07-05") != before
    assert chance(rows={"orders": [ORDER | {"placed": "2024-07-06"}]}, at="2024-07-05") == before
    spelt = ORDER | {"order_id": "900", "placed": 1719878400, "amount": "5,5", "channel": "WEB", "more": {}}
    assert chance(rows={"orders": [spelt]}) == chance(rows={"orders": pd.DataFrame([ORDER])}, at="2024-07-02")


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"rows": [ORDER]}, r"rows\[0\] is under no table's name.*'orders'"),
        ({"rows": {"order": [ORDER]}}, "of no table that the model reads"),
        ({"rows": {"orders": [{"order_id": 900}]}}, "lacks 'placed', .*as null where unknown"),
        ({"rows": {"orders": [ORDER | {"placed": None}]}}, "has no time in 'placed'"),
        ({"rows": {"orders": [ORDER | {"placed": "soon"}]}}, r"rows\['orders'\]\[0\].*is not a time"),
        ({"rows": {"orders": [ORDER | {"amount": "a lot"}]}}, r"rows\['orders'\]\[0\].*Give a number"),
        ({"rows": {"orders": [ORDER | {"amount": [1]}]}}, "Give one value"),
        ({"rows": {"orders": [ORDER | {"customer_id": "c99"}]}}, "'c99', which is no row of 'customers'"),
        ({"rows": {"orders": [ORDER, ORDER]}}, r"\[1\] has the key '900'"),
        ({"nodes": ["c99"]}, "has no row 'c99'"),
        ({"at": "01/02/2024"}, "could be two"),
    ],
)
def test_a_bad_request_gets_its_cause_and_cure(predictor, request_, message):
    with pytest.raises(InputError, match=message):
        predictor.predict(**request_)


def test_a_new_node_of_an_edge_table_is_known_from_its_first_edge():
    edges = WHOLE["lines"].merge(WHOLE["orders"])[["customer_id", "product_id", "placed", "amount"]]
    is_new = (edges.placed > CUT) | (edges.customer_id == "c39")
    question = {"time_column": "placed", "forecast": "sum(edges.amount)", "horizon": "28d"}
    graph = read(edges={"customer:product": edges[~is_new]}, **question)
    model = fitted(graph)
    whole = read(edges={"customer:product": edges}, encoding=model.encoding_)
    answer = NewRowPredictor(model, graph).predict(rows=as_json({"edges": edges[is_new]})["edges"])
    assert list(answer.node) == list(whole.timeline.node_ids[~whole.known]) and len(answer) == 40
    assert answer.value.to_numpy() == pytest.approx(model.predict(whole)[~whole.known], rel=1e-4)


def test_a_row_that_is_judged_once_is_answered_at_its_own_time():
    def labelled(tables):
        orders = tables["orders"]
        label = np.where(orders.amount > 40, "big", "small")
        return tables | {"orders": orders.assign(size=np.where(orders.placed <= CUT, label, None))}

    old, new = parted()
    graph = read(labelled(old), schema=SCHEMA, label_kind="orders", label_column="size", horizon="7d")
    model = fitted(graph)
    answer = NewRowPredictor(model, graph).predict(rows=as_json(new | {"orders": labelled(new)["orders"]}))
    whole = read(labelled(WHOLE), encoding=model.encoding_)
    rows = pd.Index(whole.ids).get_indexer(answer.node + " @ " + answer.time)
    assert list(answer.node) == list(new["orders"].order_id.astype(str)) and rows.min() >= 0
    assert answer.p_big.to_numpy() == pytest.approx(model.predict_proba(whole)[rows, 0], abs=1e-5)


def test_the_fits_order_of_day_and_month_holds_for_later_rows():
    tables = parted()[0]
    tables["orders"] = tables["orders"].assign(placed=tables["orders"].placed.dt.strftime("%d/%m/%Y"))
    graph = read(tables, schema=SCHEMA, **CHURN)
    reader = RowReader(graph.timeline.snapshot.frames, graph.encoding)
    frames, _ = reader.added({"orders": [ORDER | {"placed": "02/07/2024"}, ORDER | {"order_id": 901}]})
    assert frames["orders"].placed.tail(2).tolist() == [pd.Timestamp("2024-07-02")] * 2
    later = read(tables | {"orders": tables["orders"].assign(placed="02/07/2024")}, encoding=graph.encoding)
    assert later.timeline.database.latest == np.datetime64("2024-07-02")
