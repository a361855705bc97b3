"""What the summary says of a question with times, beyond the graph's own description."""

import numpy as np

from pyro_gsnn.core.options.spans import span_words
from pyro_gsnn.data.database.forecast import Question
from pyro_gsnn.data.database.labelled import LabelledExamples
from pyro_gsnn.data.database.link_paths import Population
from pyro_gsnn.data.database.schema import Schema
from pyro_gsnn.data.database.times import NEVER
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.timeline_facts import period
from pyro_gsnn.graph import Database
from pyro_gsnn.graph.parts import NODE
from pyro_gsnn.graph.timeline import iso_time

_FEW_IDLE = 0.05  # of the examples; fewer change a base rate or a score little
_SLIGHT = 0.1  # of a horizon; the last row seldom falls on the very end of the period that was exported


def _question_facts(
    question: Question, population: Population, given: LabelledExamples
) -> list[tuple[str, str]]:
    active = "" if population.span is None else f" that were active in the last {span_words(population.span)}"
    asked = question.words(span_words(given.examples.horizon))
    nodes = "nodes" if population.kind == NODE else population.kind
    facts = [("Question", f"For each of the {nodes}{active}: {asked}")]
    if len(answers := given.labels[given.visible]):
        times = given.examples.time[given.visible]
        latest = answers[times == times.max()]
        rate = f"yes in {answers.mean():.1%} of the labels; {latest.mean():.1%}"
        if given.task == "number":
            rate = f"a mean of {answers.mean():,.4g}; {latest.mean():,.4g}"
        facts.append(("Base rate", f"{rate} at the latest date"))
    return facts


def question_facts(
    question: Question | None, population: Population, given: LabelledExamples
) -> list[tuple[str, str]]:
    """A forecast in words with its base rate, and the dates that are labelled and predicted."""
    facts = _question_facts(question, population, given) if question else []
    for title, mask in (("Labelled", given.visible), ("To predict", given.asked)):
        if mask.any():
            facts.append((title, f"{mask.sum():,} examples {period(given.examples.time[mask])}"))
    return facts


def note_untimed(database: Database, reading: Reading) -> None:
    """Name the tables that no time keeps from telling the future."""
    if untimed := [name for name, table in database.tables.items() if table.time is None]:
        reading.notes.append(
            f"Without a time, and so taken as always known: {', '.join(map(repr, untimed))}. A column there "
            "that was updated later, such as a total or a status, holds the future: name it in "
            "--ignore-columns."
        )


def warn_of_borrowed_times(question: Question, schema: Schema, reading: Reading) -> None:
    """An attendance falls on its lesson's date, but a rating doesn't on its film's."""
    table = question.forecast.table
    parents = [schema[parent] for parent in schema[table].links.values()]
    dated = [each for each in parents if each.time]
    if schema[table].time is None and dated and not any(each.links for each in dated):
        reading.warnings.append(
            f"The labels take each row of {table!r} to have happened at the time of a row that it refers to. "
            f"If it came later, they are wrong: give --time-column {table}=COLUMN."
        )


def note_idle_nodes(
    question: Question, population: Population, given: LabelledExamples, reading: Reading
) -> None:
    """A table without a time also lists the nodes that came later, which are easy to answer for."""
    if population.span is not None or population.database.tables[population.kind].time is not None:
        return
    first = np.full(population.database.tables[population.kind].size, NEVER)
    for part in question.rows:
        np.fmin.at(first, part.node, part.time)
    examples = given.examples.take(given.visible)
    if len(examples) and (idle := ~(first[examples.node] <= examples.time)).mean() > _FEW_IDLE:
        reading.notes.append(
            f"In {idle.mean():.0%} of the labelled examples the node has had no row of "
            f"{question.forecast.table!r} yet, and may not have existed. --active SPAN leaves such nodes out."
        )


def warn_of_the_end(given: LabelledExamples, latest: np.datetime64, reading: Reading) -> None:
    """Labels that were made from these tables are cut short where the tables end.

    They are still used: they may have come from elsewhere, and a fit must not depend on later rows.
    """
    examples = given.examples
    ends = examples.time + examples.horizon
    if (beyond := given.visible & (ends - latest > examples.horizon * _SLIGHT)).any():
        reading.warnings.append(
            f"The horizon of {beyond.sum():,} label(s) runs past the end of the data: to "
            f"{iso_time(ends[beyond].max())}, while the last row is of {iso_time(latest)}. If they were made "
            f"from these tables they are incomplete: blank them, or give --at {iso_time(latest)}."
        )
