"""A pool without the diffusion member still notices junk edges at the training nodes."""

import numpy as np
import pytest

from pyro_gsnn import GSNN, Graph
from pyro_gsnn.backbones.diffusion.findings import TAMPERED
from tests.graphs import planted_graph


@pytest.mark.parametrize(("junk", "pin", "noticed"), [(12, (), True), (0, (), False), (12, ["guard"], False)])
def test_junk_edges_are_noticed_and_not_read(junk, pin, noticed):
    clean = planted_graph(nodes=450, features=24, degree=8, per_class=15, val=0, homophily=1)
    sources = np.repeat(clean.split.train, junk)
    targets = np.random.default_rng(0).integers(150, size=len(sources)) * 3 + (clean.labels[sources] + 1) % 3
    graph = clean.replace(adjacency=clean.adjacency + Graph.from_edges(sources, targets, 450).adjacency)
    gsnn = GSNN(members=["ridge"], pin=pin, epochs=1, samples=2, device="cpu").fit(graph)
    assert (TAMPERED in gsnn.findings_) == noticed
    without_edges = graph.replace(adjacency=0 * graph.adjacency)
    assert np.allclose(gsnn.predict(without_edges), gsnn.predict(graph)) == noticed
