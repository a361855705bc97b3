"""The examples and labels that ``--forecast`` makes, at past dates a horizon apart."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from pyro_gsnn.core.options.forecast import Forecast
from pyro_gsnn.data.database.labelled import LabelledExamples
from pyro_gsnn.data.database.link_paths import (
    LinkPath,
    NodeRows,
    NumberColumn,
    Population,
    node_rows,
    shortest_paths,
)
from pyro_gsnn.data.database.tables import DatabaseSource
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.data.tables.features.numbers import read_numbers
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Database, Examples
from pyro_gsnn.graph.database import TIME, period_of
from pyro_gsnn.graph.timeline import iso_time

CLASSES = ("no", "yes")
_COMPARISONS = {
    "==": (operator.eq, "exactly"),
    "!=": (operator.ne, "other than"),
    "<": (operator.lt, "below"),
    "<=": (operator.le, "at most"),
    ">": (operator.gt, "above"),
    ">=": (operator.ge, "at least"),
}
_NOUNS = {"sum": "sum", "mean": "mean", "min": "least", "max": "greatest"}
_ZERO_OF_NONE = ("count", "sum")  # the others give a node without rows no label
# Dates go back until there are this many examples, which a fit takes in under a minute,
_ENOUGH_EXAMPLES = 50_000
# and this many dates, so that forward folds have some to train on and several to score.
_ENOUGH_DATES = 8
_MOST_AT_A_DATE = 25_000  # with that many dates, the 200,000 examples that a fit is built for
_MOST_DATES = 1000  # bounds the work where few nodes are asked about and the horizon is short


def _reduced(rows: NodeRows, window: slice, function: str) -> pd.Series:
    """By node."""
    nodes = rows.node[window]
    values = np.ones(len(nodes)) if rows.values is None else rows.values[window]
    return pd.Series(values).groupby(nodes).agg(function)


@dataclass(frozen=True, eq=False)
class Question:
    """A forecast whose names were found in a database.

    Attributes:
        rows: those of the forecast's table that belong to a node, in parts, with its column's values.
    """

    forecast: Forecast
    path: LinkPath
    rows: Sequence[NodeRows]

    def answers(self, nodes: np.ndarray, start: np.datetime64, end: np.datetime64) -> np.ndarray:
        """(nodes,) the number for each over (start, end]; NaN for the mean, min or max of no values."""
        function = self.forecast.function
        reduced = pd.concat([_reduced(part, part.within(start, end), function) for part in self.rows])
        of_none = 0.0 if function in _ZERO_OF_NONE else np.nan
        return reduced.astype(float).reindex(nodes, fill_value=of_none).to_numpy()

    def words(self, horizon: str) -> str:
        """The question about one node, given the horizon in words."""
        asked = self.forecast
        rows = f"{asked.table} (by {'.'.join(self.path)}) in the next {horizon}"
        subject = f"the number of its {rows}"
        if asked.column is not None:
            subject = f"the {_NOUNS[asked.function]} of {asked.column} over its {rows}"
        condition = "" if asked.function in _ZERO_OF_NONE else ", if it has any"
        if asked.comparison is None:
            return f"what will be {subject}{condition}?"
        return f"will {subject} be {_COMPARISONS[asked.comparison][1]} {asked.threshold:.12g}{condition}?"


def _path(forecast: Forecast, database: Database, kind: str) -> LinkPath:
    paths = shortest_paths(database, forecast.table, kind, forecast.via)
    if len(paths) == 1:
        return paths[0]
    if paths:
        subject = ".".join(filter(None, [forecast.table, forecast.column]))
        ways = [f"{forecast.function}({subject} via {'.'.join(path)})" for path in paths]
        raise InputError(
            f"{forecast.table!r} refers to {kind!r} in {len(paths)} ways. Say which --forecast means: "
            f"{' or '.join(ways)}."
        )
    via = f" via {'.'.join(forecast.via)}" if forecast.via else ""
    children = list(dict.fromkeys(child.name for child, _ in database.children(kind)))
    raise InputError(
        f"--forecast takes the rows of {forecast.table!r} that belong to each of {kind!r}, but no links lead "
        f"there{via}. Tables that refer to {kind!r}: {listed(children) or 'none'}. "
        "Check --label-kind, or add the link in --schema."
    )


def _numbers(function: str, column: Column) -> np.ndarray:
    cure = f"--forecast takes the {function} of numbers: correct or blank it, or name another column."
    if pa.types.is_timestamp(column.values.type):
        column.refuse(0, f"is not a number. {cure}")
    values = read_numbers(column, cure)
    return np.where(np.isinf(values), np.nan, values)


def find_question(forecast: Forecast, source: DatabaseSource, database: Database) -> Question:
    """Look up the forecast's table, its column and its way to the nodes."""
    forecast = replace(forecast, table=source.table_name(forecast.table, "--forecast"))
    path, column = _path(forecast, database, source.kind), None
    if forecast.column is not None:
        cells = source.tables[forecast.table].require(forecast.column, "The column of --forecast")
        column = NumberColumn(cells, partial(_numbers, forecast.function))
    if not (rows := node_rows(database, forecast.table, path, column)):
        raise InputError(
            f"--forecast needs the time of each row of {forecast.table!r}, which has none. "
            f"Give --time-column {forecast.table}=COLUMN."
        )
    return Question(forecast, path, rows)


def _sample(nodes: np.ndarray, ids: np.ndarray, time: np.datetime64) -> np.ndarray:
    """Positions among ``nodes``, chosen by id and date so that the order of the rows is irrelevant."""
    draws = pd.util.hash_array(pd.util.hash_array(ids[nodes]) ^ time.astype(TIME).view(np.uint64))
    return np.sort(np.argsort(draws)[:_MOST_AT_A_DATE])


def _past_dates(
    question: Question, at: np.datetime64, horizon: np.timedelta64, reading: Reading
) -> np.ndarray:
    """Latest first. Each has some row before it and some after it, and its horizon has ended by ``at``."""
    periods = [period_of(part.time[part.time <= at]) for part in question.rows]
    times, table = period_of(np.concatenate(periods)), question.forecast.table
    if not len(times):
        return times
    gap, last = at - times[-1], iso_time(times[-1])
    # After a gap of a whole horizon the table has likely ended, and cut short the horizon that it ended in.
    skipped = -(-gap // horizon) if gap >= horizon else 0
    if gap > horizon / 2:
        outcome = "no labels are made for that gap" if skipped else "the latest labels may be incomplete"
        reading.warnings.append(
            f"{table!r} has no row from {last} to {iso_time(at)}, the time to predict from, so {outcome}. "
            f"If the table just ends there, give --at {last}."
        )
    steps = np.arange(skipped + 1, min((at - times[0]) // horizon, skipped + _MOST_DATES) + 1)
    return at - steps * horizon


def forecast_examples(
    question: Question, population: Population, at: np.datetime64, horizon: np.timedelta64, reading: Reading
) -> LabelledExamples:
    """The labelled examples, earliest first. They read no row later than ``at``."""
    ids = population.database.tables[population.kind].ids
    assert ids is not None  # the forecast's rows refer to it
    nodes, times, answers = [np.zeros(0, np.int64)], [np.zeros(0, TIME)], [np.zeros(0)]
    count, dates, sampled = 0, 0, False
    for time in _past_dates(question, at, horizon, reading):
        asked = population.at(time)
        found = question.answers(asked, time, time + horizon)
        rows = np.flatnonzero(~np.isnan(found))
        if len(rows) > _MOST_AT_A_DATE:
            rows = rows[_sample(asked[rows], ids, time)]
            sampled = True
        nodes.append(asked[rows])
        times.append(np.full(len(rows), time))
        answers.append(found[rows])
        count += len(rows)
        dates += bool(len(rows))
        if count >= _ENOUGH_EXAMPLES and dates >= _ENOUGH_DATES:
            break
    if sampled:
        reading.notes.append(f"At each past date, a sample of {_MOST_AT_A_DATE:,} nodes at most is labelled.")
    examples = Examples(population.kind, np.concatenate(nodes[::-1]), np.concatenate(times[::-1]), horizon)
    numbers = np.concatenate(answers[::-1])
    if question.forecast.comparison is None:
        return LabelledExamples(examples, numbers, "number")
    holds, _ = _COMPARISONS[question.forecast.comparison]
    return LabelledExamples(
        examples, holds(numbers, question.forecast.threshold).astype(int), "class", CLASSES
    )
