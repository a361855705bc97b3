"""What the page needs to write a file that ``--labels`` reads."""

import numpy as np

from pyro_gsnn.data.database.remembered import has_times, is_forecast, remembered_in
from pyro_gsnn.data.tables.labels.chosen import BY_REPORT, CHOSEN_BY
from pyro_gsnn.data.tables.labels.readers import NO_CLASS
from pyro_gsnn.graph import Graph
from pyro_gsnn.reporting.page.charts import Json
from pyro_gsnn.reporting.predictions import FORMULA, SIGNED_NUMBER

_MOST_LABELS = 100_000  # more would not fit in the page


def _column_name(graph: Graph, option: str, default: str) -> str:
    """The name in the user's table, so that the fit's --id-column and --label-column still hold."""
    place = (graph.encoding or {}).get("columns", {}).get(option)
    return place["name"] if place else default


def _cells(graph: Graph, rows: np.ndarray) -> list[object]:
    """A class's position, a list of them, or a number."""
    labels = graph.labels[rows]
    return [np.flatnonzero(row).tolist() for row in labels] if labels.ndim == 2 else labels.tolist()


def takes_labels(graph: Graph) -> bool:
    """Whether a next fit can be given labels. A forecast makes its own."""
    return not is_forecast(graph.encoding)


def _header(graph: Graph, with_roles: bool) -> list[str]:
    roles = ["split"] * with_roles
    if graph.timeline is None:
        names = _column_name(graph, "id_column", "node"), _column_name(graph, "label_column", "label")
        return [*names, *roles, CHOSEN_BY]
    fitted = remembered_in(graph.encoding or {}) if has_times(graph.encoding) else None
    times = [] if fitted and fitted.at_own_times else ["time"]
    return ["id", *times, "label", *roles]


def label_file(graph: Graph, *, with_given: bool) -> Json | None:
    """The header, and the labels so far. Those have roles if a fit would otherwise train on them all.

    Without times, the last column marks the labels that were chosen in a report, now or in an earlier round.
    None if the graph takes no labels.
    """
    if not takes_labels(graph):
        return None
    parts = {role: rows[graph.known[rows]] for role, rows in graph.known_split.parts().items() if len(rows)}
    with_roles = bool(parts.keys() - {"train"})
    rows = np.concatenate([np.empty(0, np.int64), *parts.values()])
    given = None
    if with_given and 0 < len(rows) <= _MOST_LABELS:
        given = [
            {
                "role": role,
                "ids": graph.kinds[0].ids_at(rows),
                "labels": _cells(graph, rows),
                "chosen": np.flatnonzero(np.isin(rows, graph.known_split.chosen)).tolist(),
            }
            for role, rows in parts.items()
        ]
    return {
        "header": _header(graph, with_roles),
        "withRoles": with_roles,
        "timed": graph.timeline is not None,
        "chosenBy": BY_REPORT,
        "classes": graph.class_names if given else [],
        "given": given,
        "noClass": NO_CLASS,
        "formula": FORMULA,
        "number": SIGNED_NUMBER,
    }
