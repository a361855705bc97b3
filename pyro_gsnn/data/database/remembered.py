"""What a model with times remembers of its database, so that a later one needs no repeated flags.

The encoding is JSON data, and holds neither the source's address nor any of its rows.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from pyro_gsnn.core.options.base import flag
from pyro_gsnn.core.options.database import DatabaseOptions
from pyro_gsnn.core.options.forecast import read_forecast
from pyro_gsnn.data.database.schema import Schema
from pyro_gsnn.data.database.schema_file import schema_as_json
from pyro_gsnn.data.database.statements import find_name
from pyro_gsnn.data.tables.files.formats import FORMAT_OPTIONS
from pyro_gsnn.errors import InputError

VERSION = 1  # rises when an older release would misread what is remembered
# These make the question, so a prediction can't have others.
_FIXED = ("label_kind", "task", "horizon", "forecast")
_OF_LABELS = ("label_column", "split_column", "id_column", "blank_labels", "unknown_nodes")
_USUAL = ("active", "time_column", "column_types", "keep_columns", *_OF_LABELS, *FORMAT_OPTIONS)


@dataclass(frozen=True)
class Remembered:
    """The encoding's part named "timeline". Saved models hold these fields under these names.

    Attributes:
        options: those of the fit that hold for a prediction too.
        types: the type of each column that is used, by its table and its name.
        classes: those of several labels a node, whose order a later table must keep.
        at_own_times: each node is asked about once, at the time of its own row.
        label_times: how the table of labels wrote its times, such as "date-dmy".
        files: for ``--nodes`` and ``--edges``, which tables they gave; None for a database.
        date_orders: as in ``OpenedDatabase``. A few later rows may not show whether the day comes first.
    """

    options: dict[str, Any]
    types: dict[str, dict[str, str]]
    classes: list[str]
    at_own_times: bool
    label_times: str | None
    files: dict[str, Any] | None
    date_orders: list[str] = field(default_factory=list)
    version: int = VERSION

    @property
    def items(self) -> list[str]:
        """The fit's items of flags that name columns."""
        return [*self.options["column_types"], *self.options["keep_columns"], *self.options["time_column"]]

    def completed(self, given: DatabaseOptions) -> DatabaseOptions:
        """The options that were ``given``, and the fit's for the rest."""
        defaults = {spec.name: spec.default for spec in fields(given)}
        stated = {name for name, default in defaults.items() if _is_given(getattr(given, name), default)}
        for name in stated.intersection(_FIXED):
            ours, theirs = getattr(given, name), self.options[name]
            if not _is_same(name, ours, theirs):
                fitted = f"with {theirs!r}" if theirs else "without it"
                raise InputError(
                    f"{flag(name)} is {ours!r}, but the model was fitted {fitted}. Leave it out."
                )
        if self.options["forecast"] and given.labels is not None:
            raise InputError("The model makes its labels by --forecast, so it takes no --labels. Give --at.")
        stated -= {"label_kind"}  # the fit has the table's own spelling
        return replace(given, **{name: value for name, value in self.options.items() if name not in stated})


def _is_given(value: Any, default: Any) -> bool:
    return value is not None if default is None else bool(value != default)


def _is_same(option: str, given: str, fitted: str | None) -> bool:
    """Whether two spellings of an option mean one thing."""
    if fitted and option == "forecast":
        return read_forecast(given) == read_forecast(fitted)
    if fitted and option == "label_kind":
        return find_name(given, [fitted]) is not None
    return given == fitted


def standing_options(options: DatabaseOptions) -> dict[str, Any]:
    """Those that a model remembers, as JSON data."""
    values = {name: getattr(options, name) for name in (*_FIXED, *_USUAL)}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


def make_encoding(remembered: Remembered, schema: Schema, positive: str | None) -> dict[str, Any]:
    """A graph's encoding. ``positive`` is the class that the question itself ranks by."""
    return {
        "task": remembered.options["task"],
        "positive": positive,
        "database": {"schema": schema_as_json(schema)},
        "timeline": asdict(remembered),
    }


def has_times(encoding: Mapping[str, Any] | None) -> bool:
    """Whether a model with this encoding was fitted on examples at times."""
    return encoding is not None and "timeline" in encoding


def is_forecast(encoding: Mapping[str, Any] | None) -> bool:
    """Whether the labels are made from the tables, so that every past example has one."""
    return has_times(encoding) and bool(remembered_in(encoding or {}).options["forecast"])


def remembered_in(encoding: Mapping[str, Any]) -> Remembered:
    """The part of a model's encoding that says how its examples were made."""
    try:
        if (version := encoding["timeline"]["version"]) > VERSION:
            raise InputError(
                f"The model's encoding has version {version}, and this release reads up to {VERSION}. "
                "Upgrade pyro-gsnn."
            )
        remembered = Remembered(**encoding["timeline"])
        same_tables = remembered.types.keys() == encoding["database"]["schema"].keys()
        if same_tables and remembered.options.keys() == {*_FIXED, *_USUAL}:
            return remembered
    except (KeyError, TypeError, AttributeError):
        pass
    raise InputError("The model's feature encoding is damaged. Restore the model, or fit it again.")
