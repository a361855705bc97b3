"""Ids, edges, labels and splits, across the tables."""

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import InputError, read_tables
from tests.data.tables.samples import EDGES, NODES, edges_by_id, labels_by_id

CHAIN = "".join(f"{at},{at + 1}\n" for at in range(39))


def numbered(ids):
    return "id,label\n" + "".join(f"{node},{'pq'[at % 2]}\n" for at, node in enumerate(ids))


def test_repeats_directions_loops_and_zeros_have_their_stated_treatment(load):
    loaded = load(edges="a,b,1\na,b,2\nb,a,2.5\nc,c,1\nc,d,0\nb,c,4\n")
    assert edges_by_id(loaded.graph) == {("a", "b"): 3, ("b", "c"): 4}
    notes = " ".join(loaded.reading.notes)
    for counted in ("1 self-loop", "1 edge(s) of weight 0", "1 duplicate", "1 pair(s) linked in both"):
        assert counted in notes
    assert dict(loaded.reading.facts)["Nodes"] == "5 (2 without an edge)"
    assert edges_by_id(load(edges="a,b\na,b\nb,a\n").graph) == {("a", "b"): 1}


def test_edge_columns_go_by_name_or_position(load):
    edges = "amount,payee,payer\n5,a,b\n7,b,c\n"
    graph = load(edges=edges, source_column=-1, target_column="Payee", weight_column="amount").graph
    assert edges_by_id(graph) == {("a", "b"): 5, ("b", "c"): 7}
    assert set(edges_by_id(load(weight_column="none").graph).values()) == {1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"edges": EDGES.replace(",2\n", ",-2\n")},
            "edges.csv, line 3, column 'weight': '-2' is a weight that is negative",
        ),
        ({"edges": EDGES.replace(",2\n", ",inf\n")}, "line 3.*'inf'.*not finite"),
        ({"edges": EDGES.replace(",2\n", ",\n")}, "line 3.*missing"),
        (
            {"nodes": NODES + "b,1,Oslo,bad\n"},
            "nodes.csv, line 7, column 'id': 'b' is a duplicate id.*line 3",
        ),
        (
            {"nodes": None, "labels": "a,p\nb,q\na,p\nb,p\n"},
            "labels.csv, line 4.*'p' conflicts.*'q' on line 2.*'b'",
        ),
        (
            {"labels": "id,label\na,bad\nb,good\n"},
            "nodes.csv, line 2.*'good' conflicts.*'bad' in .*labels.csv",
        ),
        ({"blank_labels": ["good", "bad"]}, "column 'label', has no labels"),
        ({"nodes": None}, "no labels"),
        ({"label_column": "lable"}, "--label-column is 'lable'.*'id', 'income', 'city', 'label'"),
        ({"label_column": 0}, "both the id and the label"),
        ({"nodes": NODES.replace("label", "kind")}, "isn't clear which column.*--label-column"),
        ({"nodes": "id,label\na,1\nb,2\nc,3\nd,4\né,5\n"}, "5 classes for 5 nodes"),
        ({"source_column": 0, "target_column": 0}, "different columns"),
        ({"column_types": "city=colour"}, "COLUMN=TYPE"),
        (
            {"nodes": "id,user,label\n1,a,p\n2,b,q\n3,c,p\n4,d,q\n5,é,p\n"},
            "line 2.*'a' is not an id.*--id-column user",
        ),
        ({"edges": CHAIN, "nodes": numbered(range(1, 41))}, "nodes are numbered from 1"),
        ({"edges": CHAIN, "nodes": numbered(f"{at:03}" for at in range(40))}, "'0' is not '000'"),
        ({"edges": CHAIN, "nodes": None, "labels": numbered("wxyz")}, "4 of 4 labels name an unknown node"),
        ({"edges": pd.DataFrame({"source": [2.0**60], "target": [1]})}, "stored as a float"),
    ],
)
def test_refusals_name_file_line_and_value(load, options, message):
    with pytest.raises(InputError, match=message):
        load(**options)


def test_a_few_unknown_nodes_are_dropped_and_counted_or_added_on_request(load):
    tables = {"edges": CHAIN + "3,x\nx,y\n", "nodes": numbered(range(40))}
    loaded = load(**tables)
    assert loaded.graph.num_edges == 39
    assert "Dropped 2 of 41 edges" in loaded.reading.warnings[0]
    grown = load(**tables, unknown_nodes="add").graph
    assert grown.ids[-2:].tolist() == ["x", "y"] and grown.num_edges == 41
    assert load(edges=CHAIN, nodes=numbered(range(5)), unknown_nodes="drop").graph.num_edges == 4


def test_edges_and_labels_alone_make_a_graph_in_order_of_appearance(load):
    graph = load(edges="c a\nb c\n", nodes=None, labels="a p\nb\nz q\nc q\n").graph
    assert graph.ids.tolist() == ["c", "a", "b", "z"]
    assert labels_by_id(graph) == {"c": "q", "a": "p", "z": "q"}
    assert graph.features is None


def test_the_id_column_is_the_one_that_the_edges_name(load):
    nodes = ",age,person,label\n0,31,d,p\n1,45,c,q\n2,27,b,p\n3,52,a,q\n4,38,é,p\n"
    assert load(nodes=nodes).graph.ids.tolist() == list("dcbaé")


def test_a_label_column_in_the_node_table_never_becomes_a_feature(load):
    graph = load(labels="node,class\na,good\nb,bad\n").graph
    assert labels_by_id(graph) == {"a": "good", "b": "bad"}
    assert graph.num_features == load().graph.num_features


def test_classes_are_in_natural_order_whatever_the_order_of_rows(load):
    rows = ["a,c10\n", "b,c2\n", "c,B\n", "d,c2\n", "é,\n"]
    for order in (rows, rows[::-1]):
        assert load(nodes="id,label\n" + "".join(order)).graph.classes == ("B", "c2", "c10")


def test_labels_that_differ_by_case_or_may_mean_unknown_are_warned_of(load):
    nodes = "id,label\na,New York\nb,new  york\nc,NA\nd,Oslo\né,Oslo\n"
    warnings = " ".join(load(nodes=nodes).reading.warnings)
    assert "'New York', 'new  york'" in warnings or "'new  york', 'New York'" in warnings
    assert "--blank-labels='NA'" in warnings
    assert "c" not in labels_by_id(load(nodes=nodes, blank_labels="NA").graph)


def test_a_split_column_gives_the_split_and_hides_test_labels_from_the_reading(load):
    nodes = "id,fold,label\na,Train,p\nb,train,q\nc,valid,p\nd,test,q\né,,q\n"
    loaded = load(nodes=nodes, split_column="fold")
    assert loaded.graph.split.roles(5).tolist() == ["train", "train", "val", "test", ""]
    assert loaded.reading.class_counts == {"p": 2, "q": 1}
    assert load(nodes=nodes.replace("fold", "split")).graph.split.test.tolist() == [3]
    unsplit = load(nodes=nodes.replace("fold", "split"), split_column="none").graph
    assert unsplit.split is None and unsplit.features is None
    with pytest.raises(InputError, match=r"line 4.*'later' is not train"):
        load(nodes=nodes.replace("valid", "later"), split_column="fold")


def test_dataframes_with_gaps_and_indexes():
    edges = pd.DataFrame([(10, 11), (11, 12)])
    graph = read_tables(edges, pd.DataFrame({"age": [30, 50, 41], "label": [0, None, 1]}, index=[12, 11, 10]))
    assert labels_by_id(graph) == {"12": "0", "10": "1"} and graph.num_features == 1
    assert labels_by_id(read_tables(edges, labels=pd.Series({10: "x", 12: "y"}))) == {"10": "x", "12": "y"}


@pytest.mark.parametrize(
    ("folder", "files", "options", "sizes"),
    [
        ("cora_linqs", {"edges": "cora.cites", "nodes": "cora.content"}, {}, (2708, 5278, 1433, 7)),
        (
            "actor",
            {"edges": "out1_graph_edges.txt", "nodes": "out1_node_feature_label.txt"},
            {},
            (7600, 26659, 932, 5),
        ),
        (
            "facebook",
            {"edges": "facebook_edges.csv", "nodes": "facebook_target.csv", "features": "facebook.json"},
            {"label_column": "page_type", "keep_columns": "page_name"},
            (22470, 170823, 4714, 4),
        ),
    ],
)
def test_public_graphs_load_as_they_lie(data_dir, folder, files, options, sizes):
    if not (home := data_dir / "own" / folder).is_dir():
        pytest.skip(f"needs {home}")
    graph = read_tables(**{role: home / name for role, name in files.items()}, **options)
    assert (graph.num_nodes, graph.num_edges, graph.num_features, graph.num_classes) == sizes
    assert np.unique(graph.features.data).tolist() == [1]


def test_small_numbers_are_not_taken_for_an_end_when_another_column_names_the_nodes(load):
    edges = "caller,calls,callee\n" + "".join(f"{at},{at % 4 + 1},{at + 1}\n" for at in range(39))
    with pytest.raises(InputError, match="--source-column caller --target-column callee"):
        load(edges=edges, nodes=numbered(range(40)))
    flags = {"source_column": "caller", "target_column": "callee"}
    assert load(edges=edges, nodes=numbered(range(40)), **flags).graph.num_edges == 39


def test_further_neighbours_in_a_row_are_not_dropped_in_silence(load):
    edges = "".join(f"n{at} n{at + 1} n{at + 2}\n" for at in range(38))
    warnings = load(edges=edges, nodes=numbered(f"n{at}" for at in range(40))).reading.warnings
    assert any("holds node ids too" in warning for warning in warnings)


def test_one_sheet_is_not_guessed_for_both_edges_and_nodes(tmp_path):
    book = tmp_path / "book.xlsx"
    with pd.ExcelWriter(book) as writer:
        pd.DataFrame({"id": [1, 2], "age": [2, 1], "label": ["p", "q"]}).to_excel(writer, sheet_name="People")
        pd.DataFrame({"source": [1], "target": [2]}).to_excel(writer, sheet_name="Links")
    with pytest.raises(InputError, match="--sheet edges=NAME nodes=NAME"):
        read_tables(book, book)
    assert read_tables(book, book, sheet={"edges": "Links"}).num_edges == 1


def test_a_few_measurements_as_labels_are_reported(load):
    nodes = "id,label\n" + "".join(f"{at},{at / 7 if at < 15 else ''}\n" for at in range(40))
    assert any("15 classes in 15 labels" in text for text in load(edges=CHAIN, nodes=nodes).reading.warnings)
