import numpy as np
import pytest

from pyro_gsnn.features.history.labels import EarlierLabels


def labels(times, value, node=1):
    return EarlierLabels(np.full(len(times), node), np.array(times), np.full((len(times), 1), value))


@pytest.mark.parametrize(
    ("given", "node", "times", "values"),
    [
        ([10, 20, 30], 1, [10, 20, 30], [1, 1, 1]),
        ([20], 1, [10, 20, 30], [0, 1, 0]),
        ([35, 40], 1, [10, 20, 30, 35, 40], [0, 0, 0, 1, 1]),
        ([13, 23, 33], 1, [10, 13, 23, 33], [0, 1, 1, 1]),
        ([9], 0, [9, 10, 20, 30], [1, 0, 0, 0]),
    ],
)
def test_given_labels_replace_the_stored_ones_of_their_periods(given, node, times, values):
    updated = labels([10, 20, 30], 0).updated(labels(given, 1, node), horizon=10)
    assert (updated.known_from.tolist(), updated.values[:, 0].tolist()) == (times, values)
