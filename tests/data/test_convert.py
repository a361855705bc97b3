import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data, HeteroData

from pyro_gsnn import InputError, as_graph, read_npz, write_npz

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
        (HeteroData(), {}, "to_homogeneous"),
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
