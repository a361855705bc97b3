import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from pyro_gsnn.graph import Graph, Kind, Relation
from pyro_gsnn.graph.surroundings import Surroundings, nearest_by_pagerank


@given(seed=st.integers(0, 50))
def test_with_room_for_all_it_finds_the_starts_components(seed):
    graph = Graph.from_edges(*np.random.default_rng(seed).integers(12, size=(2, 8)), 12)
    component = sp.csgraph.connected_components(graph.adjacency)[1]
    found = nearest_by_pagerank(Surroundings.of(graph).steps, np.array([0, 5]), 12)
    assert found.tolist() == np.flatnonzero(np.isin(component, component[[0, 5]])).tolist()


def test_with_less_room_it_keeps_most_of_the_true_pagerank(graph):
    steps = Surroundings.of(graph).steps
    pagerank = np.linalg.solve(np.eye(120) - 0.85 * steps.toarray().T, np.eye(120)[4])
    assert (
        pagerank[nearest_by_pagerank(steps, np.array([4]), 30)].sum() > 0.95 * np.sort(pagerank)[-30:].sum()
    )


def test_every_kind_is_cut_to_the_part():
    uses = Relation("uses", sp.csr_array(([1.0, 2.0, 3.0], ([0, 1, 3], [0, 1, 1]))), "user", "device")
    devices = Kind("device", 2, np.array([[5.0], [6.0]]))
    graph = Graph(relations=[uses], num_nodes=4, kind="user", other_kinds=[devices])
    part = Surroundings.of(graph).around({"user": [], "device": [1]}, 10)
    assert [kind.ids.tolist() for kind in part.kinds] == [["1", "3"], ["1"]]
    assert part.other_kinds[0].features.tolist() == [[6.0]]
    assert part.relations[0].edges.toarray().tolist() == [[2.0], [3.0]]
