import json
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data, HeteroData, InMemoryDataset
from torch_geometric.transforms import ToUndirected

from pyro_gsnn import InputError, ReadingWarning, as_graph, read_npz, read_tables, write_npz

PATH = np.array([[0, 2, 0], [2, 0, 3], [0, 3, 0]])
EDGE_INDEX = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])


@pytest.mark.parametrize(
    "form", [np.asarray, sp.coo_matrix, torch.tensor, lambda a: torch.tensor(a).to_sparse()]
)
def test_an_adjacency_takes_features_and_text_labels(form):
    graph = as_graph(form(PATH), features=torch.eye(3), labels=["c10", None, "c2"])
    assert (graph.adjacency.toarray() == PATH).all() and (graph.features == np.eye(3)).all()
    assert graph.classes == ("c2", "c10") and graph.labels.tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    "labels",
    [
        [1, None, 0],
        np.array([1, np.nan, 0]),
        [[0, 1], [0, 0], [1, 0]],
        torch.tensor([[1], [-1], [0]]),
        pd.Series(["b", pd.NA, "a"]),
    ],
)
def test_labels_in_their_usual_forms(labels):
    assert as_graph(PATH, labels=labels).labels.tolist() == [1, -1, 0]


@pytest.mark.parametrize("name", ["edge_weight", "edge_attr"])
def test_pyg_data_keeps_its_weights_and_masks(name):
    masks = {f"{role}_mask": torch.arange(4) == at for at, role in enumerate(("train", "val", "test"))}
    weights = {name: torch.tensor([2.0, 2, 3, 3])}
    graph = as_graph(
        Data(x=torch.eye(4), edge_index=EDGE_INDEX, y=torch.tensor([0, 1, 1, 0]), **masks, **weights)
    )
    assert (graph.adjacency.toarray() == np.pad(PATH, (0, 1))).all()
    assert graph.split.roles(4).tolist() == ["train", "val", "test", ""]


def test_an_accent_is_one_class_however_it_is_stored():
    assert as_graph(PATH, labels=["caf\u00e9", "bar", "cafe\u0301"]).labels.tolist() == [1, 0, 1]


def test_pyg_data_may_be_bare():
    graph = as_graph(Data(edge_index=EDGE_INDEX, num_nodes=3))
    assert graph.features is None and graph.split is None and graph.num_edges == 2


def people():
    network = nx.DiGraph([("x", "y", {"weight": 2}), ("y", 7, {"weight": 3})])
    nx.set_node_attributes(
        network, {"x": {"age": 30, "club": "a"}, "y": {"age": 50}, 7: {"age": 41, "club": "b"}}
    )
    return network


@pytest.mark.parametrize("labels", ["club", {"x": "a", 7: "b"}, ["a", None, "b"]])
def test_networkx_attributes_become_features(labels):
    graph = as_graph(people(), labels=labels, features=["age"])
    assert graph.ids.tolist() == ["x", "y", "7"] and (graph.adjacency.toarray() == PATH).all()
    assert graph.classes == ("a", "b") and graph.labels.tolist() == [0, -1, 1]
    assert graph.features.shape == (3, 1) and graph.features.argsort(axis=0).ravel().tolist() == [0, 2, 1]


def test_a_grown_networkx_graph_is_read_with_the_fits_encoding():
    network = people()
    graph = as_graph(network, labels="club")
    network.add_node("z", age=99)
    grown = as_graph(network, encoding=graph.encoding)
    assert (grown.features[:3] == graph.features).all() and grown.labels.tolist() == [0, -1, 1, -1]


def test_networkx_takes_a_feature_array_and_needs_no_labels():
    graph = as_graph(nx.Graph([(2, 0), (0, 1)]), features=np.eye(3))
    assert (graph.features.toarray() == np.eye(3)).all() and graph.num_classes == 0


def test_a_dataframe_is_an_edge_list_or_a_labelled_adjacency():
    edges = pd.DataFrame({"from": ["x", "y"], "to": ["y", "z"], "weight": [2, 3]})
    for graph in (
        as_graph(edges, labels={"x": "a", "z": "b"}),
        as_graph(pd.DataFrame(PATH, list("xyz"), list("xyz")), labels=["a", "", "b"]),
    ):
        assert (graph.adjacency.toarray() == PATH).all()
        assert graph.ids.tolist() == list("xyz") and graph.labels.tolist() == [0, -1, 1]


@pytest.mark.parametrize(
    ("source", "hints", "message"),
    [
        ("cora", {}, "load_dataset"),
        (HeteroData(), {}, "which type of node"),
        (PATH, {"lables": [0, 1, 0]}, "no 'lables'"),
        (PATH, {"labels": np.ones((3, 2))}, "one-hot"),
        (PATH, {"labels": list("abc"), "classes": ["a", "b"]}, "'c' is not among"),
        (
            Data(edge_index=EDGE_INDEX, y=torch.arange(3), num_nodes=3, train_mask=torch.ones(3, 10) > 0),
            {},
            "several splits",
        ),
        (people(), {"features": ["height"]}, "No node has the attribute 'height'"),
    ],
)
def test_refusals(source, hints, message):
    with pytest.raises(InputError, match=message):
        as_graph(source, **hints)


def test_importing_it_brings_in_no_heavy_library():
    heavy = {"pandas", "pyarrow", "networkx", "torch"}
    code = f"import sys, pyro_gsnn.data.convert; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_a_transposed_edge_index_is_refused():
    with pytest.raises(InputError, match="Transpose"):
        as_graph(Data(x=torch.eye(3), edge_index=EDGE_INDEX.T))


def test_write_npz_takes_pyg_data(tmp_path):
    write_npz(Data(x=torch.eye(3), edge_index=EDGE_INDEX), tmp_path / "path.npz")
    assert read_npz(tmp_path / "path.npz").num_edges == 2


def test_widely_spaced_numbers_are_class_names():
    graph = as_graph(np.eye(4), labels=[2022, 2020, -1, 2022])
    assert (graph.classes, graph.labels.tolist()) == ((2020, 2022), [1, 0, -1, 1])
    assert as_graph(np.eye(3), labels=np.array([0, 2, np.nan])).classes == (0, 1, 2)


def by_id(graph):
    return {
        node: graph.class_names[label]
        for node, label in zip(graph.ids, graph.labels, strict=True)
        if label >= 0
    }


def entry_points(labels):
    """The path x - y - z as each kind of source, with labels by id."""
    frame = pd.DataFrame(PATH, list("xyz"), list("xyz"))
    yield as_graph(frame[list("zxy")], labels=labels)
    yield as_graph(PATH, node_ids=list("xyz"), labels=labels)
    yield as_graph(Data(edge_index=EDGE_INDEX, num_nodes=3), node_ids=list("xyz"), labels=labels)
    yield as_graph(as_graph(frame), labels=labels)
    yield as_graph(nx.path_graph("xyz"), labels=labels)
    yield as_graph(pd.DataFrame({"from": ["x", "y"], "to": ["y", "z"]}), labels=labels)


@pytest.mark.filterwarnings("ignore:Labels of -1")
@pytest.mark.parametrize(
    "labels",
    [
        pd.Series({"z": "b", "y": None, "x": "a"}),
        pd.Series({"z": "b", "x": "a"}),
        {"z": "b", "x": "a", "y": -1},
        np.array([("z", "b"), ("x", "a")], dtype=[("id", "U1"), ("label", "U1")]),
    ],
    ids=["series", "short series", "dict with -1", "records"],
)
def test_labels_go_by_their_keys_in_every_entry_point(labels):
    for graph in entry_points(labels):
        assert by_id(graph) == {"x": "a", "z": "b"} and graph.num_edges == 2


def test_other_tasks_in_every_entry_point():
    for source in (PATH, nx.path_graph(3), pd.DataFrame({"from": [0, 1], "to": [1, 2]})):
        for labels in ([[0, 1], None, []], ["0|1", "", "none"], np.array([[1, 1], [np.nan, np.nan], [0, 0]])):
            graph = as_graph(source, labels=labels, task="multi-label")
            np.testing.assert_array_equal(graph.labels, [[1, 1], [np.nan, np.nan], [0, 0]])
        graph = as_graph(source, labels=[2.5, None, -1], task="number")
        np.testing.assert_array_equal(graph.labels, [2.5, np.nan, -1])
        assert as_graph(source, encoding=graph.encoding).task == "number"


def test_a_frame_of_features_goes_by_its_index():
    features = pd.DataFrame({"age": [3.0, 1, 2]}, index=list("zxy"))
    graph = as_graph(PATH, node_ids=list("xyz"), features=features)
    assert graph.features.ravel().tolist() == [1, 2, 3] and graph.blocks[0].names == ("age",)
    frame = pd.DataFrame({"id": [2, 0, 1], "label": list("abb")}, index=[1, 2, 0])
    assert by_id(as_graph(PATH, node_ids=frame["id"], labels=frame["label"])) == {
        "2": "a",
        "0": "b",
        "1": "b",
    }
    with pytest.raises(InputError, match=r"sort_index\(\)"):
        as_graph(PATH, labels=frame["label"])


def test_negative_labels_are_explained_and_the_advice_works():
    with pytest.raises(InputError, match=r"-100.*blank_labels=\[-100\]"):
        as_graph(PATH, labels=[0, -100, 1])
    assert as_graph(PATH, labels=[0, -100, 1], blank_labels=[-100]).labels.tolist() == [0, -1, 1]
    with pytest.warns(ReadingWarning, match=r"2 labels of -1 were read as unknown.*blank_labels=\[\]"):
        as_graph(PATH, labels=[1, -1, -1])
    assert by_id(as_graph(PATH, labels=[1, -1, -1], blank_labels=[])) == {"0": "1", "1": "-1", "2": "-1"}
    network = nx.path_graph(4)
    nx.set_node_attributes(network, dict(enumerate([0, -1, 1, 1])), "y")
    with pytest.warns(ReadingWarning, match="-1 were read as unknown"):
        assert as_graph(network, labels="y").classes == ("0", "1")
    with pytest.warns(ReadingWarning, match="read as a class"):
        assert as_graph(network, labels="y", blank_labels=[]).classes == ("0", "1", "-1")


def test_tensors_are_read_as_their_values():
    x, y, network = torch.randn(4, 5, requires_grad=True), torch.tensor([0, 1, 1, 0]), nx.path_graph(4)
    for node in network:
        network.nodes[node].update(x=x[node], y=y[node])
    edges = nx.to_pandas_edgelist(network)
    for graph in (
        as_graph(network, labels="y"),
        as_graph(nx.to_numpy_array(network), features=x, labels=y, node_ids=torch.arange(4)),
        read_tables(edges, features=x, labels=y),
        as_graph(OneGraph(Data(x=x, y=y, edge_index=torch.tensor(edges.to_numpy().T)))),
    ):
        assert by_id(graph) == {"0": "0", "1": "1", "2": "1", "3": "0"} and graph.num_features == 5


class OneGraph(InMemoryDataset):
    def __init__(self, data):
        super().__init__()
        self.data, self.slices = self.collate([data])


def test_edges_keep_the_direction_that_they_were_given():
    one_way = np.triu(PATH) > 0
    ends = torch.tensor([[0, 1], [1, 2]])
    for source in (
        sp.csr_array(one_way),
        nx.DiGraph([(0, 1), (1, 2)]),
        pd.DataFrame({"from": [0, 1], "to": [1, 2]}),
        Data(edge_index=ends, num_nodes=3),
        Data(adj_t=torch.tensor(one_way.T * 1.0).to_sparse(), num_nodes=3),
    ):
        assert (as_graph(source).relations[0].edges.toarray() == one_way).all()
    assert not as_graph(nx.path_graph(3)).relations[0].directed


def test_typed_edges_are_relations():
    keyed = nx.MultiDiGraph([(0, 1, "likes", {}), (0, 1, "pays", {}), (1, 2, "pays", {})])
    typed = nx.MultiDiGraph([(a, b, {"type": key}) for a, b, key in keyed.edges])
    data = Data(
        edge_index=torch.tensor([[0, 0, 1], [1, 1, 2]]), edge_type=torch.tensor([0, 1, 1]), num_nodes=3
    )
    for source in (keyed, typed, data):
        graph = as_graph(source)
        assert [each.edges.nnz for each in graph.relations] == [1, 2]
        assert as_graph(source, encoding=graph.encoding).fingerprint() == graph.fingerprint()
    assert not as_graph(nx.MultiGraph([(0, 1), (0, 1)])).is_linked
    assert not as_graph(nx.MultiGraph([(0, 1, "e0", {}), (0, 1, "e1", {})])).is_linked


def test_hetero_data_keeps_its_kinds_and_a_later_one_follows_the_fit():
    data = HeteroData()
    data["shop"].x = torch.eye(2)
    data["user"].y, data["user"].num_nodes = torch.tensor([0, 1, 1]), 3
    data["user"].train_mask = torch.tensor([True, True, False])
    data["user", "buys", "shop"].edge_index = torch.tensor([[0, 1, 2], [0, 1, 1]])
    data["user", "knows", "user"].edge_index = torch.tensor([[0], [2]])
    graph = as_graph(ToUndirected()(data))
    assert [(kind.name, kind.size) for kind in graph.kinds] == [("user", 3), ("shop", 2)]
    assert [(each.name, each.edges.nnz) for each in graph.relations] == [("buys", 3), ("knows", 2)]
    assert graph.split.train.tolist() == [0, 1]
    del data["user"].y, data["user", "buys", "shop"]
    with pytest.warns(ReadingWarning, match="edges of 'buys'"):
        later = as_graph(data, encoding=json.loads(json.dumps(graph.encoding)))
    assert later.kind == "user" and [(each.name, each.edges.nnz) for each in later.relations] == [
        ("buys", 0),
        ("knows", 1),
    ]
