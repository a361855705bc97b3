"""A result's folder in place of flags, as in ``pyro-gsnn explain OUT``. Flags that are typed win."""

import argparse
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from pyro_gsnn.commands.flags import Container, given, given_to_model
from pyro_gsnn.commands.guard import say
from pyro_gsnn.core.options.base import flag
from pyro_gsnn.core.options.database import DatabaseOptions
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.core.options.split import SplitOptions
from pyro_gsnn.core.options.tables import TABLES, TableOptions
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.registry import MODELS, options_class
from pyro_gsnn.reporting.folder import MODEL
from pyro_gsnn.reporting.origin import ORIGIN_FILE, Origin, paths_of

_NAMED_GRAPHS = ("dataset", "attack_rate", "graph", "first_id")
_SOURCES = ({"dataset"}, {"graph"}, {"database"}, {"nodes", "edges"})
# These belong to one call or one machine, and a folder must not choose the server that a run is sent to.
_FORGOTTEN = {"out", "resume", "device", "tracking_uri", "tag"}
_DRAWN_SPLIT = {spec.name for spec in fields(SplitOptions)} - {"split_seed"}
_IMPORTING = ("guide", "prior", "members")
_MOST_NAMED = 8  # changed files in one message


def add_result_argument(parser: Container, meaning: str) -> None:
    parser.add_argument("result", nargs="?", metavar="OUT", help=meaning)


def source_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags that name the data and say how it is read, as typed."""
    named = {name: getattr(arguments, name) for name in _NAMED_GRAPHS}
    stated = {name: value for name, value in named.items() if value is not None}
    return stated | given(arguments, DatabaseOptions)


def fit_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The other flags of a fit that hold for a refit too."""
    settings = given_to_model(arguments) | given(arguments, RunOptions) | given(arguments, TrackingOptions)
    return {"model": arguments.model} | _without(settings, *_FORGOTTEN)


def _without(flags: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if name not in names}


def _fill(arguments: argparse.Namespace, flags: Mapping[str, Any]) -> None:
    for name, value in flags.items():
        if getattr(arguments, name, None) is None:
            is_tuple = isinstance(value, list) and name not in TABLES
            setattr(arguments, name, tuple(value) if is_tuple else value)


def _origin_of(result: str) -> Origin | None:
    folder = Path(result).expanduser()
    if not ((folder / ORIGIN_FILE).is_file() or (folder / MODEL).is_dir()):
        raise InputError(
            f"{result} is not the folder of a result. Give the --out of a fit; "
            "data comes after a flag, such as --nodes, --graph or --database."
        )
    return Origin.read(folder)


def _recalled_source(arguments: argparse.Namespace, origin: Origin) -> dict[str, Any]:
    """The folder's flags that weren't typed. Typing another kind of source replaces them all."""
    typed = source_flags(arguments)
    if any(names & typed.keys() and not names & origin.source.keys() for names in _SOURCES):
        return {}
    known = {*_NAMED_GRAPHS, *(spec.name for spec in fields(DatabaseOptions))}
    return {name: value for name, value in origin.source.items() if name in known - typed.keys()}


def _check_files(result: str, origin: Origin, source: Mapping[str, Any], lead: str, effect: str = "") -> None:
    """Refuse missing files, and name the changed ones."""
    if missing := [(name, path) for name, path in paths_of(source) if not path.exists()]:
        named = ", ".join(f"{path} ({flag(name)})" for name, path in missing)
        raise InputError(
            f"{result} was made from {named}, which can't be found. "
            f"Put it back, or give {flag(missing[0][0])} its new place."
        )
    if changes := origin.changes(source):
        more = [f"and {len(changes) - _MOST_NAMED:,} more"] * (len(changes) > _MOST_NAMED)
        listed = ", ".join(changes[:_MOST_NAMED] + more)
        say(f"{lead}: Since {result} was written, {listed}.{effect}", aside=True)


def recall_for_model(arguments: argparse.Namespace, *, later: bool) -> None:
    """Complete the flags of ``predict`` or ``explain`` with the model and the source of their OUT.

    Args:
        later: the data is expected to have moved on, so the result's ``--at`` no longer holds.
    """
    if (result := arguments.result) is None:
        if arguments.model is None:
            raise InputError("No model was named. Give a result's folder, or --model DIR/model and a source.")
        return
    origin = _origin_of(result)
    _fill(arguments, {"model": (origin and origin.model) or str(Path(result, MODEL).expanduser())})
    if origin is None:
        if not source_flags(arguments):
            raise InputError(
                f"{result} has no {ORIGIN_FILE}: it was written from Python, on a cluster, or by an earlier "
                "release. Give the flags of its source too."
            )
        return
    source = _without(
        _recalled_source(arguments, origin), "schema", *["at"] * later
    )  # a model has its schema
    if "labels" in source and not Path(source["labels"]).exists():
        say(f"Warning: {source['labels']} is gone, so only the model's own labels are known.", aside=True)
        source = _without(source, "labels", "label_column", "split_column")
    if later:
        source = _without(source, "at")
        _check_files(result, origin, source, "Note")
    else:
        _check_files(result, origin, source, "Warning", " The answers may differ from those in its files.")
    _fill(arguments, source)


def _columns_of_labels(file: str, source: Mapping[str, Any]) -> set[str]:
    from pyro_gsnn.data.tables.files.formats import FORMAT_OPTIONS
    from pyro_gsnn.data.tables.sources import open_sources
    from pyro_gsnn.data.tables.specs import Specs
    from pyro_gsnn.graph.parts import NODE

    # Items such as "edges=tab" are for other tables, which aren't opened here.
    form: dict[str, Any] = {
        name: [item for item in source[name] if "=" not in item or item.startswith("labels=")]
        for name in source.keys() & FORMAT_OPTIONS
    }
    table = open_sources(Specs({NODE: None}, []), TableOptions(labels=file, **form), None, None)[0][
        NODE
    ].labels
    return {column.name for column in table.columns} if table else set()


def _earlier_label_columns(origin: Origin) -> dict[str, list[str]]:
    """By their flag, the columns of the nodes' own tables that gave the fit its labels and its split."""
    from pyro_gsnn.estimators.saving import read_model

    encoding = read_model(Path(origin.folder, MODEL))[0]["encoding"] or {}
    if "timeline" in encoding:
        options = {} if "labels" in origin.source else encoding["timeline"]["options"]
        named = [name for name in ("label_column", "split_column") if options.get(name) not in (None, "none")]
        return {
            name: [f"{options['label_kind']}.{each}" for each in options[name].split("|")] for name in named
        }
    return {
        name: [f"{place['table']}:{each}" for each in place["name"].split("|")]
        for name, place in encoding.get("columns", {}).items()
        if name in ("label_column", "split_column") and place and place["table"] != "labels"
    }


def _for_new_labels(arguments: argparse.Namespace, origin: Origin, flags: dict[str, Any]) -> dict[str, Any]:
    """New labels replace the fit's, and their split its split. The old ones must not become features."""
    columns = _columns_of_labels(arguments.labels, flags | source_flags(arguments))
    earlier = _earlier_label_columns(origin)
    ignored = earlier.get("label_column", [])
    if not columns & set(flags.get("label_column", "").split("|")) and "database" not in flags:
        flags = _without(flags, "label_column")
    if "split" in columns:
        flags = _without(flags, "split_column", *_DRAWN_SPLIT)
        ignored += earlier.get("split_column", [])
    if ignored:
        arguments.ignore_columns = (
            *getattr(arguments, "ignore_columns", flags.get("ignore_columns", ())),
            *ignored,
        )
    return flags


def _recalled_settings(arguments: argparse.Namespace, origin: Origin) -> dict[str, Any]:
    """Those that still apply beside the typed flags."""
    model = arguments.model or origin.settings.get("model")
    if model not in MODELS:
        raise InputError(f"{arguments.result} names no model that this release has. Give --model.")
    known = {
        spec.name for each in (options_class(model), RunOptions, TrackingOptions) for spec in fields(each)
    }
    settings = {name: value for name, value in origin.settings.items() if name in known - _FORGOTTEN}
    if vars(arguments).keys() & {"labels_per_class", "label_rate"}:
        settings = _without(settings, "labels_per_class", "label_rate")
    if "tracking_uri" in arguments:
        settings = _without(settings, "no_tracking")
    for name in _IMPORTING:
        if ":" in str(value := settings.get(name, "")) and name not in arguments:
            typed = " ".join(value) if isinstance(value, list) else value
            raise InputError(
                f"{arguments.result} was fitted with code of your own, which is imported only if you name "
                f"it. Add {flag(name)} {typed}."
            )
    return settings | {"model": model}


def recall_for_fit(arguments: argparse.Namespace) -> Origin | None:
    """Complete the flags of ``fit`` with those of the fit in its OUT, whose origin is returned."""
    if (result := arguments.result) is None:
        _fill(arguments, {"model": MODELS[0]})
        return None
    origin = _origin_of(result)
    if origin is None or not origin.is_fit:
        raise InputError(
            f"{result} doesn't remember the flags of a fit. Give them in its place, with --out {result}."
        )
    source = _recalled_source(arguments, origin)
    _check_files(result, origin, source, "Note")
    flags = source | _recalled_settings(arguments, origin)
    if source and "labels" in arguments and "forecast" not in source:
        flags = _for_new_labels(arguments, origin, flags)
    _fill(arguments, flags | {"out": result})
    return origin
