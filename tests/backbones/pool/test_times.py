"""The pool on a graph with times."""

import numpy as np
import pytest

from pyro_gsnn import GSNN, InputError, make_model
from tests.features.history.shops import day, deleted_after, scrambled_after, shop, spend


@pytest.mark.parametrize("model", ["gsnn", "trees"])
def test_no_later_row_or_example_moves_a_prediction(model):
    graph = spend(shop())
    early = np.flatnonzero(graph.timeline.examples.time <= day(144))

    def predicted(graph):
        options = {"epochs": 5} if model == "gsnn" else {}
        return make_model(model, device="cpu", **options).fit(graph).predict(graph)

    whole = predicted(graph)
    np.testing.assert_array_equal(predicted(deleted_after(graph, day(144)))[early], whole[early])
    scrambled = predicted(scrambled_after(graph, day(144)))
    np.testing.assert_array_equal(scrambled[early], whole[early])
    assert not np.allclose(scrambled, whole)


def test_the_latest_labels_judge_the_fit():
    graph = spend(shop())
    graph = graph.subgraph(np.arange(graph.num_nodes)[::-1])
    times = graph.timeline.examples.time
    graph = graph.replace(labels=np.where(times <= day(130), graph.labels, np.nan))
    gsnn = GSNN(epochs=5, device="cpu").fit(graph)
    assert set(times[gsnn.held_out_[0]]) == set(day([102, 116, 130]))
    assert any("as of its time" in finding for finding in gsnn.findings_)


def test_labels_of_one_date_are_too_few_for_a_forward_fold():
    with pytest.raises(InputError, match=r"1 date\(s\).*Add labels at earlier dates"):
        GSNN(epochs=1).fit(spend(shop(), train_until=60))
