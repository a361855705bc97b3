"""report.html: one file that needs no network, and stays under ``MOST_BYTES`` by listing fewer nodes."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from pyro_gsnn import __version__
from pyro_gsnn.evaluation.measures import in_units
from pyro_gsnn.reporting.answer import predicted_name
from pyro_gsnn.reporting.names import (
    NAME_WIDTH,
    TIGHT_NAME_WIDTH,
    class_colour,
    distinct_names,
    shortened,
)
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.page.columns import node_table
from pyro_gsnn.reporting.page.details import class_chances, histories, own_cells
from pyro_gsnn.reporting.page.label_file import label_file
from pyro_gsnn.reporting.page.libraries import packed_libraries
from pyro_gsnn.reporting.page.reasons import PageReasons
from pyro_gsnn.reporting.page.sections import sections_of

MOST_BYTES = 9_500_000  # so that a report can be mailed
# A graph up to the first size is listed whole. In a larger one, most neighbours add an id of their own.
_WHOLE_UP_TO, _LISTED_OF_MORE = 40_000, 12_000
_FEWEST_BESIDE_LABELS = 1000  # rather than list fewer nodes, leave the given labels out
_LONGEST_TEXT = 2000  # characters; one huge cell must not fill the page
_SCRIPTS = (
    *("common", "libraries", "charts", "labels", "label_file", "reasons", "neighbours", "past", "card"),
    *("filters", "table", "ranking", "navigation", "main"),
)


def _bounded(value: Any) -> Any:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return shortened(value, _LONGEST_TEXT) if is_text else value


@cache
def _page() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pyro_gsnn.reporting"),
        autoescape=True,
        finalize=_bounded,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"percent": "{:.1%}".format, "commas": "{:,}".format, "units": in_units}
    folder = files("pyro_gsnn.reporting") / "scripts"
    script = "\n".join((folder / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    environment.globals |= {
        "colour": class_colour,
        "zip": zip,
        "version": __version__,
        "libraries": {name: Markup(packed) for name, packed in packed_libraries().items()},
        "script": Markup(script),
        # The page's policy lets no other inline script run.
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return environment.get_template("report.html")


def _fingerprint(outcome: Outcome) -> str:
    """New labels belong to a page with these nodes, classes and given labels, and to no later round."""
    parts = outcome.graph.keys.tobytes(), outcome.given_labels.tobytes(), ascii(outcome.class_names).encode()
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def render_report(outcome: Outcome) -> str:
    """The page. Every value is escaped, so users' text stays text."""
    graph, names = outcome.graph, distinct_names(outcome.class_names, NAME_WIDTH)
    shared = {
        "outcome": outcome,
        "title": predicted_name(outcome),
        "names": names,
        "noun": outcome.task.noun,
        "verdict": outcome.verdict,
        "sections": sections_of(outcome),
    }
    table, with_given = node_table(outcome), True
    reasons = PageReasons(outcome, table.views)
    count = graph.num_nodes if graph.num_nodes <= _WHOLE_UP_TO else _LISTED_OF_MORE
    while True:
        listed = table.listed(count)
        opened = table.opened(listed)
        data = table.as_json(opened) | {
            "key": _fingerprint(outcome),
            "cells": own_cells(outcome, table.rows_by_kind(opened)),
            "chances": class_chances(outcome, listed),
            "past": histories(outcome, listed, table.columns),
            "reasons": reasons.as_json(listed),
            "classes": outcome.class_names if with_given else names,
            "names": names,
            "tightNames": distinct_names(outcome.class_names, TIGHT_NAME_WIDTH),
            "colours": list(map(class_colour, range(len(names)))),
            "file": label_file(graph, with_given=with_given and graph.task == outcome.task.graph_task),
        }
        page = _page().render(shared, data=data)
        if len(page.encode()) <= MOST_BYTES or not (count or with_given):
            return page
        if with_given and count <= _FEWEST_BESIDE_LABELS:
            with_given = False
        else:
            count //= 2
