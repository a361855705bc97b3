import numpy as np
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import ExtraTreeRegressor

from pyro_gsnn.nn.forest import Forest

CPU = torch.device("cpu")


@given(seed=st.integers(0, 99), outputs=st.integers(2, 4))
def test_a_forest_of_tensors_equals_scikit_learns_trees(seed, outputs):
    rng = np.random.default_rng(seed)
    table, targets = rng.normal(size=(60, 5)).round(1).astype(np.float32), rng.normal(size=(60, outputs))
    subspaces = np.array([rng.permutation(5)[:3] for _ in range(3)])
    models = [ExtraTreeRegressor(random_state=seed).fit(table[:40, part], targets[:40]) for part in subspaces]
    means = sp.csr_array(np.vstack([model.tree_.value[..., 0] for model in models]))
    forest = Forest.of([model.tree_ for model in models], subspaces, means, CPU)
    expected = np.mean(
        [model.predict(table[:, part]) for model, part in zip(models, subspaces, strict=True)], 0
    )
    np.testing.assert_allclose(forest(torch.tensor(table)), expected, atol=1e-5)
