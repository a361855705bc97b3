import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from pyro_gsnn import Graph, Split, read_tables
from pyro_gsnn.core.options.split import SplitOptions
from pyro_gsnn.data.affinity import along_edges, label_vectors, through_neighbours
from pyro_gsnn.data.reading import describe
from pyro_gsnn.job.inputs import as_loaded, with_split

LABELS = np.repeat([0, 1, 2], 20)
NOISE = np.random.default_rng(0).standard_normal(60)


def test_counts_and_homophily_use_only_the_labels_that_a_fit_sees():
    graph = Graph.from_edges(
        [0, 1, 2, 3], [1, 2, 3, 4], 6, labels=[0, 0, 1, 1, 0, 1], split=Split([0, 1, 2], [3], [4, 5])
    )
    reading = describe(graph)
    assert reading.class_counts == {"0": 2, "1": 2}
    assert dict(reading.facts)["Edge homophily"].startswith("0.67 over 3 edges")
    assert describe(graph.replace(labels=[0, 0, 1, 1, 1, 0])).lines() == reading.lines()


def leaks(column, split=None):
    nodes = pd.DataFrame({"id": range(60), "noise": NOISE, "suspect": column, "label": LABELS})
    graph = read_tables(pd.DataFrame({"source": [0], "target": [1]}), nodes).replace(split=split)
    return [warning for warning in describe(graph).warnings if "gives the label away" in warning]


@pytest.mark.parametrize(
    "column",
    [LABELS, LABELS * 10 + NOISE, LABELS == 1, np.array(list("uvwxyz"))[LABELS * 2 + np.arange(60) % 2]],
    ids=["code", "noisy number", "one class", "finer categories"],
)
def test_a_column_that_gives_the_label_away_is_named(column):
    assert [warning[:16] for warning in leaks(column)] == ["Column 'suspect'"]


@pytest.mark.parametrize(
    "column", [LABELS + NOISE, np.arange(60) % 2, np.array(list("uvw"))[np.arange(60) % 3]]
)
def test_an_ordinary_column_is_not(column):
    assert not leaks(column)


def test_test_labels_neither_hide_nor_reveal_a_leak():
    train = np.arange(60) % 2 == 0
    assert leaks(np.where(train, LABELS, NOISE), Split(train, test=~train))
    assert not leaks(np.where(train, NOISE, LABELS), Split(train, test=~train))


@pytest.mark.parametrize("per_class", [1, 2])
def test_a_few_labels_in_many_columns_of_noise_show_no_leak(per_class):
    labels = np.arange(6 * per_class) % 6
    features = np.random.default_rng(0).standard_normal((len(labels), 3000))
    assert not describe(Graph.from_edges([0], [1], len(labels), features=features, labels=labels)).warnings


def test_a_good_predictor_is_not_called_a_leak_on_a_few_labels():
    rng, labels = np.random.default_rng(0), np.arange(20) % 2
    graphs = (
        Graph.from_edges([0], [1], 20, features=(3 * labels + rng.normal(size=20))[:, None], labels=labels)
        for _ in range(40)
    )
    assert not any(describe(graph).warnings for graph in graphs)


@pytest.mark.parametrize("task", ["class", "multi-label", "number"])
def test_affinity_is_the_correlation_over_all_pairs(task):
    rng = np.random.default_rng(1)
    labels = {
        "class": rng.integers(3, size=12),
        "multi-label": rng.integers(2, size=(12, 3)),
        "number": rng.normal(size=12),
    }
    vectors = label_vectors(Graph.from_edges([0], [1], 12, labels=labels[task], task=task), np.arange(12))
    members = (rng.random((12, 5)) < 0.3) * 1
    shared = members @ members.T * (1 - np.eye(12, dtype=int))
    for found, pairs in (
        (through_neighbours(sp.csr_array(members), vectors), shared),
        (along_edges(sp.csr_array(shared), vectors), shared > 0),
    ):
        ones, others = (vectors.toarray()[np.repeat(end, pairs[pairs > 0])] for end in np.nonzero(pairs))
        ones, others = ones - ones.mean(axis=0), others - others.mean(axis=0)
        assert found.correlation == pytest.approx((ones * others).sum() / (ones**2).sum())
        assert found.pairs == pairs.sum() // 2


@pytest.mark.parametrize(("run", "said"), [(1, "less alike"), (2, "about as alike"), (10, None)])
def test_each_sentence_follows_from_the_homophily(run, said):
    nodes = np.arange(60)
    graph = Graph.from_edges(nodes, (nodes + 1) % 60, 60, features=NOISE[:, None], labels=nodes // run % 2)
    reading = describe(graph)
    assert dict(reading.facts)["Edge homophily"].startswith(f"{1 - 1 / run:.2f}")
    assert [said in text for text in reading.notes + reading.warnings] == ([True] if said else [])


def test_after_a_split_is_drawn_the_notes_speak_of_its_labels_alone():
    nodes = np.arange(200)
    loaded = as_loaded(Graph.from_edges(nodes, (nodes + 1) % 200, 200, labels=nodes % 2))
    assert loaded.reading.notes and not with_split(loaded, SplitOptions(labels_per_class=2), 0).reading.notes
