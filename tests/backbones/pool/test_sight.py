"""What the default must see, and what must not mislead it. Only behaviour is asked about."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from pyro_gsnn import GSNN, Graph, Split, draw_split, load_model, make_model, read_tables
from pyro_gsnn.backbones.pool.shares import ShareEstimate
from pyro_gsnn.errors import FitWarning
from pyro_gsnn.graph import Block, Kind, Relation
from tests.graphs import planted_graph

SIZE = 600
CLASSES = np.arange(SIZE) % 3


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit(graph, **options):
    gsnn = GSNN(**{"epochs": 20, "samples": 8, "device": "cpu"} | options).fit(graph)
    return gsnn, (gsnn.predict_proba(graph).argmax(1) == graph.labels)[graph.split.test].mean()


def on_random_edges(rng, features, labels=CLASSES, a_class=20, **rest):
    split, ends = draw_split(labels, labels_per_class=a_class), rng.integers(SIZE, size=(2, 2 * SIZE))
    return Graph.from_edges(*ends, SIZE, features=features, labels=labels, split=split, **rest)


def says(gsnn, words):
    return any(words in sentence for sentence in gsnn.findings_)


def test_direction_is_used_where_it_tells_the_class(rng):
    """One class writes to anybody and the other hears from anybody, so without direction they look alike."""
    labels = rng.integers(2, size=SIZE)
    senders, receivers = (rng.choice(np.flatnonzero(labels == side), 4 * SIZE) for side in (0, 1))
    ends = np.hstack(
        [[senders, rng.integers(SIZE, size=4 * SIZE)], [rng.integers(SIZE, size=4 * SIZE), receivers]]
    )
    graph = Graph.from_edges(*ends, SIZE, labels=labels, split=draw_split(labels, labels_per_class=10))
    (gsnn, accuracy), (blind, without) = fit(graph), fit(graph, directed="no")
    assert accuracy > max(0.9, without + 0.1)
    assert says(gsnn, "Direction matters")
    assert not says(blind, "Direction matters")


def test_an_arbitrary_direction_changes_nothing(graph):
    both, once = (graph.replace(adjacency=edges) for edges in (graph.adjacency, sp.triu(graph.adjacency)))
    first, second = (fit(each, epochs=3)[0].predict_proba(each) for each in (both, once))
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_classes_that_are_set_by_degree(rng):
    chances = rng.pareto(2, SIZE) + 0.3
    graph = Graph.from_edges(*rng.choice(SIZE, (2, 8 * SIZE), p=chances / chances.sum()), SIZE)
    labels = np.digitize(np.diff(graph.adjacency.indptr), [8, 16])
    assert fit(graph.replace(labels=labels, classes=None, split=draw_split(labels, label_rate=0.3)))[1] > 0.93


def test_classes_that_neighbour_other_classes(rng):
    sources = rng.integers(SIZE, size=5 * SIZE)
    targets = rng.integers(SIZE // 3, size=len(sources)) * 3 + (CLASSES[sources] + 1) % 3
    graph = Graph.from_edges(
        sources, targets, SIZE, labels=CLASSES, split=draw_split(CLASSES, label_rate=0.3)
    )
    assert fit(graph, directed="no")[1] > 0.9


def test_an_exclusive_or_is_learnt_and_useless_edges_are_named(rng):
    features = rng.normal(size=(SIZE, 6))
    exclusive_or = on_random_edges(rng, features, (features[:, 0] * features[:, 1] > 0) * 1, 100)
    assert fit(exclusive_or, epochs=60)[1] > 0.82
    linear = fit(on_random_edges(rng, features + 1.5 * np.eye(6)[CLASSES], a_class=60))[0]
    assert says(linear, "the edges add nothing")
    assert not says(fit(planted_graph(nodes=SIZE, per_class=30, val=0))[0], "the edges add nothing")


@pytest.mark.parametrize("apart", [True, False])
def test_hundreds_of_noisy_columns_cost_little(rng, apart):
    telling, noise = rng.normal(size=(SIZE, 3)) + 2.4 * np.eye(3)[CLASSES], rng.normal(size=(SIZE, 384))
    blocks = [Block("numbers", "numbers", 0, 3), Block("noise", "matrix", 3, 387)] if apart else []
    alone = on_random_edges(rng, telling)
    assert fit(alone.replace(features=np.hstack([telling, noise]), blocks=blocks))[1] > fit(alone)[1] - 0.03


def test_a_noisy_column_does_not_spoil_a_text(rng):
    common = [" ".join(f"w{word}" for word in rng.choice(110, 52, replace=False)) for _ in range(SIZE)]
    topics = [" ".join(f"t{label}x{word}" for word in rng.choice(40, 5, replace=False)) for label in CLASSES]
    nodes = pd.DataFrame(
        {"id": range(SIZE), "label": CLASSES, "text": np.char.add(np.char.add(common, " "), topics)}
    )
    edges = pd.DataFrame(rng.integers(SIZE, size=(2 * SIZE, 2)), columns=["source", "target"])

    def accuracy(table):
        graph = read_tables(edges=edges, nodes=table, id_column="id", label_column="label")
        return fit(graph.replace(split=draw_split(graph.labels, labels_per_class=20)))[1]

    assert accuracy(nodes.assign(noise=rng.normal(size=SIZE))) > max(accuracy(nodes) - 0.03, 0.9)


def test_votes_do_not_fade_as_labels_grow_many(rng):
    """A chain whose class is drawn anew every 5 nodes, with more labels than the diffusion's probe reads."""
    labels = rng.integers(4, size=2000).repeat(5)
    features = np.eye(4, 8)[labels] + rng.normal(size=(10_000, 8))
    chain = Graph.from_edges(np.arange(9999), np.arange(1, 10_000), 10_000, features=features, labels=labels)
    gsnn, accuracy = fit(chain.replace(split=draw_split(labels, label_rate=0.5)), epochs=14)
    assert accuracy > 0.82
    assert gsnn.summary_["z_votes"] > 1.5


def test_confidence_holds_among_nodes_without_edges(rng):
    graph = planted_graph(nodes=900, degree=10, homophily=0.95)
    linked = sp.diags_array((np.arange(900) % 5 > 0) * 1.0)
    graph = graph.replace(
        adjacency=linked @ graph.adjacency @ linked,
        features=rng.normal(size=(900, 6)) + 0.5 * np.eye(6)[graph.labels],
        split=draw_split(graph.labels, label_rate=0.15),
    )
    probabilities = fit(graph, epochs=60)[0].predict_proba(graph)
    for rows in (graph.split.test[graph.split.test % 5 == 0], graph.split.test[graph.split.test % 5 > 0]):
        accuracy = (probabilities[rows].argmax(1) == graph.labels[rows]).mean()
        assert probabilities[rows].max(1).mean() == pytest.approx(accuracy, abs=0.08)


@pytest.mark.parametrize("model", ["gsnn", "gcn", "trees"])
def test_a_node_with_no_path_to_a_label_and_no_features_gets_the_class_shares(model):
    cliques = sp.block_diag([np.ones((6, 6))] * 3)
    labels = np.array([0, 0, 0, -1, -1, -1, 1, *[-1] * 11])
    probabilities = (
        make_model(model, epochs=1).fit(Graph(cliques, None, labels)).predict_proba(Graph(cliques))
    )
    np.testing.assert_allclose(probabilities[12:], [[0.75, 0.25]] * 6)


@pytest.mark.parametrize(
    "options",
    [{}, {"backbone": "diffusion"}, {"preset": "paper"}, {"model": "gcn"}, {"model": "trees"}],
    ids=str,
)
def test_an_unconnected_component_changes_no_old_answer(rng, options, tmp_path):
    old = planted_graph(nodes=300, degree=4, val=0)
    old = old.replace(
        adjacency=old.adjacency * 3, features=old.features.toarray() + rng.normal(size=(300, 30))
    )
    new = planted_graph(nodes=300, seed=1)
    grown = Graph(
        sp.block_diag([old.adjacency, 9 * new.adjacency]), np.vstack([old.features, old.features + 2])
    )
    make_model(**options, epochs=1 if options.get("model") == "trees" else 14).fit(old).save(
        tmp_path / "model"
    )
    model = load_model(tmp_path / "model")
    np.testing.assert_allclose(model.predict_proba(grown)[:300], model.predict_proba(old), atol=1e-4)


def test_guard_stays_off_when_labels_are_picked_evenly_from_uneven_classes(rng):
    """One large class keeps to itself, and many small ones link to it."""
    labels = np.concatenate([np.zeros(1200, int), np.repeat(np.arange(1, 21), 30)])
    sources = np.repeat(np.arange(1800), 4)
    features = rng.normal(size=(1800, 21)) * 0.3 + np.eye(21)[labels]
    split = draw_split(labels, labels_per_class=5)
    graph = Graph.from_edges(
        sources, rng.integers(1200, size=7200), 1800, features=features, labels=labels, split=split
    )
    assert fit(graph, epochs=1, backbone="diffusion")[0].summary_["z_guard"] == 0


@pytest.fixture
def linked(rng):
    """Authors write papers, which appear at venues; only the venue tells an author's class."""
    authors = np.repeat(np.arange(SIZE), 3)
    venues = np.where(
        rng.random(len(authors)) < 0.9,
        CLASSES[authors] * 2 + rng.integers(2, size=1800),
        rng.integers(6, size=1800),
    )
    ones, papers = np.ones(1800), np.arange(1800)
    relations = [
        Relation("writes", sp.csr_array((ones, (authors, papers))), "author", "paper"),
        Relation("appears", sp.csr_array((ones, (papers, venues))), "paper", "venue"),
    ]
    return Graph(
        features=rng.normal(size=(SIZE, 4)),
        labels=CLASSES,
        split=draw_split(CLASSES, labels_per_class=15),
        relations=relations,
        num_nodes=SIZE,
        kind="author",
        other_kinds=[Kind("paper", 1800), Kind("venue", 6)],
    )


def test_useful_paths_are_found_and_a_random_relation_costs_nothing(linked, rng):
    noise = Relation(
        "random", sp.random_array((SIZE, SIZE), density=0.01, random_state=rng), "author", "author"
    )
    accuracy = fit(linked)[1]
    gsnn, with_noise = fit(linked.replace(relations=[*linked.relations, noise]))
    assert accuracy > 0.93
    assert with_noise > accuracy - 0.01
    (useful,) = (sentence for sentence in gsnn.findings_ if sentence.startswith("Useful"))
    (useless,) = (sentence for sentence in gsnn.findings_ if sentence.startswith("Useless"))
    assert "writes > appears" in useful
    assert "random" in useless


@pytest.mark.parametrize("options", [{"model": "gcn"}, {"preset": "paper"}])
def test_other_models_get_the_merged_graph_and_say_so(linked, options):
    with pytest.warns(FitWarning, match="merged"):
        model = make_model(**options, epochs=2).fit(linked)
    assert model.predict_proba(linked).shape == (SIZE, 3)


def test_known_cases_alone_rank_the_hidden_ones(rng, tmp_path):
    is_case = rng.random(SIZE) < 0.1
    known = np.flatnonzero(is_case)[::2]
    labels = np.where(np.isin(np.arange(SIZE), known), 0, -1)
    features = rng.normal(size=(SIZE, 4)) + 1.5 * is_case[:, None]
    graph = Graph.from_edges(
        *rng.integers(SIZE, size=(2, SIZE)), SIZE, features=features, labels=labels, classes=["case"]
    )
    GSNN(epochs=30, class_prior={"case": 0.1}).fit(graph.replace(split=Split(known)), positive="case").save(
        tmp_path / "m"
    )
    chances = np.delete(load_model(tmp_path / "m").predict_proba(graph)[:, 0], known)
    assert np.delete(is_case, known)[np.argsort(-chances)[:20]].mean() > 0.6
    assert chances.mean() == pytest.approx(0.08, abs=0.05)


def test_shares_are_found_without_the_diffusion_member(rng):
    labels = (rng.random(SIZE) < 0.2) * 1
    graph = on_random_edges(rng, rng.normal(size=(SIZE, 4)) + labels[:, None], labels, a_class=40)
    gsnn, _ = fit(graph, members=["ridge", "perceptron"])
    assert gsnn.predict_proba(graph)[:, 1].mean() == pytest.approx(0.2, abs=0.07)


def test_a_gap_in_the_mean_predictions_counts_only_beyond_their_noise():
    generator = torch.Generator().manual_seed(0)

    def shift(shares):
        truth = torch.eye(3).repeat(30, 1)
        others = torch.eye(3)[torch.multinomial(torch.tensor(shares), 3000, True, generator=generator)]
        logits = [each + torch.randn(each.shape, generator=generator) for each in (truth, others)]
        return ShareEstimate(logits[0], truth, logits[1]).shift

    assert np.mean([shift([1.0, 1.0, 1.0]) for _ in range(40)]) < 0.25
    assert np.mean([shift([8.0, 1.0, 1.0]) for _ in range(40)]) > 0.85


def test_a_large_well_labelled_graph_is_spared_the_diffusion_unless_asked(rng, monkeypatch, tmp_path):
    monkeypatch.setattr("pyro_gsnn.graph.matrices._ROWS_A_BLOCK", 250)
    monkeypatch.setattr("pyro_gsnn.features.table._ROWS_A_CHUNK", 250)
    monkeypatch.setattr("pyro_gsnn.features.aggregator._LARGE", SIZE - 1)
    features = rng.normal(size=(SIZE, 3)) + 3 * np.eye(3)[CLASSES]
    many, few = (on_random_edges(rng, features, a_class=count) for count in (100, 20))
    spared, accuracy = fit(many, epochs=5)
    assert accuracy > 0.9
    assert says(spared, "diffusion member was left out")
    assert "z_depth" not in spared.summary_
    spared.save(tmp_path / "model")
    afresh = load_model(tmp_path / "model").predict_proba(many)
    np.testing.assert_allclose(spared.predict_proba(many), afresh, atol=1e-6)
    with monkeypatch.context() as in_full_precision:
        in_full_precision.setattr("pyro_gsnn.features.aggregator._LARGE", SIZE)
        assert 0 < np.abs(load_model(tmp_path / "model").predict_proba(many) - afresh).mean() < 1e-3
    assert "z_depth" in fit(many, epochs=1, batch_size=2048)[0].summary_
    assert "z_depth" in fit(few, epochs=1)[0].summary_


def test_more_classes_than_hidden_units(rng):
    labels = np.arange(SIZE) % 20
    graph = on_random_edges(rng, rng.normal(size=(SIZE, 20)) + 6 * np.eye(20)[labels], labels, a_class=5)
    assert fit(graph, hidden=16, epochs=40, members=["diffusion"])[1] > 0.85
