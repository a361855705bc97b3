"""The columns of edges, from any reader to the features that a model gets."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import from_networkx

from pyro_gsnn import GSNN, as_graph, explain, load_model, make_model, read_npz, read_tables, write_npz
from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.tables import load_tables
from pyro_gsnn.errors import FitWarning, ReadingWarning
from pyro_gsnn.features.edge_columns import EdgeColumnFeatures
from pyro_gsnn.graph import Split

pytestmark = pytest.mark.filterwarnings("ignore:.*knows no kinds")
NODES, ROWS = 200, 1600
rng = np.random.default_rng(1000)
BIG = np.arange(NODES) % 2
PEOPLE = pd.DataFrame({"id": range(NODES), "age": rng.normal(size=NODES), "label": BIG})
_buyer = np.arange(ROWS) % NODES
ORDERS = pd.DataFrame(
    {
        "customer": _buyer,
        "product": np.where(np.arange(ROWS) % 9 == 0, None, rng.choice(list("abcdefgh"), ROWS)),
        "amount": np.where(np.arange(ROWS) % 7 == 0, np.nan, rng.lognormal(3 + BIG[_buyer], 0.5)),
        "channel": rng.choice(["web", "shop", "phone"], ROWS),
    }
)
HALF = Split(np.arange(NODES // 2))


def shop(orders=ORDERS, people=PEOPLE, encoding=None, **options):
    tables = TableOptions(
        nodes={"customer": people}, edges={("customer", "orders", "product"): orders}, **options
    )
    return load_tables(tables, encoding)


def columns_of(graph):
    events = graph.relations[0].events
    return [block.name for block in events.blocks] if events else []


def unscaled(graph, kind=0, fitted=None):
    features = fitted or EdgeColumnFeatures.fit(graph)
    made = features.added_to(graph).kinds[kind]
    block, own = made.blocks[-1], [each for each in features.aggregates if each.kind == made.name]
    values = made.features[:, block.start :].astype(float)
    return pd.DataFrame(
        {e.name: np.sinh(values[:, at] * e.scale + e.centre) * e.knee for at, e in enumerate(own)}, made.ids
    )


@pytest.mark.parametrize(("kind", "end"), [(0, "customer"), (1, "product")])
def test_aggregates_are_those_of_pandas(kind, end):
    orders = ORDERS[:-50]
    ours = unscaled(shop(orders).graph, kind)
    groups = orders.assign(web=orders["channel"] == "web").groupby(end)
    theirs = {
        "number of orders": groups.size(),
        "mean amount of orders": groups["amount"].mean(),
        "total amount of orders": groups["amount"].mean() * groups.size(),
        "share of orders with channel = web": groups["web"].mean(),
    }
    for name, expected in theirs.items():
        np.testing.assert_allclose(ours[name][expected.index.astype(str)], expected, rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module")
def fitted():
    graph = shop(people=PEOPLE.drop(columns="age")).graph.replace(split=HALF)
    return GSNN(epochs=10, samples=2).fit(graph), graph


def test_a_label_that_only_an_edge_column_shows_is_learnt_saved_and_named(fitted, tmp_path):
    model, graph = fitted
    assert (model.predict(graph).astype(int) == BIG)[NODES // 2 :].mean() > 0.9
    model.save(tmp_path / "model")
    write_npz(graph, tmp_path / "graph.npz")
    again = load_model(tmp_path / "model").predict_proba(read_npz(tmp_path / "graph.npz"))
    np.testing.assert_allclose(again, model.predict_proba(graph), atol=1e-5)
    assert "amount of orders" in explain(model, graph, ["151"])[0].reasons[0].name


def test_a_graph_without_features_keeps_its_structural_ones(fitted):
    model, graph = fitted
    added = model.with_features(model.with_edge_columns(graph))
    assert [block.kind for block in added.blocks] == ["structure", "edges"]
    np.testing.assert_array_equal(
        added.features[:, : added.blocks[0].stop], model.with_features(graph).features
    )


def test_a_baseline_reads_them_too():
    graph = shop().graph.replace(split=HALF)
    predicted = make_model("mlp", epochs=60).fit(graph).predict(graph)
    assert (predicted.astype(int) == BIG)[NODES // 2 :].mean() > 0.85


def test_later_edges_are_read_and_scaled_as_the_fits(fitted):
    model, graph = fitted
    features, people = EdgeColumnFeatures.fit(graph), PEOPLE[["id"]]
    dearer = ORDERS.assign(amount=ORDERS["amount"].where(ORDERS["customer"] != 150, 90.0))
    later = shop(dearer[::-1], people, model.encoding_).graph
    before, after = unscaled(graph, 0, features), unscaled(later, 0, features)
    np.testing.assert_allclose(after.drop(index="150"), before.drop(index="150"), rtol=1e-4, atol=1e-5)
    assert (model.predict(graph)[150], model.predict(later)[150]) == ("0", "1")

    lacking = shop(ORDERS.drop(columns="amount"), people, model.encoding_)
    assert "lacks the column(s) 'amount'" in lacking.reader_warnings[0]
    np.testing.assert_allclose(
        unscaled(lacking.graph, 0, features)["mean amount of orders"], ORDERS["amount"].mean(), rtol=1e-4
    )
    with pytest.warns(FitWarning, match="columns of the edges 'orders'"):
        features.added_to(shop(ORDERS[["customer", "product"]]).graph)


def test_without_edge_columns_a_model_gets_the_graph_as_it_is():
    for loaded in (shop(ORDERS[["customer", "product"]]), shop(ignore_columns=["amount", "channel"])):
        assert loaded.graph.relations[0].events is None
        assert EdgeColumnFeatures.fit(loaded.graph).added_to(loaded.graph) is loaded.graph


def test_a_released_encoding_reads_no_edge_column():
    encoding = shop().graph.encoding
    edges = [{key: value for key, value in encoding["edges"][0].items() if key != "blocks"}]
    loaded = shop(encoding=encoding | {"version": 2, "edges": edges})
    assert not columns_of(loaded.graph) and "not used: 'amount', 'channel'" in " ".join(loaded.reading.notes)


DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROWS) % 300, "D")
SECONDS = (DAYS - pd.Timestamp(0)) // pd.Timedelta("1s")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("placed", DAYS),
        ("placed", DAYS.strftime("%d/%m/%Y")),
        ("placed", SECONDS),
        ("placed", SECONDS * 1000),
        ("placed", DAYS.strftime("%Y%m%d").astype(int)),
        ("placed", DAYS.dayofyear + 45_000),
        ("OrderDate", DAYS.dayofyear),
        ("year", 2000 + DAYS.month),
    ],
)
def test_a_date_is_never_a_number(name, cells):
    loaded = shop(ORDERS.assign(**{name: cells}))
    assert columns_of(loaded.graph) == ["amount", "channel"]
    assert f"--time-column {name} and --horizon (see docs/time.md)" in " ".join(loaded.reading.notes)


def test_repeats_and_dates_of_nodes_get_a_note():
    notes = shop(people=PEOPLE.assign(joined=DAYS[:NODES])).reading.notes
    timed = " ".join(note for note in notes if "--horizon" in note)
    assert "repeat a pair of nodes" in timed and "'joined'" in timed
    assert "--horizon" not in " ".join(shop(ORDERS[:NODES]).reading.notes)


def test_ids_labels_and_faulty_columns_are_left_out():
    more = {"order_id": np.arange(ROWS) + 7, "customer_label": BIG[_buyer], "fee": ["x", *range(ROWS - 1)]}
    loaded = shop(ORDERS.assign(**more))
    assert columns_of(loaded.graph) == ["amount", "channel"] and "'fee'" in loaded.reader_warnings[0]
    stated = shop(ORDERS.assign(**more), column_types={"customer_label": "category"})
    assert "customer_label" in columns_of(stated.graph)


def test_a_column_that_gives_the_label_away_gets_a_warning():
    assert "gives the label away" not in " ".join(shop(ORDERS.drop(columns="amount")).reading.warnings)
    leaking = shop(ORDERS.assign(state=np.where(BIG[_buyer], "closed", "open")))
    assert "Column 'state' gives the label away" in " ".join(leaking.reading.warnings)


@pytest.mark.parametrize("flags", [{"ignore_columns": "weight"}, {"column_types": "weight=number"}])
def test_a_flag_for_the_nodes_weight_leaves_that_of_the_edges(flags):
    graph = shop(ORDERS.assign(weight=2), PEOPLE.assign(weight=PEOPLE["age"] + 70), **flags).graph
    assert graph.relations[0].edges.sum() == 2 * ORDERS["product"].count()


def test_signed_ratings_count_by_direction():
    ratings = pd.DataFrame({"source": list("aabc"), "target": list("bcaa"), "score": [5, -3, -1, 2]})
    ours = unscaled(read_tables(ratings, labels={"a": "p", "b": "q"}))
    np.testing.assert_allclose(ours["mean score of outgoing edges"], [1, -1, 2], atol=1e-5)
    np.testing.assert_allclose(ours["mean score of incoming edges"], [0.5, 5, -3], atol=1e-5)


def ring():
    network = nx.cycle_graph(12)
    nx.set_edge_attributes(
        network, {edge: float(at % 5 - 2) for at, edge in enumerate(network.edges)}, "mood"
    )
    return network


def test_networkx_and_pyg_give_the_same_undirected_aggregates():
    network = ring()
    expected = [np.mean([each["mood"] for each in network[node].values()]) for node in network]
    for graph in (as_graph(network), as_graph(from_networkx(network, group_edge_attrs=["mood"]))):
        assert graph.adjacency.sum() == 24
        ours = unscaled(graph)
        assert not any("incoming" in name for name in ours)
        np.testing.assert_allclose(ours.iloc[:, 0], expected, atol=1e-5)


def test_pyg_keeps_weights_and_codes():
    network = nx.cycle_graph(12)
    ends = from_networkx(network).edge_index
    codes = (ends.sum(0) // 2 % 3)[:, None]
    coded = as_graph(Data(edge_index=ends, edge_attr=codes, num_nodes=12))
    assert coded.adjacency.nnz == 24 and coded.relations[0].events.blocks[1].names == ("0", "1", "2")
    with pytest.warns(ReadingWarning, match="Dropped 8 of 24 edges of weight 0"):
        as_graph(Data(edge_index=ends, edge_attr=codes.float(), num_nodes=12))
    with pytest.warns(ReadingWarning, match="Unix times"):
        timed = as_graph(Data(edge_index=ends, edge_attr=torch.cat([codes + 1.7e9, codes], 1), num_nodes=12))
    assert columns_of(timed) == ["edge_attr[1]"]
    nx.set_edge_attributes(network, 3.0, "weight")
    assert as_graph(from_networkx(network)).adjacency.sum() == 72


def test_a_subgraph_has_the_rows_of_its_nodes():
    rows = np.arange(60)[::-1]
    part = unscaled(shop().graph.subgraph(rows), 1)
    whole = unscaled(shop(ORDERS[ORDERS["customer"] < 60]).graph, 1)
    np.testing.assert_allclose(part.loc[whole.index], whole, rtol=1e-4)
