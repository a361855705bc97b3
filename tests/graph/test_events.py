import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from pyro_gsnn import InputError
from pyro_gsnn.graph import Events

ENDS = st.integers(-1, 3)
ROWS = st.lists(st.tuples(ENDS, ENDS, st.integers(0, 3)), max_size=12)
NODES = st.lists(st.integers(0, 3), unique=True)


def events_of(rows, weighted=True):
    source, target, weight = np.array(rows, int).reshape(-1, 3).T
    numbers = sp.csr_array(np.arange(len(rows), dtype=np.float32)[:, None])
    return Events(source, target, (4, 4), weight.astype(np.float32) if weighted else None, numbers)


@given(ROWS, st.booleans())
@settings(max_examples=40, derandomize=True, deadline=None)
def test_the_matrix_is_that_of_a_loop(rows, weighted):
    expected = np.zeros((4, 4))
    for source, target, weight in rows:
        if source >= 0 and target >= 0:
            expected[source, target] = expected[source, target] + weight if weighted else 1
    np.testing.assert_array_equal(events_of(rows, weighted).matrix().toarray(), expected)


@given(ROWS, NODES, NODES)
@settings(max_examples=40, derandomize=True, deadline=None)
def test_a_part_has_every_row_of_its_nodes(rows, sources, targets):
    events, nodes = events_of(rows), (np.array(sources, int), np.array(targets, int))
    part = events.around(*nodes)
    for whole, cut, kept in zip(events.incidence, part.incidence, nodes, strict=True):
        np.testing.assert_array_equal(
            (cut @ part.features).toarray(), (whole @ events.features).toarray()[kept]
        )


def test_an_end_outside_its_kind_is_refused():
    with pytest.raises(InputError, match="from 0 to 3"):
        events_of([(0, 4, 1)])
