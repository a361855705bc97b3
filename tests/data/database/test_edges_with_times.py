import json

import pandas as pd
import pytest

from pyro_gsnn import InputError
from tests.data.database.timed_shop import END, answers, labels, load, says, shop

SPEND = {"forecast": "sum(orders.amount)", "horizon": "28d"}


@pytest.fixture
def tables():
    tables = shop()
    orders = tables["orders"].drop(columns="order_id").assign(product_id=lambda frame: frame.index % 5)
    return {"customers": tables["customers"], "products": tables["products"], "orders": orders}


@pytest.fixture
def files(tables, tmp_path):
    for name, frame in tables.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    return {
        "nodes": [f"{kind}={tmp_path / kind}.csv" for kind in ("customers", "products")],
        "edges": f"customers:products={tmp_path / 'orders.csv'}",
        "source_column": "customer_id",
        "target_column": "product_id",
    }


def test_files_give_the_database_of_the_same_tables(tables, files):
    schema = {
        "customers": {"key": "customer_id", "time": "joined"},
        "products": {"key": "product_id"},
        "orders": {
            "key": None,
            "time": "placed",
            "links": {"customer_id": "customers", "product_id": "products"},
        },
    }
    expected = load(tables, schema=schema, label_kind="customers", **SPEND).graph
    tables["orders"].iloc[::-1, ::-1].to_csv(files["edges"].partition("=")[2], index=False)
    graph = load(None, **files, time_column=["placed", "customers=joined"], **SPEND).graph
    assert (graph.fingerprint(), answers(graph)) == (expected.fingerprint(), answers(expected))
    events = graph.timeline.database.tables["orders"]
    assert (events.size, list(events.columns)) == (300, ["amount", "channel"])


def test_later_files_need_no_flags_and_may_have_other_names(tables, files, tmp_path):
    fit = load(None, **files, time_column="edges=placed", at="2024-07-01", **SPEND).graph
    encoding = json.loads(json.dumps(fit.encoding))
    tables["orders"].iloc[:, ::-1].to_parquet(tmp_path / "new.parquet")
    later = {"nodes": files["nodes"], "edges": f"customers:products={tmp_path / 'new.parquet'}"}
    expected = load(None, **files, time_column="placed", **SPEND).graph
    graph = load(None, encoding, **later).graph
    assert (graph.fingerprint(), answers(graph)) == (expected.fingerprint(), answers(expected))
    with pytest.raises(InputError, match="fitted on the tables 'customers', 'orders', 'products'"):
        load(None, encoding, **later | {"nodes": files["nodes"][:1]})


def test_a_node_that_only_edges_name_is_known_from_its_first(tmp_path):
    (tmp_path / "ratings.csv").write_text(
        "when,rater,rated,stars\n2024-01-01,a,b,-10\n2024-01-01,a,b,4\n2024-01-08,b,c,2\n2024-01-15,d,b,3\n"
    )
    options = {"edges": tmp_path / "ratings.csv", "time_column": "when", "horizon": "1w"}
    graph = load(None, forecast="sum(ratings.stars via rated)", **options).graph
    assert {(node, time.day): label for (node, time), label in answers(graph).items()} == (
        {("a", 1): 0, ("b", 1): 0, ("a", 8): 0, ("b", 8): 3, ("c", 8): 0}
        | {(node, 15): None for node in "abcd"}
    )
    assert graph.timeline.database.tables["ratings"].columns["stars"].tolist() == [-10, 4, 2, 3]


def test_link_columns_make_one_table_a_database(tables):
    options = {"nodes": {"orders": tables["orders"]}, "link_columns": "customer_id", "time_column": "placed"}
    graph = load(None, **options, id_column="none", label_column="channel", horizon="0").graph
    orders = graph.timeline.nodes
    customers = graph.timeline.database.tables["customer_id"].ids[orders.links["customer_id"].rows]
    assert customers.tolist() == tables["orders"]["customer_id"].tolist()
    assert load(None, graph.encoding, nodes=options["nodes"]).graph.fingerprint() == graph.fingerprint()


def test_labels_with_edges_and_a_warning_of_zones(tables, files, tmp_path):
    zoned = tables["orders"].assign(placed=tables["orders"]["placed"].dt.strftime("%Y-%m-%dT02:00+02:00"))
    zoned.to_csv(tmp_path / "orders.csv", index=False)
    loaded = load(None, **files, time_column=["placed", "joined"], labels=labels(), horizon="28d")
    assert (loaded.graph.known.sum(), pd.Timestamp(loaded.graph.timeline.examples.time.max())) == (20, END)
    assert says(loaded.reading.warnings, "'orders' have a time zone", "'customers' have none")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_column": "day", **SPEND}, "no table has such a column.*'placed'"),
        ({"time_column": "channel", **SPEND}, "orders.csv, line 2, column 'channel'.*is not a time"),
        ({"time_column": "placed"}, "--time-column needs --horizon"),
        (SPEND, "no table has any. Give --time-column"),
        ({"time_column": "joined", **SPEND}, "--time-column orders=COLUMN"),
        ({"schema": None, "features": "x.npy", **SPEND}, "--features can't be used with times"),
    ],
)
def test_bad_flags(files, options, message):
    with pytest.raises(InputError, match=message):
        load(None, **files | options)
