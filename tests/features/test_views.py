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


@given(seed=st.integers(0, 99), returns=st.booleans())
def test_fits_that_share_their_passes_get_their_own_means_and_no_other_label(seed, returns):
    random = torch.Generator().manual_seed(seed)
    walk, targets = torch.rand(20, 20, generator=random) / 10, torch.randn(8, 12, generator=random)
    rows, folds = 2 * np.arange(8), np.arange(8) % 3

    def fits_of(targets):
        kept = [folds != fold for fold in (-1, 0, 1)]
        return [TrainingLabels(20, rows[k], targets[k], folds[k], 0.4, targets[k].mean(0)) for k in kept]

    fits, changed = fits_of(targets), fits_of(targets.index_fill(0, torch.tensor([3]), 9.0))
    shared = fits[0].means_of_fits(fits, walk.matmul, returns)
    torch.testing.assert_close(shared, [fit.means(walk.matmul, returns) for fit in fits])
    assert torch.equal(shared[1], changed[0].means_of_fits(changed, walk.matmul, returns)[1])
