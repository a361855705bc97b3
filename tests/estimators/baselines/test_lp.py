import numpy as np
import pytest

from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.baselines.lp import LabelPropagation
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.graph.normalise import symmetric_normalised


def test_converges_to_the_closed_form(graph):
    nodes = graph.split.train
    seeds = np.zeros((120, 3))
    seeds[nodes, graph.labels[nodes]] = 1
    scores = np.linalg.solve(np.eye(120) - 0.7 * symmetric_normalised(graph.adjacency).toarray(), seeds)
    reached = scores.sum(1) > 0
    got = LabelPropagation(spread=0.7).fit(graph.replace(split=Split(nodes))).predict_proba(graph)
    np.testing.assert_allclose(
        got[reached], (scores / scores.sum(1, keepdims=True).clip(1e-99))[reached], atol=1e-3
    )


def test_labels_follow_node_ids(tmp_path):
    def paths(ids, **rest):
        return Graph.from_edges([0, 2], [1, 3], 5, features=np.eye(5), node_ids=ids, **rest)

    LabelPropagation().fit(paths(list("äbcde"), labels=[0, -1, 1, 1, -1])).save(tmp_path / "model")
    model = LabelPropagation.load(tmp_path / "model")
    probabilities = model.predict_proba(paths(list("xcyäz")))
    np.testing.assert_allclose(probabilities[:, 0], [0, 0, 1, 1, 0.5], atol=1e-3)
    with pytest.raises(InputError, match="none of the nodes"):
        model.predict_proba(paths(list("vwxyz")))
