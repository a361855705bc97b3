"""What a whole default fit and its prediction copy between the host and a GPU, and how often they wait."""

import numpy as np
import pytest

from experiments.benchmark_scale import generate
from pyro_gsnn import GSNN
from tests.gpu.cases import count_as_large, linked, timed

pytestmark = pytest.mark.filterwarnings("ignore::pyro_gsnn.errors.FitWarning")
NODES, LABELS = 1000, 40


def classes(_):
    return generate(NODES, 5 * NODES, 4, LABELS)


def number(_):
    graph = classes(_)
    return graph.replace(labels=graph.labels + np.linspace(0, 1, NODES), task="number", classes=())


def large(monkeypatch):
    count_as_large(monkeypatch)
    return classes(monkeypatch)


# The most bytes up and down, as multiples of the inputs' bytes, and the most waits: a fifth above today's.
# The features go up for their principal axes (all of them, on a graph this small), for the choice of paths,
# for the table, and for the prediction. A large graph's fit makes the prediction too. With times, each member
# takes its own sample of the rows in each fit.
CASES = {
    "large": (large, 3.5, 0.2, 390),
    "classes": (classes, 8.4, 0.2, 580),
    "number": (number, 6.2, 0.1, 290),
    "linked": (lambda _: linked(NODES, 100, LABELS), 8.6, 2.0, 560),
    "timed": (timed, 21, 0.5, 150),
}


@pytest.mark.parametrize("case", CASES)
def test_a_fit_and_its_prediction_copy_little(simulator, case, monkeypatch):
    make, most_up, most_down, most_waits = CASES[case]
    graph = make(monkeypatch)
    model = GSNN(device="cuda", epochs=1, samples=2).fit(graph)
    model.predict_distribution(graph)
    # An edge is a 32-bit column and a weight, in each direction.
    inputs = 4 * graph.num_nodes * model.num_features_ + sum(16 * each.edges.nnz for each in graph.relations)
    del simulator.bytes_down["forest.py:grow"]  # the labelled rows, for scikit-learn
    assert simulator.bytes_up.total() <= most_up * inputs, simulator.bytes_up
    assert simulator.bytes_down.total() <= most_down * inputs, simulator.bytes_down
    assert simulator.waits.total() <= most_waits, simulator.waits
    assert not simulator.lists
