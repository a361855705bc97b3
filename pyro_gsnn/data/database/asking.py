"""The time to predict from, and what it does to the examples."""

import numpy as np

from pyro_gsnn.core.options.spans import read_span
from pyro_gsnn.data.database.forecast import Question
from pyro_gsnn.data.database.labelled import LabelledExamples
from pyro_gsnn.data.database.link_paths import Population, activity
from pyro_gsnn.data.database.tables import DatabaseSource
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Database
from pyro_gsnn.graph.database import TIME
from pyro_gsnn.graph.labels import known_mask
from pyro_gsnn.graph.timeline import iso_time

_FEWEST_TO_JUDGE = 200  # rows with times; among fewer, one in a hundred is no clear minority
_STRAY = 0.01  # the share of the rows at either end that may have slips for times, such as the year 2099


def latest_time(database: Database) -> np.datetime64:
    """The default time to predict from. One that lies far beyond nearly all rows is more likely a slip."""
    timed = [table.time for table in database.tables.values() if table.time is not None]
    times, latest = np.concatenate([each[~np.isnat(each)] for each in timed]), database.latest
    assert latest is not None
    first, last = np.quantile(times.view(np.int64), [_STRAY, 1 - _STRAY], method="nearest").astype(TIME)
    if len(times) >= _FEWEST_TO_JUDGE and last > first and latest - last > last - first:
        tables = listed([name for name, table in database.tables.items() if latest in table.period])
        raise InputError(
            f"The latest time, {iso_time(latest)} in {tables}, lies far beyond nearly all rows, which end "
            f"around {iso_time(last)}. Correct it, or give --at the time to predict from."
        )
    return latest


def find_population(
    source: DatabaseSource, database: Database, active: str | None, question: Question | None
) -> Population:
    """All nodes, or those of ``--active``, by the rows of the table that it or the forecast names."""
    if active is None:
        return Population(database, source.kind)
    name, _, span = active.rpartition("=")
    table = source.table_name(name, "--active") if name else None
    rows = [question.rows] if question and not table else activity(database, source.kind, table)
    return Population(database, source.kind, np.timedelta64(read_span(span, "--active")), rows)


def as_of(
    given: LabelledExamples, at: np.datetime64, at_own_times: bool, reading: Reading
) -> LabelledExamples:
    """Without the labels that weren't known at ``at``. Test examples and blank ones stay, as they were asked.

    Args:
        at_own_times: each example is a node at its own time, so all up to ``at`` are still to be predicted.
    """
    examples = given.examples
    unknown_then = known_mask(given.labels) & ~given.asked & (examples.known_from > at)
    if unknown_then.any():
        reading.notes.append(
            f"{unknown_then.sum():,} label(s) are not used, as their horizon ends after {iso_time(at)}."
        )
    stays = examples.time <= at if at_own_times else ~unknown_then | (examples.time == at)
    return given.without_labels(unknown_then).take(stays)


def among(given: LabelledExamples, nodes: np.ndarray) -> LabelledExamples:
    """The labelled examples, and those of these ``nodes`` among the others."""
    return given.take(known_mask(given.labels) | np.isin(given.examples.node, nodes))


def nodes_to_ask(population: Population, at: np.datetime64) -> np.ndarray:
    """The nodes to predict at ``at``, of which there must be some."""
    if not len(nodes := population.at(at)):
        state, cure = ("known", "") if population.span is None else ("active", " or a longer --active")
        raise InputError(
            f"None of {population.kind!r} is {state} at {iso_time(at)}. Give another --at{cure}."
        )
    return nodes
