import numpy as np

from pyro_gsnn.features.structural import StructuralFeatures
from tests.graphs import planted_graph


def test_structural_features_place_later_nodes_with_their_community():
    grown = planted_graph(nodes=330, degree=12, homophily=0.95).replace(
        node_ids=[f"n{i}" for i in range(330)]
    )
    features = StructuralFeatures.fit(grown.subgraph(np.arange(300)[::-1])).transform(grown)
    centres = np.stack([features[:300][grown.labels[:300] == label].mean(0) for label in range(3)])
    nearest = ((features[300:, None] - centres) ** 2).sum(-1).argmin(1)
    assert (nearest == grown.labels[300:]).mean() > 0.9
