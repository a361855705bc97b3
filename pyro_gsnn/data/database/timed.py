"""From an opened database and a question to a graph whose rows are examples."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pyro_gsnn.core.options.database import DatabaseOptions
from pyro_gsnn.core.options.forecast import read_forecast
from pyro_gsnn.core.options.spans import read_span
from pyro_gsnn.data.database import account, asking
from pyro_gsnn.data.database.columns import ColumnTypes, Typing, with_columns
from pyro_gsnn.data.database.forecast import CLASSES, Question, find_question, forecast_examples
from pyro_gsnn.data.database.given_labels import find_label_roles, place_labels, read_labels
from pyro_gsnn.data.database.labelled import LabelledExamples, no_examples
from pyro_gsnn.data.database.link_paths import Population
from pyro_gsnn.data.database.linking import link_tables
from pyro_gsnn.data.database.remembered import Remembered, make_encoding, remembered_in, standing_options
from pyro_gsnn.data.database.snapshot import snapshot_of
from pyro_gsnn.data.database.tables import ColumnFlags, DatabaseSource, column_flags
from pyro_gsnn.data.database.times import read_time
from pyro_gsnn.data.reading import LoadedGraph, Reading, described
from pyro_gsnn.data.tables.cells import to_numpy
from pyro_gsnn.data.tables.table import Column
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Database, Graph, Timeline
from pyro_gsnn.graph.timeline import iso_time


@dataclass(frozen=True, eq=False)
class _Made:
    """Examples, with the columns that they came from and what ``Remembered`` keeps of their making."""

    given: LabelledExamples
    uses: Mapping[Column, str] = field(default_factory=dict)
    at_own_times: bool = False
    label_times: str | None = None


@dataclass(frozen=True, eq=False)
class _ExampleMaker:
    """What both ways of making examples need. ``fitted`` is None in a fit."""

    source: DatabaseSource
    database: Database
    options: DatabaseOptions
    flags: ColumnFlags
    population: Population
    fitted: Remembered | None
    reading: Reading

    @property
    def horizon(self) -> np.timedelta64:
        return np.timedelta64(read_span(self.options.horizon, "--horizon"), "us")

    def time_to_predict_from(self) -> np.datetime64:
        at = self.options.at
        return asking.latest_time(self.database) if at is None else read_time(at, "--at")

    def by_forecast(self, question: Question) -> _Made:
        at = self.time_to_predict_from()
        nodes = asking.nodes_to_ask(self.population, at)
        given = forecast_examples(question, self.population, at, self.horizon, self.reading)
        if self.fitted is None and not len(given.labels):
            raise InputError(
                f"--forecast has nothing to learn from: no date a whole --horizon before {iso_time(at)} has "
                f"rows of {question.forecast.table!r} before and after it. Give a shorter --horizon or "
                "another --at."
            )
        if self.fitted is None and (given.labels == given.labels[0]).all():
            answer = given.classes[given.labels[0]] if given.classes else f"{given.labels[0]:g}"
            raise InputError(
                f"The answer to --forecast is {answer} in all {len(given.labels):,} past examples, so there "
                "is nothing to learn. Check the expression, --horizon and --active."
            )
        return _Made(given.asking(nodes, at))

    def _read_given(self) -> _Made:
        source, options, fitted = self.source, self.options, self.fitted
        classes = fitted.classes if fitted else []
        if fitted and source.labels is None and not fitted.at_own_times:
            return _Made(no_examples(source.kind, self.horizon, fitted.options["task"], classes))
        columns = find_label_roles(source, options, self.flags, required=fitted is None)
        if not (fitted or columns.labels):
            raise InputError(
                "There are no labels. Give --forecast to make them, --labels a table of id, time and label, "
                f"or --label-column a column of {source.kind!r}."
            )
        before = fitted.label_times if fitted else None
        placed = place_labels(
            columns, source, self.database, options, self.flags, self.horizon, before, self.reading
        )
        if not len(placed.examples):
            raise InputError(f"{columns.table.source} has no row about a known node. Give it some.")
        given = read_labels(columns, placed, options, self.flags, classes, self.reading)
        uses = dict.fromkeys(self.flags.kept, "copied to the output") | columns.uses
        for column in source.labels.columns if source.labels else ():
            self.reading.columns.append((f"labels.{column.name}", uses.get(column, "not used")))
        return _Made(given, columns.uses, columns.time is None, placed.time_type)

    def by_labels(self) -> _Made:
        """Blank and test rows say what to predict. Without any, or with --at or --active, nodes are added."""
        made, options = self._read_given(), self.options
        given = made.given
        if options.at is not None:
            given = asking.as_of(given, self.time_to_predict_from(), made.at_own_times, self.reading)
        if made.at_own_times:
            if options.active:
                given = asking.among(given, asking.nodes_to_ask(self.population, self.time_to_predict_from()))
        elif options.at is not None or options.active or not given.asked.any():
            at = self.time_to_predict_from()
            given = given.asking(asking.nodes_to_ask(self.population, at), at)
        if not (given.visible.any() if self.fitted is None else len(given.examples)):
            cure = "Give a later --at." if options.at is not None else "Add some, or check the split."
            raise InputError(f"There is no label to train on, or no node to predict. {cure}")
        return replace(made, given=given)


def _kept(source: DatabaseSource, flags: ColumnFlags, given: LabelledExamples) -> dict[str, np.ndarray]:
    own = [column for column in flags.kept if column.table is source.tables[source.kind]]
    return given.kept | {column.name: to_numpy(column.text)[given.examples.node] for column in own}


class InMemory:
    """The two steps of the reading that go through every row. A cluster has its workers take them."""

    def link_tables(self, source: DatabaseSource, reading: Reading) -> Database:
        return link_tables(source, reading)

    def with_columns(
        self, database: Database, source: DatabaseSource, typing: Typing, reading: Reading
    ) -> tuple[Database, ColumnTypes]:
        return with_columns(database, source, typing, reading)


def load_timed(
    source: DatabaseSource,
    options: DatabaseOptions,
    encoding: Mapping[str, Any] | None,
    files: dict[str, Any] | None,
    reading: Reading,
    rows: InMemory | None = None,
) -> LoadedGraph:
    """The graph of examples, with an account of how it was read and the columns to keep.

    Args:
        options: with a horizon; for a prediction, completed by those of the fit.
        encoding: a fitted model's, or None for a fit.
        files: what a model must remember of ``--nodes`` and ``--edges``.
        rows: who goes through the tables' rows, if not this process.
    """
    fitted = remembered_in(encoding) if encoding else None
    reading.notes += source.opened.notes
    reading.warnings += source.opened.warnings
    rows = rows or InMemory()
    database = rows.link_tables(source, reading)
    if (latest := database.latest) is None:
        raise InputError("--horizon needs rows with times, and no table has any. Give --time-column COLUMN.")
    flags = column_flags(source, options, fitted.items if fitted else ())
    question = find_question(read_forecast(options.forecast), source, database) if options.forecast else None
    population = asking.find_population(source, database, options.active, question)
    maker = _ExampleMaker(source, database, options, flags, population, fitted, reading)
    made = maker.by_forecast(question) if question else maker.by_labels()
    given = made.given

    known_by = given.examples.known_from[given.visible].max() if given.visible.any() else latest
    typing = Typing(flags, made.uses, known_by, fitted.types if fitted else None)
    database, types = rows.with_columns(database, source, typing, reading)
    account.note_untimed(database, reading)
    if question:
        account.warn_of_borrowed_times(question, source.opened.schema, reading)
        account.note_idle_nodes(question, population, given, reading)
    else:
        account.warn_of_the_end(given, latest, reading)
    if encoding is None:
        standing = standing_options(options) | {"label_kind": source.kind, "task": given.task}
        standing["label_column"] = (
            "|".join(each.name for each, use in made.uses.items() if use == "label") or None
        )
        classes = list(given.classes) if given.task == "multi-label" else []
        orders = list(source.opened.date_orders)
        remembered = Remembered(standing, types, classes, made.at_own_times, made.label_times, files, orders)
        positive = CLASSES[1] if question and given.task == "class" else None
        encoding = make_encoding(remembered, source.opened.schema, positive)
    snapshot = None if database.remote else snapshot_of(source, encoding, question and question.forecast)
    graph = Graph.from_timeline(
        Timeline(database, given.examples, snapshot),
        given.labels,
        classes=given.classes,
        task=given.task,
        split=given.split,
        name=source.opened.name,
        encoding=encoding,
    )
    loaded = described(graph, reading, _kept(source, flags, given))
    facts = account.question_facts(question, population, given) + loaded.reading.facts
    return replace(loaded, reading=replace(loaded.reading, facts=facts))
