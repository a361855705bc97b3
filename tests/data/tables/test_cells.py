import numpy as np
import pyarrow as pa
from hypothesis import example, given
from hypothesis import strategies as st

from pyro_gsnn.data.tables.cells import TEXT, with_nulls


@given(st.lists(st.text(max_size=5), max_size=2), st.lists(st.tuples(st.text(max_size=5), st.booleans())))
@example(["age"], [("12", False), ("345", False), ("", True)])
def test_nulls_leave_the_other_cells_below_a_header_as_they_are(header, rows):
    cells = pa.array(header + [cell for cell, _ in rows], TEXT).slice(len(header))
    absent = np.array([gone for _, gone in rows], dtype=bool)
    assert with_nulls(cells, absent).to_pylist() == [None if gone else cell for cell, gone in rows]
