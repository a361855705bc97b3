"""Frames and Parquet keep what their types say."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pyro_gsnn import InputError, as_graph, read_tables
from tests.data.tables.samples import assert_same, dense, edges_by_id, labels_by_id, sets_by_id

IDS = [*"abcdé"]
NUMBERS = np.array([[0.5, -1, 0], [0, 2, 0], [1.5, 0, 4], [-3, 0, 1], [2, 7, -2]])


def nodes_with(**columns):
    return pa.table({"id": IDS, **columns, "label": [*"pqpqp"]})


def spark_vector(row, sparse):
    if not sparse:
        return {"type": 1, "size": None, "indices": None, "values": row.tolist()}
    return {
        "type": 0,
        "size": len(row),
        "indices": row.nonzero()[0].tolist(),
        "values": row[row != 0].tolist(),
    }


@pytest.mark.parametrize("sparse", [[0] * 5, [1] * 5, [0, 1, 1, 0, 1]])
def test_spark_vectors_are_their_numbers(load, sparse):
    nodes = nodes_with(v=list(map(spark_vector, NUMBERS, sparse)))
    graph = load(nodes=nodes).graph
    assert_same(graph, load(nodes=nodes_with(v=NUMBERS.tolist())).graph)
    assert_same(load(graph.encoding, nodes=nodes).graph, graph)
    with pytest.raises(InputError, match=r"row 0.*'v'.*3"):
        load(graph.encoding, nodes=nodes_with(v=list(map(spark_vector, NUMBERS[:, :2], sparse))))


def test_the_fields_of_a_struct_are_columns(load):
    nodes = nodes_with(body=[{"height": a, "inner": {"mass": Decimal(b)}} for a, b, _ in NUMBERS])
    graph = load(nodes=nodes).graph
    flat = nodes_with(**{"body.height": NUMBERS[:, 0], "body.inner.mass": NUMBERS[:, 1]})
    assert_same(graph, load(nodes=flat).graph)
    for later in (nodes, flat):
        loaded = load(graph.encoding, nodes=later)
        assert_same(loaded.graph, graph)
        assert not loaded.reading.notes
    assert load(nodes=nodes, ignore_columns="body").graph.features is None


def test_a_model_that_took_a_struct_for_text_still_does(load):
    cells = [spark_vector(row, False) for row in NUMBERS]
    as_text = load(nodes=nodes_with(v=list(map(str, cells))), column_types="v=text").graph
    assert_same(load(as_text.encoding | {"version": 2}, nodes=nodes_with(v=cells)).graph, as_text)


@pytest.mark.parametrize(
    "cells", [[[{"a": 1}]] * 5, pa.array([[("a", 1)]] * 5, pa.map_(pa.string(), pa.int8()))]
)
def test_other_nested_columns_are_left_out_by_name_and_type(load, cells):
    loaded = load(nodes=nodes_with(extra=cells))
    assert loaded.graph.features is None and "'extra' has the type" in loaded.reading.warnings[0]


def test_a_frame_of_networkx_edges_has_its_weights_in_dicts():
    edges = pd.DataFrame([("a", "b", {"weight": 2.5}), ("b", "c", {"weight": 4.0})])
    assert edges_by_id(as_graph(edges)) == {("a", "b"): 2.5, ("b", "c"): 4}


def decimals(values, scale=10):
    return pa.array([None if each is None else Decimal(each) for each in values], pa.decimal128(38, scale))


def test_decimals_are_numbers_as_ids_labels_and_list_items(load):
    big = 10**20 + 1  # past what a float or an int64 holds
    edges = f"source,target\n0,1\n1,2\n2,{big}\n"
    lists = pa.array([list(map(Decimal, row)) for row in NUMBERS[:4]], pa.list_(pa.decimal128(9, 3)))
    nodes = pa.table({"id": decimals([0, 1, 2, big]), "v": lists, "label": decimals([0, 1, None, 1])})
    graph = load(edges=edges, nodes=nodes).graph
    assert labels_by_id(graph) == {"0": "0", "1": "1", str(big): "1"} and graph.num_edges == 3
    floats = nodes.set_column(1, "v", pa.array(NUMBERS[:4].tolist()))
    np.testing.assert_array_equal(dense(graph), dense(load(edges=edges, nodes=floats).graph))
    sets = pa.array([[Decimal(1), Decimal(2)], [Decimal(2)]], pa.list_(pa.decimal128(9, 2)))
    labelled = load(nodes=None, labels=pa.table({"id": ["a", "b"], "label": sets}), task="multi-label").graph
    assert sets_by_id(labelled) == {"a": {"1", "2"}, "b": {"2"}}


def test_an_older_encoding_keeps_the_zeros_of_decimals(load):
    nodes = pa.table({"id": IDS, "label": decimals([1, 2, 1, 2, 1], scale=2)})
    encoding = load(nodes=nodes).graph.encoding
    assert load(encoding, nodes=nodes).graph.classes == ("1", "2")
    assert load(encoding | {"version": 2}, nodes=nodes).graph.classes == ("1.00", "2.00")


class Stream:
    """A frame that offers nothing but Arrow's stream interface."""

    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize("library", ["any", "reader", "polars", "duckdb"])
def test_any_arrow_stream_is_a_table(library):
    def frame(table):
        if library in ("any", "reader"):
            return Stream(table) if library == "any" else table.to_reader()
        return pytest.importorskip(library).from_arrow(table)

    edges = pa.table({"source": IDS[:4], "target": IDS[1:]})
    city = pa.array([*"xyxyy"]).dictionary_encode()
    nodes = nodes_with(v=NUMBERS.tolist(), city=city, tags=[["x"], ["x", "y"], [], ["y"], ["x"]])
    expected = read_tables(edges, nodes)
    assert_same(read_tables(frame(edges), frame(nodes)), expected)
    assert_same(as_graph(frame(edges), nodes=frame(nodes)), expected)
    assert_same(as_graph({"edges": frame(edges), "nodes": frame(nodes)}), expected)


def test_a_polars_series_is_a_sequence():
    polars = pytest.importorskip("polars")
    graph = as_graph(
        np.eye(3, k=1), labels=polars.Series(["p", None, "q"]), features=polars.DataFrame(NUMBERS[:3])
    )
    assert graph.labels.tolist() == [0, -1, 1] and (dense(graph) == NUMBERS[:3]).all()


def test_a_stream_of_features_beside_an_adjacency_keeps_its_names():
    graph = as_graph(np.eye(3, k=1), features=Stream(pa.table({"age": [3, 1, 2], "mass": [0.5, 7, 1]})))
    assert graph.blocks[0].names == ("age", "mass") and dense(graph)[1].tolist() == [1, 7]


def test_another_librarys_graph_is_refused_with_the_way_in():
    with pytest.raises(InputError, match=r"Graph of igraph.*\.to_networkx\(\)"):
        as_graph(type("Graph", (), {"__module__": "igraph"})())
