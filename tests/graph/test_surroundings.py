import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from pyro_gsnn.graph import Graph, Kind, Relation
from pyro_gsnn.graph.pagerank import local_pagerank
from pyro_gsnn.graph.stand_ins import StandIns
from pyro_gsnn.graph.surroundings import Surroundings

NONE = np.array([], int)


def random_graph(seed):
    rng = np.random.default_rng(seed)
    ends, weights = rng.integers(30, size=(2, 70)), rng.integers(1, 9, 70)
    return Graph.from_edges(*ends, 30, weights, features=rng.normal(size=(30, 2)))


@given(seed=st.integers(0, 50))
def test_with_room_for_all_the_pagerank_is_the_dense_series(seed):
    links = random_graph(seed).adjacency
    steps = links.toarray() / links.sum(axis=1).clip(1e-9)[:, None]
    expected = sum(np.linalg.matrix_power(0.8 * steps, hop)[[0, 5]].sum(axis=0) for hop in range(5))
    nodes, visits = local_pagerank(links, np.array([0, 5]), 31, 4, 0.8)
    np.testing.assert_allclose(np.bincount(nodes, visits, 30), expected, rtol=1e-5)
    assert (np.diff(visits) < 1e-8).all()


@given(seed=st.integers(0, 50))
def test_a_part_keeps_its_edges_and_each_nodes_weight_out_and_in(seed):
    graph = random_graph(seed)
    part = Surroundings(graph, NONE).around({"node": np.array([3, 29])}, 8)
    rows = part.ids[:-2].astype(int)
    whole, cut = (each.relations[0].edges.toarray() for each in (graph, part))
    assert {3, 29} <= set(rows) and len(rows) <= 10
    np.testing.assert_array_equal(part.features[:-2], graph.features[rows])
    np.testing.assert_array_equal(cut[:-2, :-2], whole[np.ix_(rows, rows)])
    for axis in (0, 1):
        np.testing.assert_allclose(cut.sum(axis)[:-2], whole.sum(axis)[rows])


def test_a_part_reaches_further_for_labels():
    path = Graph.from_edges(np.arange(49), np.arange(1, 50), 50)
    part = Surroundings(path, np.array([5, 40])).around({"node": np.array([0])}, 8)
    assert part.ids[:-2].tolist() == list("01235")


def test_every_kind_is_cut_to_the_part():
    uses = Relation("uses", sp.csr_array(([1.0, 2.0, 3.0], ([0, 1, 3], [0, 1, 1]))), "user", "device")
    devices = Kind("device", 2, np.array([[5.0], [6.0]]))
    graph = Graph(relations=[uses], num_nodes=4, kind="user", other_kinds=[devices])
    part = Surroundings(graph, NONE).around({"user": NONE, "device": np.array([1])}, 10)
    assert (part.ids[:-2].tolist(), part.other_kinds[0].ids.tolist()) == (["1", "3"], ["1"])
    assert part.other_kinds[0].features.tolist() == [[6.0]]
    assert part.relations[0].edges.toarray().tolist() == [[2.0], [3.0], [0.0], [0.0]]


@given(seed=st.integers(0, 50), across=st.booleans())
def test_stand_ins_keep_the_chance_that_a_walk_comes_straight_back(seed, across):
    graph, start = random_graph(seed), {"node": np.array([3])}
    if across:
        uses = Relation("uses", graph.relations[0].edges, "node", "device")
        graph = Graph(relations=[uses], num_nodes=30, other_kinds=[Kind("device", 30)])
        start |= {"device": NONE}
    part = StandIns.of(graph).part(start, 2)
    whole, cut = ((each.relations[0].edges if across else each.adjacency).toarray() for each in (graph, part))
    totals, row = whole.sum(axis=0).clip(1e-9), cut[part.ids.tolist().index("3")]
    assert sum(kind.size for kind in part.kinds) <= 2
    returning = row**2 @ (1 / totals[part.kinds[-1].ids.astype(int)])
    np.testing.assert_allclose(returning, whole[3] ** 2 @ (1 / totals), rtol=1e-5)
