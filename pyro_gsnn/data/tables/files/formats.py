"""The flags that say how one table was saved."""

import codecs
from dataclasses import dataclass
from typing import Any

from pyro_gsnn.core.options.base import flag
from pyro_gsnn.core.options.tables import TABLES, TableOptions
from pyro_gsnn.errors import InputError

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
FORMAT_OPTIONS = ("header", "separator", "decimal", "text_encoding", "skip_rows", "sheet")
_WORDS: dict[str, dict[str, Any]] = {
    "header": {"yes": True, "no": False, "true": True, "false": False, "none": False},
    "decimal": {"point": ".", "comma": ",", ".": ".", ",": ","},
    "separator": SEPARATORS | {"whitespace": " ", "\\t": "\t"},
}


@dataclass(frozen=True)
class Format:
    """None stands for "work it out". ``fitted`` has the flags of a model's fit, to settle doubts."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    text_encoding: str | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    fitted: "Format | None" = None
    name: str = ""  # of the table's kind or relation, which its sheet may share
    several_labels: bool = False  # a line may list any number of labels after its id


def _parsed(name: str, value: str) -> Any:
    words = _WORDS.get(name, {})
    if value.lower() in words:
        return words[value.lower()]
    if name == "sheet" or (name == "separator" and len(value.encode()) == 1 and value not in '"\r\n\0'):
        return value
    if name == "skip_rows" and value.isdecimal() and len(value) < 10:
        return int(value)
    if name == "text_encoding":
        try:
            "a".encode(value)
            return codecs.lookup(value).name
        except (LookupError, ValueError):
            pass
    wanted = {
        "header": "yes or no",
        "decimal": "point or comma",
        "separator": f"{', '.join(SEPARATORS)} or one character",
        "skip_rows": "a number of lines",
        "text_encoding": "an encoding such as utf-8 or cp1251",
    }
    raise InputError(
        f"{flag(name)} is {value!r}; give {wanted[name]}, alone or after the table's name "
        f"({', '.join(TABLES)}) and '='."
    )


def format_of(role: str, options: TableOptions) -> Format:
    """A value for this table by name overrides one for all tables."""
    chosen: dict[str, Any] = {}
    for name in FORMAT_OPTIONS:
        given = {}
        for item in getattr(options, name):
            table, equals, value = item.partition("=")
            table, value = (table, value) if equals and table in TABLES else ("", item)
            given[table] = _parsed(name, value)
        chosen[name] = given.get(role, given.get(""))
    return Format(**chosen)
