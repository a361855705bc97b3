import numpy as np
import pytest
from scipy.stats import sem, t, ttest_rel

from pyro_gsnn.core.metrics import wilson_interval
from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.evaluation.measures import Measure, Score
from pyro_gsnn.evaluation.prediction import NumberPrediction, Prediction
from pyro_gsnn.evaluation.tasks import ClassTask

ERROR = Measure("error", "error", lambda p, y: np.mean(p.value - y), bounds=(-np.inf, np.inf), is_error=True)


def score_of(errors):
    ones = np.ones(len(errors))
    return Score.of(ERROR, NumberPrediction(errors, ones, ones, TargetTransform()), 0 * ones)


def test_the_jackknife_of_a_mean_is_students_interval_and_test():
    rng = np.random.default_rng(0)
    for _ in range(30):
        ours, theirs = rng.standard_normal((2, 15)) + np.array([[0], [0.6]])
        assert score_of(ours).interval == pytest.approx(t.interval(0.95, 14, ours.mean(), sem(ours)))
        clear = ttest_rel(ours, theirs, alternative="less").pvalue < 0.05
        assert score_of(ours).clearly_beats(score_of(theirs)) == clear


@pytest.mark.parametrize("nodes", [1000, 40_000])
def test_the_interval_of_macro_f1_is_wilsons_on_balanced_classes(nodes):
    labels = np.arange(nodes) % 2
    predicted = np.where(np.random.default_rng(0).random(nodes) < 0.8, labels, 1 - labels)
    measure = ClassTask(("a", "b")).measures(nodes)[1]
    found = Score.of(measure, Prediction(np.eye(2)[predicted], np.zeros(nodes)), labels).interval
    expected = wilson_interval(int((predicted == labels).sum()), nodes)
    assert found == pytest.approx(expected, abs=0.2 * np.ptp(expected))


def test_a_flawless_score_on_few_labels_is_not_certain():
    labels = np.arange(8) % 2
    for measure in ClassTask(("a", "b")).measures(8):
        low, high = Score.of(measure, Prediction(np.eye(2)[labels], np.zeros(8)), labels).interval
        assert low < 0.7 and high == 1
