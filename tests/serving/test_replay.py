"""A part of the graph, completed by the record, must give the whole graph's answers."""

import numpy as np
import pytest
import scipy.sparse as sp

from pyro_gsnn import GSNN, Graph, InputError, NewNodePredictor, draw_split, load_model, read_tables
from pyro_gsnn.graph import Kind, Relation
from pyro_gsnn.serving import new_nodes, replay
from tests.graphs import planted_graph
from tests.release.second import REQUEST, SAVED

NODES, DEVICES = 600, 150
PLANTED = planted_graph(nodes=NODES, per_class=20, val=0)
QUICK = {"epochs": 3, "samples": 2}
# Trees jump at their thresholds, so the slightest difference can move an answer by a whole tree's share.
SMOOTH = ("diffusion", "perceptron", "sparse", "paths", "propagation")
USES = ("a", 3), ("b", "new device"), ("c", "new device")
ANSWERS = "^p_|^mean$|^sd$"


@pytest.fixture(autouse=True)
def no_graph_is_small(monkeypatch):
    monkeypatch.setattr(new_nodes, "_WHOLE_UP_TO", 0)


def request(graph):
    """Three new nodes in a chain, a lone one, and an old one that gets an edge."""
    old = graph.ids[np.setdiff1d(np.arange(graph.num_nodes), graph.known_split.train)[0]]
    nodes = [{"id": name} for name in "abcd"]
    for row, node in enumerate(nodes if graph.features is not None else ()):
        node["features"] = graph.features[[row]].toarray()[0]
    pairs = [("a", "b"), ("b", "c"), (old, "a"), (old, 50), *(("a", row) for row in (9, 12, 300)), (7, "b")]
    edges = [{"source": source, "target": target} for source, target in pairs]
    if graph.is_linked:
        edges = {"edges": edges, "uses": [{"source": node, "target": to} for node, to in USES]}
    return [*nodes, {"id": old}], edges


def difference(model, graph, asked=None, reach=20):
    """The largest, from the answers on the whole grown graph."""
    predictor, asked = NewNodePredictor(model, graph, reach=reach), asked or request(graph)
    near, whole = (predictor.predict(*asked, exact=exact).filter(regex=ANSWERS) for exact in (False, True))
    return float(abs(near - whole).max(axis=None))


def linked(task):
    rng, edges = np.random.default_rng(0), PLANTED.relations[0].edges
    devices = rng.integers(DEVICES // 3, size=NODES) * 3 + PLANTED.labels
    uses = sp.csr_array((np.ones(NODES), (np.arange(NODES), devices)), shape=(NODES, DEVICES))
    weighted = sp.csr_array((rng.integers(1, 5, edges.nnz), edges.indices, edges.indptr), edges.shape)
    labels = {
        "class": PLANTED.labels,
        "number": PLANTED.labels + rng.normal(0, 0.1, NODES),
        "multi-label": np.eye(3)[PLANTED.labels],
    }
    return Graph(
        features=PLANTED.features,
        labels=labels[task],
        task=task,
        split=PLANTED.split,
        relations=[Relation("edges", weighted), Relation("uses", uses, "node", "device")],
        num_nodes=NODES,
        other_kinds=[Kind("device", DEVICES)],
    )


@pytest.fixture(scope="module")
def model():
    return GSNN(members=SMOOTH, **QUICK).fit(PLANTED)


def test_a_small_part_gives_the_whole_graphs_answers(model, monkeypatch):
    sizes, predict = [], model.predict_distribution
    monkeypatch.setattr(
        model, "predict_distribution", lambda part, rows: sizes.append(part.num_nodes) or predict(part, rows)
    )
    assert difference(model, PLANTED) < 0.003
    recorded, part, grown, whole = sizes
    assert (recorded, grown, whole) == (NODES, part + 4, NODES + 4) and part < NODES / 5


def test_a_larger_reach_leaves_only_rounding(model):
    assert difference(model, PLANTED, reach=2000) < 1e-4


@pytest.mark.parametrize("task", ["class", "multi-label", "number"])
def test_linked_directed_and_weighted_graphs_in_every_task(task):
    graph = linked(task)
    assert difference(GSNN(members=SMOOTH, directed="yes", **QUICK).fit(graph), graph) < 0.003


def test_the_deep_network():
    assert difference(GSNN(members=["network"], epochs=1, samples=2).fit(PLANTED), PLANTED) < 0.003


def test_a_graph_that_is_large_where_its_part_is_not(monkeypatch):
    monkeypatch.setattr("pyro_gsnn.features.table._DIFFUSED_ABOVE", NODES - 1)
    monkeypatch.setattr("pyro_gsnn.features.aggregator._LARGE", NODES - 1)
    monkeypatch.setattr("pyro_gsnn.backbones.diffusion.operator._FLOATS_AT_ONCE", 20 * NODES)
    monkeypatch.setattr("pyro_gsnn.backbones.diffusion.operator._COLUMNS_AT_ONCE", 16)
    assert difference(GSNN(members=["diffusion", "ridge"], **QUICK).fit(PLANTED), PLANTED) < 0.003


def test_a_graph_without_features_whose_few_labels_lie_far_away():
    bare = Graph(
        PLANTED.adjacency, labels=PLANTED.labels, split=draw_split(PLANTED.labels, labels_per_class=2)
    )
    assert difference(GSNN(members=SMOOTH, **QUICK).fit(bare), bare) < 0.003


def test_a_graph_that_has_grown_since_the_fit():
    early = PLANTED.subgraph(np.arange(NODES // 2))
    early = early.replace(split=draw_split(early.labels, labels_per_class=10))
    model = GSNN(members=["propagation"], **QUICK).fit(early)
    assert difference(model, PLANTED, request(early)) < 0.003


@pytest.mark.filterwarnings("ignore::pyro_gsnn.errors.ReadingWarning")
@pytest.mark.parametrize("name", ["classes", "known_cases", "several", "number", "trees"])
def test_a_model_that_a_release_saved(name):
    model = load_model(SAVED / name, device="cpu")
    graph = read_tables(SAVED / "friends.csv", SAVED / "users.csv", encoding=model.encoding_)
    assert model.completes_parts
    assert difference(model, graph, (REQUEST["nodes"][:1], REQUEST["edges"])) < 0.003


def test_an_old_node_is_answered_as_before_and_a_training_node_too(model):
    predictor, expected = NewNodePredictor(model, PLANTED, reach=1), model.predict_proba(PLANTED)
    for row in (PLANTED.split.test[0], PLANTED.split.train[0]):
        answer = predictor.predict([{"id": row}]).filter(regex=ANSWERS)
        np.testing.assert_allclose(answer, expected[[row]], atol=1e-4)


def test_a_model_that_is_fitted_again_gets_a_new_record():
    model = GSNN(members=["sparse"], **QUICK).fit(PLANTED)
    predictor = NewNodePredictor(model, PLANTED)
    first = predictor.record
    assert predictor.record is first
    model.fit(PLANTED)
    assert predictor.record is not first


def test_a_record_that_outgrows_its_memory_goes_to_a_file(model, monkeypatch, tmp_path):
    def answers():
        return NewNodePredictor(model, PLANTED, reach=20).predict(*request(PLANTED))

    in_memory = answers()
    monkeypatch.setattr(replay, "_MOST_BYTES", 50_000)
    assert answers().equals(in_memory)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(InputError, match="Set TMPDIR"):
        answers()
