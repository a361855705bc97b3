"""The size of a graph with times, in words."""

import numpy as np

from pyro_gsnn.core.options.spans import span_words
from pyro_gsnn.graph import DatabaseTable, Timeline
from pyro_gsnn.graph.timeline import iso_time


def period(times: np.ndarray) -> str:
    """Such as "at 12 times from 2024-01-01 to 2024-11-04", for at least one time."""
    distinct = np.unique(times)
    if len(distinct) == 1:
        return f"at {iso_time(distinct[0])}"
    return f"at {len(distinct):,} times from {iso_time(distinct[0])} to {iso_time(distinct[-1])}"


def _table_size(table: DatabaseTable) -> str:
    size = f"{table.whole_size:,} rows"
    if table.time is None:
        return f"{size}, without a time"
    times = table.period
    return f"{size} from {iso_time(times[0])} to {iso_time(times[1])}" if len(times) else size


def timeline_facts(timeline: Timeline) -> list[tuple[str, str]]:
    """(name, value) pairs on the examples, their horizon and each table."""
    examples = timeline.examples
    nodes = f"{len(np.unique(examples.node)):,} of the {examples.kind}"
    return [
        ("Examples", f"{len(examples):,}, for {nodes}, {period(examples.time)}"),
        ("Horizon", span_words(examples.horizon)),
        *((f"Table {name}", _table_size(table)) for name, table in timeline.database.tables.items()),
    ]
