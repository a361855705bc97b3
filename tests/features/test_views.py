import numpy as np
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyro_gsnn import Graph
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.features.meta_path import MetaPath
from pyro_gsnn.features.steps import Step
from pyro_gsnn.features.training_labels import TrainingLabels

CPU = torch.device("cpu")


@given(seed=st.integers(0, 99), steps=st.integers(1, 2), far=st.booleans())
def test_no_node_reads_its_own_label(seed, steps, far):
    graph = Graph(sp.random_array((20, 20), density=0.2, random_state=seed))
    route, aggregator = MetaPath([list(Step("edges", "both"))] * steps, "edges", far), Aggregator(graph, CPU)
    targets = torch.randn(8, 2, generator=torch.Generator().manual_seed(seed))
    changed = targets.index_fill(0, torch.tensor([3]), 9.0)
    first, second = (
        route.labels(aggregator, TrainingLabels(20, np.arange(8), t, np.arange(8) % 3, 0.4))
        for t in (targets, changed)
    )
    assert torch.equal(first[3], second[3])
