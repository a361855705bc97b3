import math
import os
import pickle
import shutil

import numpy as np
import pytest

from pyro_gsnn import InputError, load_dataset
from pyro_gsnn.core.options.source import ATTACK_RATES
from pyro_gsnn.data.download import sources
from pyro_gsnn.data.planetoid import planetoid_files, read_planetoid


def counts(graph):
    sizes = map(len, (graph.split.train, graph.split.val, graph.split.test))
    return graph.num_nodes, graph.num_edges, graph.num_features, graph.num_classes, *sizes


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cora", (2708, 5278, 1433, 7, 140, 500, 1000)),
        ("citeseer", (3327, 4552, 3703, 6, 120, 500, 1000)),
        ("pubmed", (19717, 44324, 500, 3, 60, 500, 1000)),
        ("cora-lcc", (2485, 5069, 1433, 7, 247, 249, 1988)),
        ("citeseer-lcc", (2110, 3668, 3703, 6, 210, 211, 1688)),
        ("polblogs", (1222, 16714, 0, 2, 122, 122, 978)),
    ],
)
def test_published_counts(data_dir, name, expected):
    graph = load_dataset(name)
    assert counts(graph) == expected
    assert graph.classes == tuple(range(graph.num_classes))
    assert (graph.adjacency.data == 1).all()


def test_digits_is_a_neighbour_graph_with_a_stratified_split():
    graph = load_dataset("Digits")
    assert counts(graph) == (1797, 12339, 64, 10, 179, 180, 1438)
    assert np.ptp(np.bincount(graph.labels[graph.split.train])) <= 2
    for node in (0, 900, 1796):
        distances = ((graph.features - graph.features[node]) ** 2).sum(axis=1)
        assert set(np.argsort(distances, kind="stable")[1:11]) <= set(graph.adjacency[[node]].indices)


@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed"])
def test_planetoid_equals_pyg(data_dir, tmp_path, name):
    from torch_geometric.io import read_planetoid_data

    for path in (data_dir / "planetoid").glob(f"ind.{name}.*"):
        shutil.copy(path, tmp_path)
    theirs, ours = read_planetoid_data(str(tmp_path), name), load_dataset(name)
    assert np.array_equal(ours.features.toarray(), theirs.x)
    assert set(zip(*ours.adjacency.nonzero(), strict=True)) == set(map(tuple, theirs.edge_index.T.tolist()))
    for role in ("train", "val", "test"):
        assert np.array_equal(getattr(ours.split, role), np.flatnonzero(theirs[f"{role}_mask"]))
    known = ours.labels >= 0  # PyG puts nodes without a record in class 0
    assert (~known).sum() == (15 if name == "citeseer" else 0)
    assert np.array_equal(ours.labels[known], theirs.y[known])


@pytest.mark.parametrize("name", ["cora", "citeseer-lcc", "pubmed"])
def test_poisoned_graphs_differ_from_the_clean_one_in_exactly_their_budget(data_dir, name):
    clean = load_dataset(name, attack_rate=0)
    assert len(clean.split.train) / clean.num_nodes == pytest.approx(0.1, abs=0.001)
    for rate in ATTACK_RATES[1:]:
        poisoned = load_dataset(name, attack_rate=rate)
        assert (poisoned.adjacency != clean.adjacency).nnz // 2 == math.floor(rate * clean.num_edges)
        assert poisoned.split.fingerprint() == clean.split.fingerprint()


def test_every_listed_checksum_holds(data_dir):
    assert [path for path, source in sources().items() if not source.is_intact(data_dir)] == []


@pytest.mark.parametrize(
    ("name", "rate", "cause"),
    [("corra", None, "choose from cora"), ("cora", 0.07, "published rates"), ("digits", 0.05, "No poisoned")],
)
def test_unknown_names_and_rates_are_refused(name, rate, cause):
    with pytest.raises(InputError, match=cause):
        load_dataset(name, attack_rate=rate)


def test_a_pickle_that_calls_a_function_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "planetoid").mkdir()
    (tmp_path / planetoid_files("cora")[0]).write_bytes(pickle.dumps(MakesFolder(), protocol=2))
    with pytest.raises(InputError, match="mkdir"):
        read_planetoid(tmp_path, "cora")
    assert not (tmp_path / "ran").exists()
