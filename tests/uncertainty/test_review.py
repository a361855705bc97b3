import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from pyro_gsnn import Split, label_next, load_model, make_model, novelty, set_aside, suspect_labels
from pyro_gsnn.core.metrics import auroc
from pyro_gsnn.uncertainty.active_learning import greedy_design
from pyro_gsnn.uncertainty.analysis import analyse
from pyro_gsnn.uncertainty.review import Review
from pyro_gsnn.uncertainty.ridge import Ridge
from tests.graphs import planted_graph


def fitted(graph, name="gcn"):
    return make_model(name, epochs=10).fit(graph)


def test_left_out_predictions_are_those_of_refits():
    table, labels = np.random.default_rng(0).standard_normal((12, 5)), np.arange(12) % 3
    targets, expected = np.eye(3)[labels] - 1 / 3, []
    for row in range(12):
        rest = np.arange(12) != row
        inputs = table[rest]
        expected.append(
            table[row] @ np.linalg.solve(inputs.T @ inputs + 4 * np.eye(5), inputs.T @ targets[rest])
        )
    found = np.log(Ridge.fit(table, labels, 3).left_out)
    factor = found.std(axis=1).mean() / np.std(expected, axis=1).mean()
    assert found == pytest.approx(log_softmax(factor * np.array(expected), axis=1), abs=1e-4)


@given(st.integers(0, 1000))
def test_each_choice_removes_the_most_variance(seed):
    rng = np.random.default_rng(seed)
    points, noise = rng.standard_normal((12, 4)), rng.uniform(0.5, 2, 12)

    def variance(rows):
        precision = np.eye(4) + (points[rows].T / noise[rows]) @ points[rows]
        return np.trace(points @ np.linalg.solve(precision, points.T))

    chosen, gains, _ = greedy_design(points, noise, np.eye(4), points.T @ points, 6)
    for step, best in enumerate(chosen):
        before = chosen[:step].tolist()
        assert best == min(set(range(12)) - set(before), key=lambda row: variance([*before, row]))
        assert gains[step] == pytest.approx(variance(before) - variance([*before, best]))


@pytest.mark.parametrize("name", ["gsnn", "gcn"])
def test_a_class_without_labels_is_novel_and_is_asked_about(name):
    whole = planted_graph(nodes=600, classes=4, features=60)
    unseen = whole.labels == 3
    train = np.flatnonzero(~unseen)[:90]
    graph = whole.replace(split=Split(train, test=np.setdiff1d(range(600), train)))
    model = fitted(graph, name)
    review = Review.of(analyse(model, graph), graph, None)
    assert review.novelty_auroc > 0.95 and review.novelty.outlying > 0.15
    assert unseen[review.queries.rows[:10]].any()
    assert sorted(review.queries.rows) == graph.split.test.tolist()


def test_the_first_questions_are_spread_over_the_classes():
    graph = planted_graph(nodes=600, classes=6, features=90, per_class=1, val=0)
    assert len(set(graph.labels[label_next(fitted(graph), graph)[:6]])) >= 5


def test_with_every_class_labelled_few_nodes_lie_outside():
    graph = planted_graph(nodes=900, per_class=100)
    model = fitted(graph)
    assert 0.02 < Review.of(analyse(model, graph), graph, None).novelty.outlying < 0.09


@pytest.mark.parametrize("homophily", [0.85, 0.0])
def test_flipped_labels_are_found_and_corrected(homophily):
    clean = planted_graph(nodes=300, features=90, per_class=30, val=0, homophily=homophily)
    flipped, labels = clean.split.train[::10], clean.labels.copy()
    labels[flipped] = (labels[flipped] + 1) % 3
    graph = clean.replace(labels=labels)
    model = fitted(graph)
    suspects = suspect_labels(model, graph)
    wrong = np.isin(suspects.rows, flipped)
    assert (analyse(model, graph).embedding.edges is not None) == (homophily > 0)
    assert sorted(suspects.rows) == clean.split.train.tolist() and auroc(suspects.doubt, wrong) > 0.95
    assert (suspects.suggested == clean.labels[suspects.rows])[wrong].mean() > 0.7
    assert suspect_labels(model, clean).doubt.sum() < suspects.doubt.sum() / 2


def test_a_saved_model_finds_its_labels_in_a_shuffled_and_grown_graph(graph, tmp_path):
    named = graph.replace(node_ids=[f"n{row}" for row in range(120)])
    fitted(named.subgraph(np.arange(100)).replace(split=Split(np.arange(15)))).save(tmp_path)
    order = np.random.default_rng(0).permutation(120)
    model, later = load_model(tmp_path), named.subgraph(order).replace(labels=None)
    assert sorted(order[label_next(model, later)]) == list(range(15, 120))
    assert sorted(order[suspect_labels(model, later).rows]) == list(range(15))
    answered = later.replace(labels=np.where(order == 110, 0, -1), classes=["a new class"])
    assert 110 not in order[label_next(model, answered)]


def test_another_graph_with_the_same_ids_gets_none_of_the_labels(graph):
    model, other = fitted(graph), planted_graph(seed=1).replace(labels=None, split=None)
    assert len(label_next(model, other)) == 120 and not len(suspect_labels(model, other).rows)
    assert novelty(model, other).std() == pytest.approx(1)


@pytest.mark.parametrize("name", ["lp", "mlp", "gsnn"])
@pytest.mark.parametrize("change", ["features", "adjacency", "split"])
def test_odd_graphs_get_finite_figures(graph, name, change, tmp_path):
    odd = set_aside(graph.replace(**{change: np.zeros((120, 120)) if change == "adjacency" else None}), 0.8)
    make_model(name, epochs=2).fit(odd).save(tmp_path)
    model = load_model(tmp_path)
    review = Review.of(analyse(model, odd), odd, 0.8)
    assert np.isfinite([*review.metrics().values(), *review.novelty.scores, *review.suspects.doubt]).all()
