"""With times, the workers' features are those of one process, bit for bit."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest

from pyro_gsnn.__main__ import main
from pyro_gsnn.cluster.database import opening
from pyro_gsnn.cluster.database.load import load_on_cluster
from pyro_gsnn.cluster.database.sorting import SourceRows, partitions_of
from pyro_gsnn.core.options.database import DatabaseOptions
from pyro_gsnn.data.database.load import load_database
from pyro_gsnn.data.database.opening import in_order
from pyro_gsnn.data.database.schema import TableSchema
from pyro_gsnn.errors import InputError
from pyro_gsnn.features.history import History
from pyro_gsnn.features.history.aggregate import aggregate
from pyro_gsnn.features.history.candidates import TimeScale, candidates
from pyro_gsnn.features.history.labels import EarlierLabels
from pyro_gsnn.features.history.paths import paths_from
from pyro_gsnn.features.history.values import values_of
from tests.cluster.shop import SCHEMA, START, tables, write_shop
from tests.cluster.tables import write_parts

SIMPLE = ("customers", "regions", "orders")


@pytest.fixture(autouse=True)
def few_held(monkeypatch):
    monkeypatch.setattr(opening, "MOST_HELD", 100)


def options(**others):
    usual = {"database": "shop", "label_kind": "customers", "forecast": "count(orders)", "horizon": "28d"}
    return DatabaseOptions(**usual | others)


def simple():
    return {name: frame for name, frame in tables().items() if name in SIMPLE}


def assert_read_alike(found, alone):
    assert found.reading.facts.pop()[0] == "On the workers"
    assert sorted(found.reading.lines()) == sorted(alone.reading.lines())
    assert found.graph.encoding == alone.graph.encoding
    np.testing.assert_array_equal(found.graph.ids, alone.graph.ids)
    np.testing.assert_array_equal(found.graph.labels, alone.graph.labels)


def assert_same_features(found, alone):
    """Candidates along one path of each shape, whether or not a plan would keep them. Returns those."""
    timelines = [EarlierLabels.of(each, []).added_to(each.timeline, []) for each in (found, alone)]
    database, examples, until = timelines[1].database, timelines[1].examples, np.datetime64("2024-06-01")
    values = {name: values_of(table, until) for name, table in database.tables.items()}
    for name, table in timelines[0].database.tables.items():
        assert values_of(table, until) == values[name]
        assert table.known_at(until).sum() == database.tables[name].known_at(until).sum()
    shapes = {
        (tuple(step.way for step in path.steps), path.end): path
        for path in paths_from(database, examples.kind)
    }
    scale = TimeScale.of(database, examples.time, examples.horizon)
    specs = [
        spec for path in shapes.values() for _, spec in candidates(database, path, values[path.end], scale)
    ][::5]
    on_cluster, expected = (dict(aggregate(timeline, specs)) for timeline in timelines)
    assert np.isfinite([*expected.values()]).mean() > 0.5
    np.testing.assert_array_equal([on_cluster[at] for at in expected], [*expected.values()])
    return specs


def test_both_executors_give_the_same_examples_and_features(workers, monkeypatch):
    monkeypatch.setattr("pyro_gsnn.features.history.values._ROWS_READ", 70)
    write_shop(tables())
    asked = options(forecast="mean(lines.count)", active="gifts=60d")
    found, alone = load_on_cluster(asked, None, workers, 3), load_database(asked)
    assert found.reading.facts[-1][1].endswith("orders in 3 partition(s), returns in 1 partition(s)")
    assert sum("name no row" in text or "have no 'placed'" in text for text in found.reading.warnings) == 3
    assert_read_alike(found, alone)
    specs = assert_same_features(found.graph, alone.graph)
    assert {len(spec.path.lookups) for spec in specs} == {0, 1, 2, 4}
    assert {spec.value.reading for spec in specs if spec.value} >= {"category", "word", "id", "missing"}


def test_edges_with_times_give_the_same_examples_and_features(workers):
    """The customers have a table, and the channels, which only the edges name, have none."""
    frames = tables()
    orders = frames["orders"].drop(columns="order").replace({"customer": {"gone": "NULL"}})
    orders.loc[[301, 302], "channel"] = "rare", "NULL"  # where no sample sees them
    write_shop(
        {
            "customers": frames["customers"],
            "orders": orders.assign(placed=orders.placed.dt.strftime("%d/%m/%Y")),
        }
    )
    files = {"nodes": "customer=shop/customers.parquet", "edges": "customer:channel=shop/orders"}
    asked = DatabaseOptions(**files, time_column=("placed",), forecast="sum(orders.total)", horizon="28d")
    found, alone = load_on_cluster(asked, None, workers, 2), load_database(asked)
    assert "rare" in found.graph.timeline.database.tables["channel"].ids
    assert_read_alike(found, alone)
    assert_same_features(found.graph, alone.graph)
    later = load_on_cluster(DatabaseOptions(**files), alone.graph.encoding, workers, 3)
    np.testing.assert_array_equal(later.graph.labels, alone.graph.labels)


def assert_stored_alike(found, alone):
    """Every row of the workers' tables, in the order of one process."""
    assert_read_alike(found, alone)
    for name, stored in found.graph.timeline.database.remote.sorted.items():
        expected, rows = alone.graph.timeline.database.tables[name], np.arange(stored.stored.size)
        table = stored.stored.take(rows, None, with_ids=True)
        np.testing.assert_array_equal(table.ids, expected.ids)
        for link, each in expected.links.items():
            np.testing.assert_array_equal(stored.stored.parent_rows(link, rows), each.rows)
        for column, values in expected.columns.items():
            assert table.columns[column].dropna().to_dict() == values.dropna().to_dict()


def test_a_partition_of_edges_is_typed_as_its_whole_table_is(workers):
    """Only late versions are no numbers, a shop is called NA, and a date beside the time is text."""
    frames, shops = simple(), ["s", "NA", *(f"s{at}" for at in range(298))]
    orders = frames["orders"][["customer", "placed"]].dropna().sort_values("placed", ignore_index=True)
    frames["orders"] = orders.assign(
        shop=np.resize(shops[:5], len(orders)),
        version=np.where(orders.index == 503, "beta", np.resize(["1.1", "1.10"], len(orders))),
        asked=(orders.placed - pd.Timedelta(days=2)).dt.strftime("%d/%m/%Y"),
    )
    write_shop(frames)
    write_parts(pd.DataFrame({"id": shops}), "shops")
    asked = DatabaseOptions(
        nodes=["customer=shop/customers.parquet", "shop=shops"],
        edges="customer:shop=shop/orders",
        time_column=("placed",),
        column_types=("version=category",),
        forecast="count(orders)",
        horizon="28d",
    )
    assert_stored_alike(load_on_cluster(asked, None, workers, 3), load_database(asked))


@pytest.mark.parametrize(
    "key",
    [
        lambda at: f"{at:08X}-0000-0000-0000-00000000000A" if at % 300 else f"guest {at}",
        lambda at: np.uint64(at + 2**63 * (at == 9)),
    ],
    ids=["a few are no UUIDs", "one needs 64 bits"],
)
def test_keys_are_read_alike_in_every_partition(workers, key):
    frames = simple() | {"returns": tables()["returns"]}
    frames["returns"].loc[0, "order"] = 300
    for name in ("orders", "returns"):
        frames[name]["order"] = [key(at) for at in frames[name].order.tolist()]
    write_shop(frames)
    assert_stored_alike(load_on_cluster(options(), None, workers, 3), load_database(options()))


def test_string_views_are_read(workers):
    pytest.importorskip("pyarrow", minversion="21", reason="an older pyarrow may not write them to Parquet")
    write_shop(simple())
    for path in Path("shop/orders").glob("*.parquet"):
        rows = parquet.read_table(path).replace_schema_metadata()
        parquet.write_table(rows.set_column(3, "channel", rows["channel"].cast(pa.string_view())), path)
    assert_stored_alike(load_on_cluster(options(), None, workers, 2), load_database(options()))


def test_a_model_with_times_lifts_the_refusals_of_a_graph_without(address, in_turn):
    write_shop(
        {"customers": tables()["customers"], "orders": tables()["orders"][["customer", "channel", "placed"]]}
    )
    files = "--nodes customer=shop/customers.parquet --edges customer:channel=shop/orders"
    question = "--time-column placed --forecast count(orders) --horizon 28d"
    assert main(f"fit {files} {question} --members linear --epochs 2 --no-tracking".split()) == 0
    assert main(f"predict {files} --model out/model --decimal . --dry-run --scheduler {address}".split()) == 0


def test_later_rows_change_no_plan_and_no_feature(workers):
    def planned(frames, count):
        write_shop(frames)
        graph = load_on_cluster(options(at="2024-05-01"), None, workers, count).graph
        history = History.fit(graph)
        return history.specs, graph.labels, history.added_to(graph).features

    frames = simple()
    orders = frames["orders"]
    later = orders.placed > "2024-05-01"
    scrambled = orders[later].assign(total=1e9, channel="post", customer=orders.customer[0])
    first, second = (
        planned(frames, 2),
        planned(frames | {"orders": pd.concat([scrambled[::2], orders[~later]])}, 3),
    )
    assert first[0] == second[0] and len(first[0]) > 20
    np.testing.assert_array_equal(first[1], second[1])
    np.testing.assert_array_equal(first[2], second[2])


def test_a_fit_and_a_prediction_write_what_one_process_does(address, in_turn, capsys):
    frames = simple()
    write_shop(frames, SCHEMA | {"orders": {"key": "order", "links": {"customer": "customers"}}})
    labels = pd.DataFrame({"id": frames["customers"].customer.repeat(5), "label": np.arange(200) % 7 < 3})
    labels.assign(time=[START + pd.Timedelta(days=days) for days in range(60, 200, 28)] * 40).to_csv(
        "l.csv", index=False
    )
    fit = "fit --database shop --label-kind customers --labels l.csv --horizon 28d --time-column placed"
    fit += " --members linear --epochs 3 --no-tracking"
    assert main(f"{fit} --out alone".split()) == 0
    assert main(f"{fit} --scheduler {address}".split()) == 0
    assert "orders in 2 partition(s)" in capsys.readouterr().out
    for name in ("predictions.csv", "model/weights.safetensors"):
        assert Path("out", name).read_bytes() == Path("alone", name).read_bytes()
    assert main(f"predict --model alone/model --database shop --scheduler {address}".split()) == 0
    later, fitted = (pd.read_csv(f"{folder}/predictions.csv") for folder in ("predicted", "out"))
    np.testing.assert_allclose(later.confidence, fitted.confidence[fitted.given_label.isna()], atol=1e-5)


def test_partitions_are_ranges_of_the_order_of_one_process(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "a": pd.array(rng.choice(["x", "é", "B", None], 500), "string"),
            "b": pd.array(rng.choice([2**60, 2**60 + 1, -1, None], 500), "Int64"),
            "c": rng.choice([0.5, 2.0, np.nan, *range(9)], 500),
        }
    )
    frame = in_order(frame, TableSchema())
    bounds = SourceRows.plan("t", frame[::3], TableSchema(), None, 12, tmp_path).bounds
    owners = partitions_of(frame, bounds)
    assert (np.diff(owners) >= 0).all() and len(set(owners)) == 12
    assert not np.diff(owners)[frame.duplicated()[1:]].any()


def test_a_schema_that_is_left_open_is_suggested(workers):
    write_shop(simple(), SCHEMA | {"orders": {}})
    with pytest.raises(InputError, match=r"can't infer keys.* sample of 'orders'") as refusal:
        load_on_cluster(options(), None, workers, 2)
    assert json.loads(str(refusal.value).splitlines()[-1])["orders"] == SCHEMA["orders"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("repeat", "orders.order is the key, but '.*' is in several rows"),
        ("last order", "can't serve the link customers.age: it leads from the table to label"),
        ("soon", "'orders', one of its rows, column 'placed': 'soon' is not a time"),
        ("2024-02-31", "'orders', one of its rows, column 'placed': '2024-02-31'"),
        ("no times", "can't serve --database without times"),
    ],
)
def test_refusals(workers, change, message):
    frames, schema, asked = simple(), SCHEMA, options()
    if change == "repeat":  # where no sample sees it
        frames["orders"].loc[599, "order"] = frames["orders"].order[1]
    elif change == "last order":
        schema = SCHEMA | {"customers": SCHEMA["customers"] | {"links": {"age": "orders"}}}
    elif change == "no times":
        asked = options(forecast=None, horizon=None)
    else:  # the sample has the first, and a worker finds the second
        frames["orders"]["placed"] = frames["orders"].placed.dt.strftime("%Y-%m-%d")
        frames["orders"].loc[451, "placed"] = change
    write_shop(frames, schema)
    with pytest.raises(InputError, match=message):
        load_on_cluster(asked, None, workers, 2)
