import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from pyro_gsnn import Graph, InputError, Split, draw_split
from pyro_gsnn.graph import hold_out, stratified_folds
from pyro_gsnn.graph.normalise import symmetric_normalised

some_labels = (
    st.lists(st.integers(-1, 3), min_size=1, max_size=60).filter(lambda v: max(v) >= 0).map(np.array)
)


def test_repeated_directed_and_self_edges():
    sources, targets = [0, 0, 1, 2], [1, 1, 0, 2]
    assert Graph.from_edges(sources, targets, 3).adjacency.toarray().tolist() == [
        [0, 1, 0],
        [1, 0, 0],
        [0, 0, 0],
    ]
    weighted = Graph.from_edges(sources, targets, 3, weights=[1, 2, 2.5, 9])
    assert weighted.adjacency.toarray().tolist() == [[0, 3, 0], [3, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"adjacency": np.ones((2, 3))}, "must be square"),
        ({"adjacency": np.ones((0, 0))}, "needs some nodes"),
        ({"adjacency": -np.ones((2, 2))}, "not negative"),
        ({"features": [[1.0], [np.nan]]}, "NaN"),
        ({"features": np.ones((3, 1))}, "one row for each"),
        ({"labels": [0, 0.5]}, "class numbers"),
        ({"labels": [0, 10**12]}, "the limit is"),
        ({"node_ids": ["a", "a"]}, "repeat"),
        ({"labels": [0, -1], "split": Split([0, 1])}, "has no label"),
        ({"labels": [0, 1], "split": Split([0], test=[5])}, "include row 5"),
    ],
)
def test_bad_graphs_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Graph(**{"adjacency": np.ones((2, 2))} | arguments)


def test_a_node_has_one_role():
    with pytest.raises(InputError, match="both train and test"):
        Split([0, 1], test=[1])


def test_a_fit_sees_training_and_validation_labels_alone(graph):
    seen = graph.for_fitting()
    np.testing.assert_array_equal(np.flatnonzero(seen.labels >= 0), graph.split.visible)
    assert len(seen.split.test) == 0


@given(labels=some_labels, count=st.integers(1, 5), seed=st.integers(0, 9))
def test_a_drawn_split_covers_the_known_labels(labels, count, seed):
    split = draw_split(labels, labels_per_class=count, seed=seed)
    np.testing.assert_array_equal(np.union1d(split.train, split.test), np.flatnonzero(labels >= 0))
    np.testing.assert_array_equal(
        np.bincount(labels[split.train]), np.bincount(labels[labels >= 0]).clip(max=count)
    )


@given(labels=some_labels, share=st.floats(0.05, 0.95))
def test_every_class_stays_in_training(labels, share):
    known = np.flatnonzero(labels >= 0)
    kept = [hold_out(labels, known, share, 0)[0], draw_split(labels, label_rate=share).train]
    kept += [np.setdiff1d(known, fold) for fold in stratified_folds(labels, known, 3, 0)]
    for nodes in kept:
        assert set(labels[nodes]) == set(labels[known])


@given(seed=st.integers(0, 50))
def test_s_keeps_the_root_degrees(seed):
    graph = Graph(sp.random_array((9, 9), density=0.2, random_state=seed) > 0)
    root = np.sqrt(graph.adjacency.sum(1) + 1)
    np.testing.assert_allclose(symmetric_normalised(graph.adjacency) @ root, root, rtol=1e-5)


def test_a_split_is_drawn_from_a_list_and_refuses_what_it_cannot_read():
    assert len(draw_split([0, 1, 0, 1], labels_per_class=1).test) == 2
    with pytest.raises(InputError, match="class number"):
        draw_split(["a", "b"], labels_per_class=1)
    with pytest.raises(InputError, match="whole count"):
        draw_split([0, 1, 0, 1], labels_per_class=1, val_size=1.5)


@pytest.mark.parametrize("mode", ["r", "c"])
def test_mapped_features_keep_their_values_when_their_pages_are_given_back(mode, tmp_path, monkeypatch):
    values = np.random.default_rng(0).normal(size=(3000, 4)).astype(np.float32)
    np.save(tmp_path / "features.npy", values)
    mapped = np.load(tmp_path / "features.npy", mmap_mode=mode)
    if mode == "c":  # a change that is in memory alone
        mapped[5] = values[5] = 7
    whole = Graph.from_edges([0], [1], 3000, features=values).fingerprint()
    monkeypatch.setattr("pyro_gsnn.graph.matrices._ROWS_A_BLOCK", 700)
    graph = Graph.from_edges([0], [1], 3000, features=mapped)
    assert graph.fingerprint() == whole
    np.testing.assert_array_equal(graph.features, values)
