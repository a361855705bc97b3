"""The flags that name a graph, and loading it."""

import argparse
from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from pyro_gsnn.commands.flags import add_options, given
from pyro_gsnn.commands.progress import progress
from pyro_gsnn.core.options.base import flag
from pyro_gsnn.core.options.database import DatabaseOptions
from pyro_gsnn.core.options.source import DATASETS
from pyro_gsnn.core.options.split import SplitOptions
from pyro_gsnn.core.options.tables import TABLES, TableOptions
from pyro_gsnn.errors import InputError

if TYPE_CHECKING:
    from pyro_gsnn.data.reading import LoadedGraph

_DATABASE_FLAGS = {
    "database": "SOURCE",
    "schema": "FILE",
    "time_column": "COLUMN",
    "horizon": "SPAN",
    "forecast": "EXPRESSION",
    "active": "SPAN",
    "at": "TIME",
}


class _Repeated(argparse.Action):
    """One value stays as it is and several make a list, so that a second never replaces the first."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option_string: str | None = None) -> None:
        if before := getattr(namespace, self.dest, None):
            if self.dest in ("features", "labels"):
                parser.error(f"{option_string} was given twice, but takes one table; join the two")
            value = [*before, value] if isinstance(before, list) else [before, value]
        setattr(namespace, self.dest, value)


def add_source_flags(parser: argparse.ArgumentParser, *, split: bool = True, databases: bool = True) -> None:
    """Add the flags of data sets, graph files and tables.

    Args:
        split: also those that draw a split.
        databases: also those of databases and times.
    """
    group = parser.add_argument_group(
        f"source (give --dataset, --graph{', --database' * databases} or tables)"
    )
    group.add_argument("--dataset", metavar="NAME", help=f"{', '.join(DATASETS)}.")
    group.add_argument(
        "--attack-rate", type=float, metavar="X", help="The data set's published poisoned graph at this rate."
    )
    group.add_argument(
        "--graph", metavar="FILE", help="GraphML, GML, GEXF, Pajek, node-link JSON, .mat, .mtx or .npz."
    )
    first_id: Any = group.add_argument(
        "--first-id", type=int, choices=(0, 1), help="The id of the first row of a .mat or .mtx file. [0]"
    )
    first_id.advanced = True
    tables = parser.add_argument_group("tables")
    for spec in fields(TableOptions):
        if spec.name in (*TABLES, "id_column"):
            metavar = "FILE" if spec.name in TABLES else "COLUMN"
            settings = {"metavar": metavar, "default": argparse.SUPPRESS, "help": spec.metadata["help"]}
            tables.add_argument(flag(spec.name), action=_Repeated, **settings)
    add_options(tables, TableOptions)
    if databases:
        add_options(timed := parser.add_argument_group("databases and times"), DatabaseOptions)
        for action in timed._group_actions:
            action.metavar = _DATABASE_FLAGS[action.dest]
    if split:
        add_options(parser.add_argument_group("drawing a split"), SplitOptions)


def check_source(namespace: argparse.Namespace) -> None:
    """Refuse flags that name no graph, or several, without reading or importing anything."""
    table_flags = given(namespace, DatabaseOptions)
    named = [name for name in ("dataset", "graph") if getattr(namespace, name) is not None]
    if not named and not table_flags.keys() & {*TABLES, "database"}:
        raise InputError(
            "No graph was named. Give --dataset NAME (try digits), --graph FILE, "
            "--database SOURCE, or --edges FILE --nodes FILE."
        )
    # A graph file takes the flags that apply to its attributes.
    apart = [
        name for name in table_flags if named != ["graph"] or name in ("edges", "nodes", *_DATABASE_FLAGS)
    ]
    if len(clash := [*named, *apart[:1]]) > 1:
        raise InputError(f"{flag(clash[0])} and {flag(clash[1])} belong to different sources. Give one.")
    if namespace.attack_rate is not None and namespace.dataset is None:
        raise InputError("--attack-rate selects a published poisoned graph. Give --dataset too.")
    if namespace.first_id is not None and namespace.graph is None:
        raise InputError("--first-id numbers the rows of a .mat or .mtx file. Give it with --graph.")
    DatabaseOptions(**table_flags)
    SplitOptions(**given(namespace, SplitOptions))


def _read_tables(options: DatabaseOptions, encoding: Mapping[str, Any] | None) -> "LoadedGraph":
    if options.database is not None or options.has_times or "database" in (encoding or {}):
        from pyro_gsnn.data.database.load import load_database

        return load_database(options, encoding)
    from pyro_gsnn.data.tables import load_tables

    return load_tables(options.for_tables(), encoding=encoding)


def read_source(namespace: argparse.Namespace, encoding: Mapping[str, Any] | None = None) -> "LoadedGraph":
    """The graph that the flags name, with the split that it came with."""
    check_source(namespace)
    from pyro_gsnn.data.reading import LoadedGraph, describe

    if namespace.dataset is not None:
        from pyro_gsnn.data.named import load_dataset

        graph = load_dataset(namespace.dataset, attack_rate=namespace.attack_rate, progress=progress)
    elif namespace.graph is not None:
        from pyro_gsnn.data.graph_files import load_graph_file

        flags = given(namespace, TableOptions)
        return load_graph_file(namespace.graph, encoding, first_id=namespace.first_id, **flags)
    else:
        return _read_tables(DatabaseOptions(**given(namespace, DatabaseOptions)), encoding)
    return LoadedGraph(graph, describe(graph))


def load_source(
    namespace: argparse.Namespace, *, seed: int, encoding: Mapping[str, Any] | None = None
) -> "LoadedGraph":
    """The graph that the flags name, with the split that they ask for. ``seed`` yields to --split-seed."""
    loaded = read_source(namespace, encoding)
    from pyro_gsnn.job.inputs import with_split

    return with_split(loaded, SplitOptions(**given(namespace, SplitOptions)), seed)
