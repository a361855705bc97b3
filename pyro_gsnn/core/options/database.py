"""How a database, or tables with times, are read."""

from dataclasses import dataclass, fields
from typing import Any

from pyro_gsnn.core.options.base import flag, option
from pyro_gsnn.core.options.forecast import read_forecast
from pyro_gsnn.core.options.spans import read_span, span_text
from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.errors import InputError

TIME_OPTIONS = ("time_column", "horizon", "forecast", "active", "at")
"""The options that only have a meaning with times."""


@dataclass(frozen=True, kw_only=True)
class DatabaseOptions(TableOptions):
    """The options of tables, and those of databases and times. In Python a span may be a timedelta."""

    database: Any = option(
        None,
        "A SQLite or DuckDB file, an SQLAlchemy URL, a workbook, or a folder of tables.",
    )
    schema: Any = option(None, "JSON with each table's key, time and links. [a folder's own schema.json]")
    time_column: tuple[str, ...] = option((), "[TABLE=]COLUMN that says when a row became known.")
    horizon: str | None = option(
        None, "A label at time t is about (t, t + SPAN], and is known from its end: 28d, 2.25h, 4w or 0."
    )
    forecast: str | None = option(
        None,
        "Make the labels from each node's rows within the horizon: count(TABLE), or sum, mean, min or max "
        "of (TABLE.COLUMN), perhaps compared with a number, as in 'count(orders) == 0'.",
    )
    active: str | None = option(
        None, "Ask only about nodes that had a row within this span. TABLE=SPAN says in which table."
    )
    at: Any = option(None, "The time to predict from. [the latest in the tables]")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.horizon is not None:
            object.__setattr__(self, "horizon", span_text(read_span(self.horizon, "--horizon")))
        if self.active is not None:
            table, mark, span = (
                self.active.rpartition("=") if isinstance(self.active, str) else ("", "", None)
            )
            length = read_span(self.active if span is None else span, "--active")
            if not length:
                raise InputError("--active is 0, which no node meets. Give a span such as 90d.")
            object.__setattr__(self, "active", table.strip() + mark + span_text(length))
        if self.forecast is not None:
            self._check_forecast(self.forecast)
        if self.schema is not None and self.database is None:
            raise InputError("--schema describes the tables of a database. Give --database too.")
        if self.database is not None:
            self._refuse(
                ("edges", "nodes", "features"), "and --database belong to different sources. Give one."
            )
        if self.has_times:
            self._refuse(("knn",), "can't be used with times: it would link nodes by rows of any date.")
            self._refuse(
                ("features",), "can't be used with times. Put its columns in the table of the nodes."
            )

    @property
    def has_times(self) -> bool:
        return any(getattr(self, name) not in (None, ()) for name in TIME_OPTIONS)

    def for_tables(self) -> TableOptions:
        """Those that tables without times take."""
        return TableOptions(**{spec.name: getattr(self, spec.name) for spec in fields(TableOptions)})

    def _refuse(self, names: tuple[str, ...], problem: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"{flag(name)} {problem}")

    def _check_forecast(self, expression: str) -> None:
        task = "class" if read_forecast(expression).comparison else "number"
        self._refuse(("labels", "label_column"), "and --forecast both give the labels. Give one of them.")
        self._refuse(("split_column",), "can't serve --forecast, which holds out its latest dates itself.")
        if self.task not in (None, task):
            raise InputError(
                f"--task is {self.task}, but this --forecast asks for a {task}. Leave --task out."
            )
        if self.horizon is not None and not read_span(self.horizon, "--horizon"):
            raise InputError("--forecast looks at the rows within --horizon, which is 0. Give a span: 28d.")
