"""Fitted objects as flat tensors and back, so that each needs no saving code of its own.

An object is a dataclass whose fields are tensors, dicts of tensors, JSON data, such dataclasses, or tuples of
them. Its classes come from the annotations, and a file can only choose among those that one allows.

A class may gain a field, if the field's default gives a model that was saved without it its old behaviour.
"""

import dataclasses
import json
import types
import typing
from typing import Any, TypeVar

import torch
from torch import Tensor

from pyro_gsnn.nn.state import under_prefix

T = TypeVar("T")
_CLASS = "class"  # no field can have this name


class SavedByName:
    """A base class whose dataclasses stand in for one another. Each is saved with its name."""

    @classmethod
    def saved_name(cls) -> str:
        raise NotImplementedError

    @classmethod
    def saved_as(cls, name: str) -> Any:
        """The dataclass of that name."""
        raise NotImplementedError


def _is_saved_by_name(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, SavedByName)


def as_tensor(data: Any) -> Tensor:
    """JSON data as a tensor of bytes."""
    return torch.tensor(list(json.dumps(data).encode()), dtype=torch.uint8, device="cpu")


def as_data(tensor: Tensor) -> Any:
    """Undo ``as_tensor``."""
    return json.loads(tensor.cpu().numpy().tobytes())


def _holds_tensors(kind: Any) -> bool:
    is_object = dataclasses.is_dataclass(kind) or _is_saved_by_name(kind)
    return kind is Tensor or is_object or any(map(_holds_tensors, typing.get_args(kind)))


def flatten(fitted: Any, prefix: str = "") -> dict[str, Tensor]:
    """Every field under a dotted name. JSON data becomes a tensor of bytes."""
    hints = typing.get_type_hints(type(fitted))
    flat: dict[str, Tensor] = {}
    for field in dataclasses.fields(fitted):
        flat |= _flat(getattr(fitted, field.name), hints[field.name], prefix + field.name)
    return flat


def _flat(value: Any, kind: Any, name: str) -> dict[str, Tensor]:
    if not _holds_tensors(kind):
        return {name: as_tensor(value)}
    if value is None or isinstance(value, Tensor):
        return {} if value is None else {name: value}
    if isinstance(value, tuple):
        parts = (_flat(item, typing.get_args(kind)[0], f"{name}.{at}") for at, item in enumerate(value))
        return {key: tensor for part in parts for key, tensor in part.items()}
    if isinstance(value, dict):
        return {f"{name}.{key}": tensor for key, tensor in value.items()}
    named = {f"{name}.{_CLASS}": as_tensor(value.saved_name())} if _is_saved_by_name(kind) else {}
    return named | flatten(value, f"{name}.")


def rebuild(kind: type[T], flat: dict[str, Tensor], prefix: str = "") -> T:
    """Undo ``flatten``. A field that was not saved takes its default."""
    hints, values = typing.get_type_hints(kind), {}
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        name = prefix + field.name
        is_saved = name in flat or any(key.startswith(f"{name}.") for key in flat)
        if is_saved or not _has_default(field):
            values[field.name] = _rebuilt(hints[field.name], flat, name)
    return kind(**values)


def _has_default(field: dataclasses.Field[Any]) -> bool:
    return field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING


def _rebuilt(kind: Any, flat: dict[str, Tensor], name: str) -> Any:
    if not _holds_tensors(kind):
        return as_data(flat[name])
    below = {key.removeprefix(f"{name}.").partition(".")[0] for key in flat if key.startswith(f"{name}.")}
    if typing.get_origin(kind) is tuple:
        return tuple(_rebuilt(typing.get_args(kind)[0], flat, f"{name}.{at}") for at in range(len(below)))
    if typing.get_origin(kind) is dict:
        return under_prefix(flat, f"{name}.")
    if _is_saved_by_name(kind):
        kind = kind.saved_as(as_data(flat[f"{name}.{_CLASS}"]))
    if isinstance(kind, types.UnionType):
        return _rebuilt(typing.get_args(kind)[0], flat, name) if below or name in flat else None
    return flat[name] if kind is Tensor else rebuild(kind, flat, f"{name}.")
