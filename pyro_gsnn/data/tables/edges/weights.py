"""Edge weights: which column holds them, and their values."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables import words
from pyro_gsnn.data.tables.cells import TEXT, matches
from pyro_gsnn.data.tables.features.guesses import is_numeric
from pyro_gsnn.data.tables.features.numbers import plain_numbers, read_numbers
from pyro_gsnn.data.tables.table import Column, Table

_LEAST_TIMESTAMP = 1e8  # 1973, in Unix seconds
_SAMPLE = 5000  # cells; enough to see a column's form
_CURE = (
    "Weights must be finite and not negative. Correct it, or give --weight-column none, "
    "which reads signed values as a column of the edges."
)
# networkx writes an edge's attributes as a Python dict, which a comma may cut in two.
_ATTRIBUTE = r"""['"]weight['"]: *(?:np\.\w+\()?(?P<weight>[^,})]*)"""


def _holds_attributes(column: Column) -> bool:
    may_hold = column.values.type == TEXT or pa.types.is_struct(column.values.type)
    return may_hold and bool(matches(column.text[:_SAMPLE], f".*{_ATTRIBUTE}.*").any())


def named_weight(table: Table) -> Column | None:
    usual = filter(None, map(table.named, words.WEIGHT))
    return next(usual, None) or next((column for column in table.columns if "weight" in column.key), None)


def could_be_weights(column: Column) -> bool:
    """Numbers, but not Unix times, row numbers, ids or negative ones."""
    if not (len(column.values) and is_numeric(column)) or words.names_a_serial(column.name):
        return False
    if (numbers := plain_numbers(column)) is None:
        return True
    counting = column is column.table.columns[0] and (np.diff(numbers) > 0).all()
    return not (counting or (numbers > _LEAST_TIMESTAMP).all() or (numbers < 0).any())


def _is_signed(column: Column) -> bool:
    return (numbers := plain_numbers(column)) is not None and bool((numbers < 0).any())


def is_plain_weight(column: Column, rest: list[Column]) -> bool:
    """Whether one of the ``rest`` can mean nothing but weights, so that --weight-column none ignores it."""
    unnamed = not column.table.header and len(rest) == 1 and is_numeric(column)
    return _holds_attributes(column) or (("weight" in column.key or unnamed) and not _is_signed(column))


def guess_weight(table: Table, rest: list[Column], reading: Reading) -> Column | None:
    """``rest`` are the columns without another use. A signed score or rating is not a weight."""
    if (named := named_weight(table)) in rest and ("weight" in named.key or not _is_signed(named)):
        return named
    if attributes := next(filter(_holds_attributes, rest), None):
        return attributes
    if table.header or len(rest) != 1 or not is_numeric(rest[0]):
        return None
    if (numbers := plain_numbers(rest[0])) is not None and (numbers > _LEAST_TIMESTAMP).all():
        return None
    reading.notes.append(f"{table.source}: {rest[0].name} is the weight (if not, give --weight-column none).")
    return rest[0]


def read_weights(column: Column) -> np.ndarray:
    if _holds_attributes(column):
        cells = pc.struct_field(pc.extract_regex(column.text, _ATTRIBUTE), "weight").fill_null("1")
        column = Column(column.table, column.name, cells.cast(TEXT), column.named)
    weights = read_numbers(column, _CURE)
    if (bad := ~((weights >= 0) & (weights <= np.finfo(np.float32).max))).any():
        fault = "negative" if weights[bad][0] < 0 else "missing, too large or not finite"
        column.refuse(bad, f"is a weight that is {fault}. {_CURE}")
    return weights.astype(np.float32)
