"""Which kinds of node and which edge tables the options name, before any is opened."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.cells import listed
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.parts import NODE

SOLE_RELATION = "edges"
_KEYED = re.compile(r"([^=/\\]+)=(.+)", re.DOTALL)  # with a slash before it, "=" is part of a folder's name


@dataclass(frozen=True)
class EdgeSpec:
    """An edge table, from nodes of the kind ``source`` to ``target``. ``has_kinds``: the user said so."""

    given: Any
    name: str
    source: str
    target: str
    has_kinds: bool = False

    @property
    def flag(self) -> str:
        return f"--edges {self.source}:{self.name}:{self.target}=FILE"


@dataclass(frozen=True)
class Specs:
    """``nodes`` has each kind's table, or None, beginning with the kind to label."""

    nodes: dict[str, Any]
    edges: list[EdgeSpec]

    @property
    def kind(self) -> str:
        return next(iter(self.nodes))


def stem(given: Any) -> str:
    """A file's name without its endings; nothing for a table in memory."""
    return Path(given).name.partition(".")[0] if isinstance(given, str | os.PathLike) else ""


def _keyed(given: Any) -> list[tuple[tuple[str, ...], Any]]:
    """Each table with the names before its "=", or in its key."""
    pairs = list(given.items()) if isinstance(given, Mapping) else []
    for item in given if isinstance(given, list | tuple) else [] if pairs or given is None else [given]:
        is_text = isinstance(item, str) and not os.path.exists(os.path.expanduser(item))
        found = _KEYED.fullmatch(item) if is_text else None
        pairs.append((found[1], found[2]) if found else ((), item))
    return [
        (tuple(str(name).strip() for name in (key if isinstance(key, tuple) else str(key).split(":"))), table)
        for key, table in pairs
    ]


def _edge_spec(key: tuple[str, ...], given: Any, kind: str) -> EdgeSpec:
    if len(key) > 3 or not all(key):
        raise InputError(f"--edges has {':'.join(key)!r} before its table; write KIND:KIND=FILE.")
    if len(key) < 2:
        return EdgeSpec(given, key[0] if key else stem(given) or SOLE_RELATION, kind, kind)
    return EdgeSpec(given, key[1] if len(key) == 3 else stem(given) or "-".join(key), key[0], key[-1], True)


def unused_name(name: str, taken: Sequence[str]) -> str:
    names = (name, *(f"{name} {number}" for number in range(2, len(taken) + 2)))
    return next(each for each in names if each not in taken)


def _label_kind(options: TableOptions, nodes: list[tuple[str, ...]], edges: list[tuple[str, ...]]) -> str:
    linked = [name for key in edges if len(key) > 1 for name in (key[0], key[-1])]
    named = list(dict.fromkeys([*(key[0] for key in nodes if key), *linked]))
    if options.label_kind:
        if named and options.label_kind not in named and () not in nodes:
            raise InputError(f"--label-kind is {options.label_kind!r}, but the kinds are {listed(named)}.")
        return options.label_kind
    if () not in nodes:
        return named[0] if named else NODE
    if named and NODE not in named:
        raise InputError(
            f"There are the kinds {listed(named)}, and a table of --nodes without one. "
            f"Say which it holds, as in --nodes {named[-1] if len(nodes) > 1 else named[0]}=FILE."
        )
    return NODE


def _as_fitted(edges: list[EdgeSpec], saved: Sequence[Mapping[str, Any]], reading: Reading) -> list[EdgeSpec]:
    """Later tables under the names of the fit's: by their kinds, then their names, then their order."""
    fitted = [EdgeSpec(None, each["name"], each["source"], each["target"]) for each in saved]
    matched = []
    for kinds in dict.fromkeys((spec.source, spec.target) for spec in edges):
        ours, theirs = ([s for s in specs if (s.source, s.target) == kinds] for specs in (edges, fitted))
        names = [spec.name for spec in theirs]
        strangers = [spec for spec in ours if spec.name not in names]
        left = [name for name in names if name not in [spec.name for spec in ours]]
        left = names * len(strangers) if len(names) == 1 else left
        if strangers and len(left) != len(strangers):
            flags = " ".join(spec.flag for spec in fitted) or "no --edges"
            raise InputError(
                f"It isn't clear which of the model's relations the edges {strangers[0].name!r}, from "
                f"{kinds[0]!r} to {kinds[1]!r}, belong to. It was fitted on {flags}."
            )
        matched += [spec for spec in ours if spec.name in names]
        for spec, name in zip(strangers, left, strict=False):
            matched.append(replace(spec, name=name))
            if len(names) > 1:
                reading.notes.append(f"By their order, the edges {spec.name!r} are the fit's {name!r}.")
    return matched


def read_specs(options: TableOptions, schema: Mapping[str, Any] | None, reading: Reading) -> Specs:
    """With a fitted model's ``schema``, the kinds and the edge tables' names are the fit's."""
    tables, edge_tables = _keyed(options.nodes), _keyed(options.edges)
    keys = [key for key, _ in tables], [key for key, _ in edge_tables]
    kind = schema["kind"] if schema else _label_kind(options, *keys)
    nodes: dict[str, Any] = dict.fromkeys(schema["kinds"] if schema else [kind])
    for key, given in tables:
        if len(key) > 1 or not all(key):
            raise InputError(f"--nodes has {':'.join(key)!r} before its table; write KIND=FILE.")
        if nodes.get(name := key[0] if key else kind) is not None:
            raise InputError(
                f"--nodes gives two tables for the kind {name!r}. For more columns use --features; "
                "for another kind of node write --nodes KIND=FILE."
            )
        nodes[name] = given
    edges: list[EdgeSpec] = []
    for key, given in edge_tables:
        spec = _edge_spec(key, given, kind)
        name = SOLE_RELATION if len(edge_tables) == 1 and not key and not schema else spec.name
        edges.append(replace(spec, name=name if schema else unused_name(name, [s.name for s in edges])))
        nodes |= {name: None for name in (spec.source, spec.target) if name not in nodes}
    if schema is None:
        return Specs(nodes, edges)
    if options.label_kind not in (None, kind):
        raise InputError(
            f"--label-kind is {options.label_kind!r}, but the model labels {kind!r}. Leave it out."
        )
    if strangers := [name for name in nodes if name not in schema["kinds"]]:
        raise InputError(f"The model has no kind {strangers[0]!r}. It has {listed(list(schema['kinds']))}.")
    return Specs(
        nodes, _as_fitted(edges, schema["edges"], reading) if schema["edges"] else _unforeseen(edges)
    )


def _unforeseen(edges: list[EdgeSpec]) -> list[EdgeSpec]:
    """A model fitted without edge tables takes later edges within its kind as it takes those of --knn."""
    return [replace(spec, name=SOLE_RELATION) for spec in edges]
