import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from pyro_gsnn import GSNN, Split, load_model, make_model
from pyro_gsnn.core.metrics import reliability, score
from pyro_gsnn.estimators.saving import read_model, write_model
from pyro_gsnn.evaluation.calibration import Calibration

QUICK = {"epochs": 5, "samples": 4}
DIFFUSION = QUICK | {"backbone": "diffusion"}


def simulated(nodes, seed=0):
    """True probabilities, and labels drawn from them."""
    rng = np.random.default_rng(seed)
    truth = softmax(2 * rng.standard_normal((nodes, 4)), axis=1)
    return truth, (truth.cumsum(axis=1) < rng.random((nodes, 1))).sum(axis=1)


@pytest.mark.parametrize(("factor", "power"), [(3, 0), (0.05, 0), (1, 0.5)])
def test_a_known_distortion_is_undone(factor, power):
    truth, labels = simulated(20_000)
    logits = np.log(truth)
    distorted = softmax(factor * logits * logits.std(axis=1, keepdims=True) ** power, axis=1)
    found = Calibration.fit(distorted, labels, "validation")
    assert found.power == pytest.approx(1 / (1 + power) - 1, abs=0.07)
    assert abs(found(distorted) - truth).mean() < 0.01


@given(st.floats(1e-6, 50), st.floats(-0.9, 1), st.sampled_from([0, 1e-7, 1, 200]))
def test_the_predicted_class_never_changes(factor, power, scale):
    before = softmax(scale * np.random.default_rng(0).standard_normal((200, 5)), axis=1).astype(np.float32)
    after = Calibration(factor, power, "prior", 0)(before)
    assert (after.argmax(axis=1) == before.argmax(axis=1)).all()
    assert after.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_a_probe_with_many_labels_sets_the_mean_confidence():
    truth = simulated(2000)[0]
    for accuracy in (0.45, 0.8):
        found = Calibration.from_probe(truth, np.arange(2000) < 2000 * accuracy, 500)
        assert found(truth).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


def test_the_floor_is_the_mean_ece_of_true_probabilities():
    draws = [reliability(*simulated(500, seed)) for seed in range(100)]
    assert draws[0].floor == pytest.approx(np.mean([draw.ece for draw in draws]), rel=0.1)


def test_diffusion_is_calibrated_and_a_model_saved_without_its_calibration_is_not(graph, tmp_path):
    model, raw = GSNN(**DIFFUSION).fit(graph), GSNN(**DIFFUSION).fit(graph, calibrate=False)
    prediction, val = model.predict_distribution(graph), graph.split.val
    ours, before = prediction.probabilities, raw.predict_proba(graph)
    assert (model.calibration_.basis, raw.calibration_) == ("validation", None)
    assert score(ours[val], graph.labels[val])["nll"] < score(before[val], graph.labels[val])["nll"]
    assert (prediction.mutual_information <= prediction.entropy).all()
    model.save(tmp_path)
    assert (load_model(tmp_path).predict_proba(graph) == ours).all()
    description, tensors = read_model(tmp_path)
    del description["calibration"], description["coverage"]
    write_model(tmp_path, description, tensors)
    assert (load_model(tmp_path).predict_proba(graph) == before).all()


@pytest.mark.parametrize(
    ("options", "labels", "basis"),
    [(DIFFUSION, 3, "prior"), (DIFFUSION, 6, "probe"), (QUICK, 6, "cross-fitted")],
)
def test_pool_and_diffusion_need_no_refit(graph, options, labels, basis, monkeypatch):
    monkeypatch.setattr(GSNN, "clone", None)
    assert GSNN(**options).fit(graph.replace(split=Split(np.arange(labels)))).calibration_.basis == basis


def test_other_models_are_calibrated_on_request(graph):
    assert GSNN(preset="paper", **QUICK).fit(graph).calibration_ is None
    gcn, few = make_model("gcn", epochs=15), graph.replace(split=Split(np.arange(30)))
    before = score(gcn.fit(few).predict_proba(few)[30:], graph.labels[30:])
    after = score(gcn.fit(few, calibrate=True).predict_proba(few)[30:], graph.labels[30:])
    assert gcn.calibration_.basis == "cross-fitted"
    assert after["accuracy"] == before["accuracy"] and after["ece"] < before["ece"] / 2
