"""Settles each table's time column, and reads it and the other dates as times."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from pyro_gsnn.data.database import inference_times
from pyro_gsnn.data.database.inference_times import TimeFinding
from pyro_gsnn.data.database.schema import OpenedDatabase, Statement
from pyro_gsnn.data.database.time_values import as_times, is_dates_as_text
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.database import NO_ROW


def stated_type(table: str, column: str, column_types: Sequence[str]) -> str | None:
    """What ``--column-types`` says of a column that holds dates, by itself or after its table's name."""
    spellings = {name.casefold() for name in (column, f"{table}.{column}", f"{table}:{column}")}
    items = (item.rpartition("=") for item in column_types)
    return next((kind.strip().lower() for name, _, kind in items if name.casefold() in spellings), None)


def with_dates(
    table: str, frame: pd.DataFrame, time: str | None, column_types: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The frame, and its ``date_orders``. Text that fits two orders stays text, unless it is the time."""
    frame, orders = frame.copy(deep=False), []
    for column in frame:
        values, kind = frame[column], stated_type(table, column, column_types)
        may_be_dates = column == time or ((kind or "date").startswith("date") and is_dates_as_text(values))
        if values.dtype.kind == "M" or not may_be_dates:
            continue
        try:
            times = as_times(table, values, kind)
        except InputError:
            if column == time:
                raise
            continue
        frame[column] = pd.Series(times.values)
        if times.type.startswith("date-"):
            orders.append(f"{table}.{column}={times.type}")
    return frame, orders


def _contradiction(opened: OpenedDatabase, table: str, column: str) -> TimeFinding | None:
    """A row cannot have become known after others referred to it."""
    times = opened.frames[table][column].to_numpy()
    for child, roles in opened.schema.items():
        for link in (link for link, parent in roles.links.items() if parent == table and roles.time):
            rows = opened.parent_rows(child, link)
            linked = rows != NO_ROW
            # By the day, since one table may have dates where the other has times.
            days = times[rows[linked]].astype("datetime64[D]")
            early = opened.frames[child][roles.time].to_numpy()[linked] < days
            share = early.mean() if linked.any() else 0.0
            if finding := inference_times.referred_to_early(table, column, child, share, opened.schema):
                return finding
    return None


def _with_time_columns(opened: OpenedDatabase, times: Mapping[str, str | None]) -> OpenedDatabase:
    schema = {table: replace(roles, time=times[table]) for table, roles in opened.schema.items()}
    return replace(opened, schema=schema)


def with_times(
    opened: OpenedDatabase, stated: Mapping[str, Statement], column_types: Sequence[str], infer: bool
) -> tuple[OpenedDatabase, list[str]]:
    """The database with its times, and the questions that are left. Only with ``infer`` is any inferred."""
    findings = {
        table: finding
        for table, frame in opened.frames.items()
        if infer and stated[table].time is None
        if (finding := inference_times.find_time(table, frame, opened.schema))
    }
    times = {table: next(iter(stated[table].time or ()), None) for table in opened.frames}
    times |= {table: finding.column for table, finding in findings.items()}
    read = {table: with_dates(table, opened.frames[table], times[table], column_types) for table in times}
    frames = {table: frame for table, (frame, _) in read.items()}
    orders = tuple(order for _, own in read.values() for order in own)
    opened = _with_time_columns(replace(opened, frames=frames, date_orders=orders), times)
    for table, finding in findings.items():
        if finding.column and not inference_times.says_creation(table, finding.column):
            findings[table] = _contradiction(opened, table, finding.column) or finding
            times[table] = findings[table].column
    opened = _with_time_columns(opened, times)
    notes = (finding.sentence for finding in findings.values() if not finding.is_doubt)
    questions = [finding.sentence for finding in findings.values() if finding.is_doubt]
    return replace(opened, notes=(*opened.notes, *notes)), questions
