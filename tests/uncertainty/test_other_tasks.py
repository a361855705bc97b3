import numpy as np
import pytest
import scipy.sparse as sp

from pyro_gsnn import (
    InputError,
    Split,
    label_next,
    novelty,
    prediction_intervals,
    prediction_sets,
    set_aside,
    suspect_labels,
)
from pyro_gsnn.core.metrics import auroc
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.graph import Graph, Kind, Relation
from pyro_gsnn.job.assess import out_of_reach
from pyro_gsnn.uncertainty.analysis import analyse
from pyro_gsnn.uncertainty.review import Review
from tests.oracle import multi_label_case, number_case, oracle


def test_intervals_cover_within_each_third_of_the_degrees_though_the_model_ignores_them():
    graph, prediction = number_case(12_000, noise=lambda degrees: 3 / (1 + degrees))
    half = np.arange(6000)
    graph = graph.replace(split=Split(half[:1000], test=half + 6000, calibration=half[1000:]))
    review = Review.of(analyse(oracle(graph, prediction), graph), graph, 0.9)
    covered = [value for name, value in review.metrics().items() if name.startswith("test_coverage")]
    assert covered == pytest.approx([0.9] * 4, abs=0.025) and not review.warnings


def test_too_few_labels_make_endless_intervals_and_sets_are_refused():
    graph, prediction = number_case()
    intervals = prediction_intervals(oracle(graph, prediction), graph, 0.9)
    assert np.isinf([intervals.low, intervals.high]).all() and "Too few" in intervals.warnings[0]
    aside = set_aside(graph, 0.9)
    assert np.isfinite(prediction_intervals(oracle(aside, prediction), aside, 0.9).high).all()
    with pytest.raises(InputError, match="prediction_intervals"):
        prediction_sets(oracle(graph, prediction), graph, 0.9)


@pytest.mark.parametrize("case", [number_case, multi_label_case])
def test_wrong_labels_are_doubted_and_hidden_ones_change_nothing(case):
    clean, prediction = case()
    labels, wrong = clean.labels.copy(), np.arange(0, 200, 20)
    labels[wrong] = 3 * labels[wrong] if clean.task == "number" else 1 - labels[wrong]
    graph = clean.replace(labels=labels)
    model = oracle(graph, prediction)
    suspects = suspect_labels(model, graph)
    assert (
        auroc(suspects.doubt, np.isin(suspects.rows, wrong)) > 0.97
        and 8 <= (suspects.doubt > 0.5).sum() <= 13
    )
    assert sorted(label_next(model, graph)) == list(range(200, 400))
    labels[200:] = labels[:200]
    other = graph.replace(labels=labels)
    assert (novelty(model, other) == novelty(model, graph)).all()
    assert (label_next(model, other) == label_next(model, graph)).all()


def test_links_through_another_kind_count():
    """Users 0-59 share devices within two groups, and users 60-65 share one with nobody labelled."""
    users = np.arange(66)
    devices = np.where(users < 60, users % 2 * 3 + users // 2 % 3, 6)
    uses = sp.csr_array((np.ones(126), (np.r_[users, users[:60]], np.r_[devices, devices[:60] // 3 * 3])))
    labels = np.where(users < 30, (users + (users == 7)) % 2, -1)
    relations = [Relation("uses", uses, "node", "device")]
    graph = Graph(relations=relations, num_nodes=66, other_kinds=[Kind("device", 7)], labels=labels)
    model = oracle(graph, Prediction(np.full((66, 2), 0.5), np.zeros(66)))
    assert suspect_labels(model, graph).rows[0] == 7 and novelty(model, graph).argmax() >= 60
    [warning] = out_of_reach(analyse(model, graph))
    assert warning.startswith("6 node(s)") and "no path to a label" in warning
    described = graph.replace(other_kinds=(Kind("device", 7, np.arange(7.0)[:, None]),))
    assert not list(out_of_reach(analyse(model, described)))
