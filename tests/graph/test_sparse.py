import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyro_gsnn.graph.sparse import SparseMatrix
from pyro_gsnn.nn.functional import drop_features, half_mask


@given(rows=st.integers(1, 6), columns=st.integers(1, 6), density=st.floats(0.2, 1), seed=st.integers(0, 9))
def test_products_match_scipy_and_finite_differences(rows, columns, density, seed):
    matrix = sp.random_array((rows, columns), density=density, random_state=seed, format="csr")
    ours = SparseMatrix(matrix, dtype=torch.float64)
    dense = torch.tensor(np.random.default_rng(seed).normal(size=(columns, 2)), requires_grad=True)
    np.testing.assert_allclose((ours @ dense).detach(), matrix @ dense.detach().numpy())
    assert torch.autograd.gradcheck(
        lambda d, v: ours.with_values(v) @ d, (dense, ours.values.requires_grad_())
    )


def test_bags_give_a_column_to_each_distinct_member_and_add_up_repeats():
    members, values = torch.tensor([[9, 4, 9], [7, 4, 2]]), torch.arange(1.0, 7).view(2, 3)
    matrix, distinct = SparseMatrix.of_bags(members, values)
    expected = torch.tensor([[0.0, 2, 0, 4], [6, 5, 4, 0]])
    assert distinct.tolist() == [2, 4, 7, 9]
    assert torch.equal(matrix @ torch.eye(4), expected) and torch.equal(matrix.T @ torch.eye(2), expected.T)


@pytest.mark.parametrize("rate", [0.3, 0.9])
def test_dropout_keeps_each_entry_independently_at_its_rate(rate):
    torch.manual_seed(0)
    features, eye = SparseMatrix(np.ones((40, 50))), torch.eye(50)
    draws = torch.stack([drop_features(features, rate) @ eye for _ in range(200)]).flatten(1)
    np.testing.assert_allclose(draws.unique(), [0, 1 / (1 - rate)], rtol=2e-3)  # the rate is rounded
    kept = (draws > 0).double()
    assert kept.mean() == pytest.approx(1 - rate, abs=0.004)
    assert (kept[:, 1:] * kept[:, :-1]).mean() == pytest.approx((1 - rate) ** 2, abs=0.004)
    assert kept[:, [0, -1]].mean() == pytest.approx(1 - rate, abs=0.07)


@pytest.mark.parametrize("width", [9, 2**16 + 9])
def test_a_thinned_matrix_and_its_transpose_hold_the_kept_entries(width):
    ends = [0, 0, 2, 2, 2, 3], [1, width - 1, 0, 1, width - 2, 1]
    matrix, kept = sp.csr_array((np.arange(1.0, 7), ends), shape=(5, width)), np.array([0, 1, 3, 4])
    thinned = SparseMatrix(matrix).thinned(kept, 10)
    matrix.data *= 10 * np.isin(np.arange(6), kept)
    np.testing.assert_array_equal(thinned.T @ torch.eye(5), matrix.T.toarray())
    np.testing.assert_array_equal(thinned @ torch.arange(1.0 * width), matrix @ np.arange(width))


def test_a_half_mask_is_fair_independent_and_keeps_the_mean():
    torch.manual_seed(0)
    masks = torch.stack([half_mask(torch.empty(7, 11)) for _ in range(2000)]).flatten(1)
    assert set(masks.unique().tolist()) == {0, 2}
    assert (masks.mean(0) - 1).abs().max() < 0.1  # 4.5 standard errors, as below
    assert (masks.T.corrcoef() - torch.eye(77)).abs().max() < 0.1
