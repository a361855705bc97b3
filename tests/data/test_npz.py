import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyro_gsnn import Graph, InputError, Split, read_npz, write_npz
from pyro_gsnn.graph import Block, Kind, Relation

# The path 0 - 1 - 2, stored one way only.
PATH_GRAPH = {
    "adj_data": [1, 1],
    "adj_indices": [1, 2],
    "adj_indptr": [0, 1, 2, 2],
    "adj_shape": [3, 3],
    "labels": [0, -1, 1],
}
FEATURES = {"attr_data": [2.0], "attr_indices": [1], "attr_indptr": [0, 0, 1, 1], "attr_shape": [3, 2]}


def saved(folder, arrays):
    np.savez(folder / "toy.npz", **{key: value for key, value in arrays.items() if value is not None})
    return folder / "toy.npz"


def summary(graph):
    split = graph.split and graph.split.fingerprint()
    return graph.fingerprint(), graph.labels.tolist(), graph.classes, list(graph.ids), split, graph.encoding


def test_everything_in_a_table_graph_round_trips(tmp_path):
    graph = Graph.from_edges(
        [0, 1, 2],
        [1, 2, 3],
        5,
        [0.5, 2, 7],
        features=np.linspace(-1, 1, 10).reshape(5, 2),
        labels=[1, 0, -1, 1, 0],
        classes=["007", "ünï", "unused"],
        node_ids=["007", "1e5", "NA", "東京", " x "],
        split=Split([0], [1], [3], [4]),
        name="mine",
        encoding={"columns": [{"name": "âge", "mean": 0.1}]},
    )
    write_npz(graph, tmp_path / "new" / "graph.npz")
    loaded = read_npz(tmp_path / "new" / "graph.npz")
    assert summary(loaded) == summary(graph)
    assert loaded.name == "mine"


@pytest.mark.parametrize("changes", [{}, {"features": None, "split": None}, {"classes": (5, 7, 9)}])
def test_a_sparse_graph_round_trips_and_numpy_reads_the_file(graph, tmp_path, changes):
    graph = graph.replace(**changes)
    write_npz(graph, tmp_path / "graph.npz")
    assert summary(read_npz(tmp_path / "graph.npz")) == summary(graph)
    with np.load(tmp_path / "graph.npz") as arrays:
        assert np.array_equal(arrays["adj_indices"], graph.relations[0].edges.indices)


def test_edges_keep_their_direction(tmp_path):
    one_way = read_npz(saved(tmp_path, PATH_GRAPH))
    write_npz(one_way, tmp_path / "again.npz")
    for graph in (one_way, read_npz(tmp_path / "again.npz")):
        assert graph.relations[0].edges.toarray().tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
        assert graph.adjacency.nnz == 4


@pytest.mark.parametrize("kept", [[0], [2], [0, 1, 2]])
@pytest.mark.parametrize(
    "labelling",
    [
        {"task": "number", "labels": [0.5, np.nan, -1]},
        {"task": "multi-label", "labels": [[1, 1], [np.nan] * 2, [0, 0]], "classes": ["x", "y"]},
    ],
)
def test_kinds_relations_blocks_and_tasks_round_trip(tmp_path, kept, labelling):
    relations = [
        Relation("pays", np.triu(np.ones((3, 3))), "user", "user"),
        Relation("knows", np.eye(3)[::-1] * 2, "user", "user"),
        Relation("owns", np.eye(3, 2), "user", "card"),
    ]
    cards = Kind(
        "card", 2, np.eye(2), (Block("bank", "categories", 0, 2, ("a", "b")),), np.array(["07", "é"])
    )
    graph = Graph(
        features=np.eye(3),
        blocks=[Block("age", "numbers", 0, 1), Block("bio", "text", 1, 3, ("red", "fox"))],
        relations=[relations[at] for at in kept],
        num_nodes=3,
        kind="user",
        other_kinds=[cards, Kind("shop", 4)] if 2 in kept else [],
        split=Split([0], test=[2]),
        **labelling,
    )
    write_npz(graph, tmp_path / "graph.npz")

    def whole(graph):
        kinds = [(kind.name, kind.blocks, kind.ids.tolist()) for kind in graph.kinds]
        edges = [(each.name, each.source, each.target) for each in graph.relations]
        return graph.fingerprint(directions=True), kinds, edges, graph.task, repr(summary(graph))

    assert whole(read_npz(tmp_path / "graph.npz")) == whole(graph)


def test_other_spellings_and_pickled_extras_give_the_same_graph(tmp_path):
    plain = read_npz(saved(tmp_path, PATH_GRAPH | FEATURES))
    assert (plain.name, plain.num_edges, plain.split) == ("toy", 2, None)
    dotted = {key.replace("_", "_matrix."): value for key, value in (PATH_GRAPH | FEATURES).items()}
    pickles = {"idx_to_node": {0: "a"}, "class_names": np.array(["a", None])}
    assert summary(read_npz(saved(tmp_path, dotted | pickles))) == summary(plain)
    dense = read_npz(saved(tmp_path, PATH_GRAPH | {"attr_matrix": plain.features.toarray()}))
    assert np.array_equal(dense.features, plain.features.toarray())


def test_without_training_rows_every_other_known_label_trains(tmp_path):
    split = read_npz(saved(tmp_path, PATH_GRAPH | {"idx_test": [False, False, True]})).split
    assert (split.train.tolist(), split.test.tolist()) == ([0], [2])


@pytest.mark.parametrize("order", ["C", "F"])
def test_large_uncompressed_features_stay_on_disk(tmp_path, monkeypatch, order):
    monkeypatch.setattr("pyro_gsnn.data.archive.MAP_ABOVE_BYTES", 100)
    features = np.arange(300, dtype=np.float32).reshape(3, 100).copy(order)
    by_numpy = read_npz(saved(tmp_path, PATH_GRAPH | {"attr_matrix": features}))
    write_npz(by_numpy, tmp_path / "ours.npz")
    by_us = read_npz(tmp_path / "ours.npz")
    for graph in (by_numpy, by_us):
        assert isinstance(graph.features, np.memmap)
        assert np.array_equal(graph.features, features)
    assert by_us.features.offset % 64 == 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"adj_shape": [10**12, 10**12]}, "1,000,000,000,000 nodes"),
        ({"adj_shape": [10**8, 10**8]}, "adj_indptr holds"),
        ({"adj_shape": [3, 4]}, "square"),
        ({"adj_shape": [-3, 3]}, "-3 nodes"),
        ({"adj_indptr": [0, 1, 2, 10**12]}, "edges; the limit"),
        ({"adj_indptr": [0, 2, 1, 2]}, "never fall"),
        ({"adj_indptr": None}, "adj_indptr is missing"),
        ({"adj_indices": [1, 3]}, "adj_indices holds 3"),
        ({"adj_indices": [1, -1]}, "adj_indices holds -1"),
        ({"adj_indices": [1.5, 2]}, "whole numbers"),
        ({"adj_data": [1, -2]}, "weight -2"),
        ({"adj_data": [1, np.nan]}, "weight nan"),
        ({"adj_data": [1, 1e300]}, "weight inf"),
        (FEATURES | {"attr_shape": [3, 10**12]}, "features; the limit"),
        ({"attr_matrix": np.ones((2, 2))}, "attr_matrix holds"),
        ({"labels": [0, 1]}, "labels holds"),
        ({"labels": [0, 1, 10**12]}, "classes; the limit"),
        ({"labels": np.array([0, 1, None])}, "labels holds object"),
        ({"idx_train": np.array([0, None])}, "pickled"),
        ({"idx_train": [0, 3]}, "row 3"),
        ({"idx_train": [0], "idx_test": [0]}, "both train and test"),
        ({"node_ids": ["a", "b"]}, "2 rows of node_ids"),
        ({"structure": '{"relations": [["a", "node", "node"], ["b", "node", "node"]]}'}, "'a' are missing"),
        ({"structure": '{"other_kinds": [{}]}'}, "structure is not as write_npz"),
        ({"encoding": "[1]"}, "JSON object"),
        (dict.fromkeys(PATH_GRAPH) | {"x": [1]}, r"no adjacency among its keys \(x\)"),
    ],
)
def test_absurd_contents_are_refused_with_the_file_and_the_cause(tmp_path, changes, cause):
    with pytest.raises(InputError, match=f"toy.npz.*{cause}"):
        read_npz(saved(tmp_path, PATH_GRAPH | changes))


def test_a_class_for_every_node_is_refused(graph, tmp_path):
    write_npz(graph.replace(labels=np.arange(graph.num_nodes), classes=None), tmp_path / "ids.npz")
    with pytest.raises(InputError, match="its own class"):
        read_npz(tmp_path / "ids.npz")


@pytest.mark.parametrize("directory_agrees", [False, True])
def test_a_header_that_claims_a_huge_array_is_refused(tmp_path, directory_agrees):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<i8", "fortran_order": False, "shape": (10**12,)})
    with zipfile.ZipFile(saved(tmp_path, PATH_GRAPH), "a", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("idx_train.npy", header.getvalue() + bytes(10**5))
        if directory_agrees:
            zipped.getinfo("idx_train.npy").file_size = 10**13
    with pytest.raises(InputError, match="idx_train claims shape"):
        read_npz(tmp_path / "toy.npz")


@settings(max_examples=100)
@given(st.integers(0, 1000), st.integers(1, 255), st.booleans())
def test_damage_anywhere_is_refused_or_harmless(tmp_path_factory, place, change, cut):
    path = tmp_path_factory.getbasetemp() / "damaged.npz"
    graph = Graph(np.ones((3, 3)), np.eye(3), [0, 1, 0], split=Split([0, 1], test=[2]))
    write_npz(graph, path)
    content = bytearray(path.read_bytes())
    at = place * (len(content) - 1) // 1000
    content[at] ^= change
    path.write_bytes(content[:at] if cut else content)
    try:
        assert summary(read_npz(path)) == summary(graph)
    except InputError as refusal:
        assert "damaged.npz" in str(refusal)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path / "absent.npz", tmp_path):
        with pytest.raises(InputError, match="Could not read"):
            read_npz(path)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("own/amazon_photo.npz", (7650, 119081, 745, 8)),
        ("own/coauthor_phy.npz", (34493, 247962, 8415, 5)),
        ("npz/cora.npz", (2708, 5278, 1433, 7)),
    ],
)
def test_published_files_load_as_they_lie(data_dir, path, expected):
    graph = read_npz(data_dir / path)
    assert (graph.num_nodes, graph.num_edges, graph.num_features, graph.num_classes) == expected
