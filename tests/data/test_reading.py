import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import Graph, Split, read_tables
from pyro_gsnn.data.reading import describe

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
