"""Stated shares of the classes, beside a class to find."""

import numpy as np

from pyro_gsnn import GSNN
from tests.graphs import planted_graph


def test_the_name_of_the_other_class_does_not_switch_them_off():
    def probabilities(other, **options):
        graph = planted_graph(nodes=60, classes=2, per_class=12, val=0).replace(classes=["case", other])
        model = GSNN(epochs=2, members="trees", **options).fit(graph, positive="case")
        assert not model.from_known_cases
        return model.predict_proba(graph)

    stated = probabilities("not case", class_prior={"case": 0.05})
    assert np.array_equal(stated, probabilities("other", class_prior={"case": 0.05}))
    assert not np.allclose(stated, probabilities("not case"))
