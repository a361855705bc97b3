import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pyro_gsnn.graph.row_sets import distinct, without

ROWS = st.lists(st.integers(0, 30)).map(lambda rows: np.array(rows, np.int64))


@given(ROWS, ROWS)
def test_they_agree_with_pythons_sets(rows, others):
    assert distinct(rows, others).tolist() == sorted({*rows, *others})
    assert without(rows, others).tolist() == [row for row in rows if row not in {*others}]
