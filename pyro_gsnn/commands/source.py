"""The flags that name a graph, and loading it."""

import argparse
from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from pyro_gsnn.commands.flags import add_options, given
from pyro_gsnn.commands.progress import progress
from pyro_gsnn.core.options.base import flag
from pyro_gsnn.core.options.source import DATASETS
from pyro_gsnn.core.options.split import SplitOptions
from pyro_gsnn.core.options.tables import TABLES, TableOptions
from pyro_gsnn.errors import InputError

if TYPE_CHECKING:
    from pyro_gsnn.data.reading import LoadedGraph


class _Repeated(argparse.Action):
    """One value stays as it is and several make a list, so that a second never replaces the first."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option_string: str | None = None) -> None:
        if before := getattr(namespace, self.dest, None):
            if self.dest in ("features", "labels"):
                parser.error(f"{option_string} was given twice, but takes one table; join the two")
            value = [*before, value] if isinstance(before, list) else [before, value]
        setattr(namespace, self.dest, value)


def add_source_flags(parser: argparse.ArgumentParser, *, split: bool = True) -> None:
    """Add the flags of data sets, graph files and tables, and with ``split`` those that draw one."""
    group = parser.add_argument_group("source (give --dataset, --graph or tables)")
    group.add_argument("--dataset", metavar="NAME", help=f"{', '.join(DATASETS)}.")
    group.add_argument(
        "--attack-rate", type=float, metavar="X", help="The data set's published poisoned graph at this rate."
    )
    group.add_argument(
        "--graph", metavar="FILE", help="GraphML, GML, GEXF, Pajek, node-link JSON, .mat, .mtx or .npz."
    )
    group.add_argument(
        "--first-id", type=int, choices=(0, 1), help="The id of the first row of a .mat or .mtx file. [0]"
    )
    tables = parser.add_argument_group("tables")
    for spec in fields(TableOptions):
        if spec.name in (*TABLES, "id_column"):
            metavar = "FILE" if spec.name in TABLES else "COLUMN"
            settings = {"metavar": metavar, "default": argparse.SUPPRESS, "help": spec.metadata["help"]}
            tables.add_argument(flag(spec.name), action=_Repeated, **settings)
    add_options(tables, TableOptions)
    if split:
        add_options(parser.add_argument_group("drawing a split"), SplitOptions)


def check_source(namespace: argparse.Namespace) -> None:
    """Refuse flags that name no graph, or several, without reading or importing anything."""
    table_flags = given(namespace, TableOptions)
    named = [name for name in ("dataset", "graph") if getattr(namespace, name) is not None]
    if not named and not table_flags.keys() & set(TABLES):
        raise InputError(
            "No graph was named. Give --dataset NAME (try digits), --graph FILE, "
            "or --edges FILE --nodes FILE."
        )
    # A graph file takes the flags that apply to its attributes.
    apart = [name for name in table_flags if named != ["graph"] or name in ("edges", "nodes")]
    if len(clash := [*named, *apart[:1]]) > 1:
        raise InputError(f"{flag(clash[0])} and {flag(clash[1])} belong to different sources. Give one.")
    if namespace.attack_rate is not None and namespace.dataset is None:
        raise InputError("--attack-rate selects a published poisoned graph. Give --dataset too.")
    if namespace.first_id is not None and namespace.graph is None:
        raise InputError("--first-id numbers the rows of a .mat or .mtx file. Give it with --graph.")
    TableOptions(**table_flags)
    SplitOptions(**given(namespace, SplitOptions))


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
        from pyro_gsnn.data.tables import load_tables

        return load_tables(TableOptions(**given(namespace, TableOptions)), encoding=encoding)
    return LoadedGraph(graph, describe(graph))


def load_source(
    namespace: argparse.Namespace, *, seed: int, encoding: Mapping[str, Any] | None = None
) -> "LoadedGraph":
    """The graph that the flags name, with the split that they ask for. ``seed`` yields to --split-seed."""
    loaded = read_source(namespace, encoding)
    from pyro_gsnn.job.inputs import with_split

    return with_split(loaded, SplitOptions(**given(namespace, SplitOptions)), seed)
