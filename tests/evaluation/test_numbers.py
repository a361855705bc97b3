"""A number's range, mean and intervals, and fits with wild labels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pyro_gsnn import Graph, fit_and_report, load_model, make_model, predict_and_report, prediction_intervals
from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.errors import FitWarning
from pyro_gsnn.evaluation.number_calibration import NumberCalibration, calibrated_out_of_fold
from pyro_gsnn.evaluation.prediction import NumberPrediction
from pyro_gsnn.evaluation.tasks import NumberTask
from pyro_gsnn.graph import Split

NODES = 2500
RNG = np.random.default_rng(0)
SIGNAL, NOISE = RNG.normal(size=(2, NODES))
LABELS = {
    "plain": 50 + 7 * SIGNAL + 3 * NOISE,
    "spending": (RNG.random(NODES) < stats.norm.cdf(SIGNAL - 0.6)) * np.exp(4 + 0.4 * SIGNAL + 0.6 * NOISE),
    "count": RNG.poisson(np.exp(SIGNAL - 1.2)) * 1.0,
    "percent": (50 + 60 * SIGNAL + 5 * NOISE).clip(0, 100),
    "skewed": np.exp(3 + 0.6 * SIGNAL + 0.7 * NOISE),
}
MODELS = [{"model": "gsnn", "epochs": 25}, {"model": "trees"}]
OTHERS = np.arange(1000, NODES)


def graph_of(labels, split, features=SIGNAL):
    return Graph.from_edges(
        [], [], len(labels), features=features[:, None], labels=labels, task="number", split=split
    )


def normal(centre, spread, warp):
    centre = np.asarray(centre, float)
    return NumberPrediction(centre, np.full(len(centre), spread), np.zeros(len(centre)), warp)


@pytest.mark.parametrize(
    ("values", "limits"),
    [
        (LABELS["plain"], (0, np.inf)),
        (LABELS["count"], (0, np.inf)),
        (-LABELS["spending"], (-np.inf, 0)),
        (SIGNAL, (-np.inf, np.inf)),
        (stats.norm.cdf(SIGNAL) / 2, (0, 1)),
        (stats.norm.cdf(SIGNAL) * 99, (0, 100)),
        (SIGNAL.round().clip(-2, 2) + 3, (1, 5)),
    ],
)
def test_the_limits_follow_from_the_labels(values, limits):
    assert TargetTransform.fit(values).limits == limits


def test_the_moments_are_those_of_the_closed_forms():
    centres = np.array([-2.0, 0.0, 1.5])
    censored = normal(centres, 1.0, TargetTransform(floor=0.0))
    mean = centres * stats.norm.cdf(centres) + stats.norm.pdf(centres)
    square = (centres**2 + 1) * stats.norm.cdf(centres) + centres * stats.norm.pdf(centres)
    np.testing.assert_allclose([censored.mean, censored.sd], [mean, np.sqrt(square - mean**2)], rtol=1e-5)
    logarithmic = normal(centres, 2.0, TargetTransform(centre=np.log(2e9), knee=1e-9))
    exact = stats.lognorm(2.0, scale=np.exp(centres))
    np.testing.assert_allclose([logarithmic.mean, logarithmic.sd], [exact.mean(), exact.std()], rtol=1e-3)


def test_the_calibration_finds_the_normal_that_was_cut_off():
    labels = np.maximum(SIGNAL + 0.5 * NOISE, 0)
    expected = normal(SIGNAL, 0.5, TargetTransform(floor=0.0)).mean
    prediction = normal(expected, 0.3, TargetTransform(floor=0.0))
    found, likely = NumberCalibration.fit(prediction, labels)(prediction), SIGNAL > 0.2
    assert abs(found.median - SIGNAL)[likely].mean() < 0.05 and not found.median[SIGNAL < -0.2].any()
    assert found.spread[likely].mean() == pytest.approx(0.5, abs=0.04)
    assert found.mean.sum() == pytest.approx(labels.sum(), rel=1e-3)
    np.testing.assert_array_equal(found.value, prediction.value)


def test_a_held_out_label_does_not_calibrate_its_own_prediction():
    labels = LABELS["count"][:200]
    prediction = normal(np.exp(SIGNAL[:200] - 1.2), 0.7, TargetTransform(floor=0.0))
    first, second = (
        calibrated_out_of_fold(prediction, labels + add * (np.arange(200) == 7)) for add in (0, 4)
    )
    np.testing.assert_array_equal(first.centre, prediction.centre)
    assert (first.mean[7], first.sd[7]) == (second.mean[7], second.sd[7]) and first.mean[8] != second.mean[8]


@pytest.mark.parametrize(
    ("name", "model"),
    [("spending", MODELS[0]), *((name, MODELS[1]) for name in ("spending", "count", "percent", "skewed"))],
    ids=str,
)
def test_answers_stay_in_range_and_the_means_add_up(name, model, tmp_path):
    labels, ceiling = LABELS[name], 100 if name == "percent" else np.inf
    graph = graph_of(labels, Split(np.arange(700), calibration=np.arange(700, 1000)))
    make_model(**model).fit(graph).save(tmp_path / "model")
    fitted = load_model(tmp_path / "model")
    prediction, intervals = fitted.predict_distribution(graph), prediction_intervals(fitted, graph, 0.9)
    answers = np.array([intervals.low, prediction.value, intervals.high, prediction.mean])
    assert answers.min() >= 0 and answers.max() <= ceiling and (np.diff(answers[:3], axis=0) >= 0).all()
    assert 0.86 < intervals.covers(OTHERS, labels[OTHERS]).mean() < 0.95
    assert prediction.mean[OTHERS].sum() == pytest.approx(labels[OTHERS].sum(), rel=0.1)
    if name in ("spending", "skewed"):
        assert prediction.value[OTHERS].sum() < 0.87 * labels[OTHERS].sum()


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_wild_labels_are_named_and_cost_the_others_little(model):
    clean = LABELS["plain"][:600]
    slipped = np.concatenate([[1e6, -9999, -9999], clean[3:]])
    graphs = [graph_of(labels, Split(np.arange(1, 300), [0]), SIGNAL[:600]) for labels in (clean, slipped)]
    before = make_model(**model).fit(graphs[0]).predict(graphs[0])
    with pytest.warns(FitWarning, match="1,000,000 at node '0', -9,999 at node '1', -9,999 at node '2'"):
        after = make_model(**model).fit(graphs[1]).predict(graphs[1])
    assert abs(after - clean)[300:].mean() < 1.1 * abs(before - clean)[300:].mean()


@pytest.mark.filterwarnings("ignore::pyro_gsnn.errors.FitWarning")
@pytest.mark.parametrize("folds", [None, 2])
def test_the_verdict_leaves_a_wild_label_out_and_the_table_doubts_it(folds, tmp_path):
    labels = np.concatenate([[1e6], LABELS["plain"][1:200]])
    graph = graph_of(labels, Split(np.arange(150)), SIGNAL[:200])
    outcome = fit_and_report(make_model("trees"), graph, out=tmp_path / "out", folds=folds)
    assert outcome.metrics["held_out_r2"] > 0.7 and outcome.metrics["held_out_labels"] == 149
    assert any("1,000,000 at node '0'" in warning for warning in outcome.warnings)
    row = pd.read_csv(tmp_path / "out/predictions.csv").iloc[0]
    assert row.given_label == 1e6 and row.label_doubt > 0.99 and 20 < row["mean"] < 80


def test_a_value_far_outside_the_labels_gets_a_wide_interval_and_a_warning(tmp_path):
    signal = SIGNAL[:300].clip(-2, 2)
    graph = graph_of(
        50 + 7 * signal + NOISE[:300], Split(np.arange(200), calibration=np.arange(200, 299)), signal
    )
    model = make_model("gsnn", epochs=25, members=("ridge",)).fit(graph)
    later = graph_of(graph.labels, graph.split, np.append(signal[:-1], 50))
    outcome = predict_and_report(model, later, out=tmp_path / "out", coverage=0.9)
    assert np.flatnonzero(outcome.prediction.far_outside).tolist() == [299]
    assert any("far outside" in warning and "node '299'" in warning for warning in outcome.warnings)
    low, high = outcome.review.intervals.low, outcome.review.intervals.high
    assert low[-1] < graph.labels.max() and (high - low)[-1] > 5 * np.median(high - low)


def test_predictions_on_different_scales_are_joined_in_the_users_units():
    one = normal([0.0, 1.0], 0.5, TargetTransform(10, 2, floor=0.0))
    other = replace(
        normal([-1.0], 0.5, TargetTransform(3, 4, floor=0.0)), offset=np.array([-0.2]), mean_shift=0.1
    )
    joined = NumberPrediction.concatenate([one, other])
    for name in ("value", "mean", "sd"):
        np.testing.assert_allclose(getattr(joined, name), np.append(getattr(one, name), getattr(other, name)))


def test_amounts_that_are_mostly_zero_are_tested_by_their_ranking():
    assert NumberTask(()).judging(LABELS["count"]).tested.key == "spearman"
    assert NumberTask(()).judging(LABELS["skewed"]).tested.key == "mae"
