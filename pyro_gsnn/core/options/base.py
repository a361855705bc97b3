"""How options are declared, checked and listed. Flags, tracked and saved settings derive from it."""

import difflib
import inspect
import math
import numbers
from collections.abc import Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import Any, Self

from pyro_gsnn.errors import InputError


def option(
    default: Any,
    help: str,
    *,
    low: float | None = None,
    above: float | None = None,
    below: float | None = None,
    high: float | None = None,
    choices: tuple[str, ...] | None = None,
) -> Any:
    """A dataclass field with its help text and range: ``low`` and ``high`` are allowed, the others not."""
    metadata = {"help": help, "low": low, "above": above, "below": below, "high": high, "choices": choices}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def flag(name: str) -> str:
    """The command-line spelling of an option."""
    return "--" + name.replace("_", "-")


def _checked_number(spec: Field[Any], value: Any, kind: type) -> Any:
    wanted = numbers.Integral if kind is int else numbers.Real
    if isinstance(value, bool) or not isinstance(value, wanted) or not math.isfinite(value):
        raise InputError(
            f"{flag(spec.name)} is {value!r}; give a {'whole' if kind is int else 'finite'} number."
        )
    number = kind(value)
    tests = {
        "low": ("at least", number.__ge__),
        "above": ("above", number.__gt__),
        "below": ("below", number.__lt__),
        "high": ("at most", number.__le__),
    }
    for key, (words, holds) in tests.items():
        if (bound := spec.metadata.get(key)) is not None and not holds(kind(bound)):
            raise InputError(f"{flag(spec.name)} is {value!r}; it must be {words} {bound}.")
    return number


@dataclass(frozen=True, kw_only=True)
class Options:
    """Frozen settings, declared with ``option`` and checked on construction."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = getattr(self, spec.name)
            for kind in (int, float):
                if spec.type == kind or (spec.type == kind | None and value is not None):
                    object.__setattr__(self, spec.name, _checked_number(spec, value, kind))
            if (choices := spec.metadata.get("choices")) and value not in (*choices, spec.default):
                raise InputError(f"{flag(spec.name)} is {value!r}; choose from {', '.join(choices)}.")

    @classmethod
    def resolve(cls, **given: Any) -> Self:
        """The options that result from ``given``; an unknown name is refused."""
        names = [spec.name for spec in fields(cls)]
        for name in sorted(given.keys() - names):
            close = difflib.get_close_matches(name, names, n=1)
            cure = f"Did you mean {flag(close[0])}?" if close else f"It takes {', '.join(map(flag, names))}."
            raise InputError(
                f"{flag(name)} is not an option of {cls.__name__.removesuffix('Options')}. {cure}"
            )
        return cls(**given)

    @classmethod
    def signature(cls) -> inspect.Signature:
        """The options as keyword arguments, with their defaults."""
        keyword = inspect.Parameter.KEYWORD_ONLY
        return inspect.Signature(
            [
                inspect.Parameter(
                    f.name, keyword, default={} if f.default is MISSING else f.default, annotation=f.type
                )
                for f in fields(cls)
            ]
        )

    def stated(self) -> dict[str, Any]:
        """The fewest arguments from which ``resolve`` makes these options."""
        return self._beyond({})

    def _beyond(self, given: dict[str, Any]) -> dict[str, Any]:
        usual = vars(self.resolve(**given))
        return given | {name: value for name, value in vars(self).items() if value != usual[name]}

    def kept_under(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """What a copy with these changes keeps."""
        return self.stated()

    def to_dict(self) -> dict[str, Any]:
        """Every setting as JSON data. A class or object is given as ``module:name``."""
        return {spec.name: _plain(getattr(self, spec.name)) for spec in fields(self)}


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}:{named.__qualname__}"


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    """What every classifier takes."""

    seed: int = option(0, "Seed of every random choice in the fit.", low=0, below=2**32)
    device: str = option("auto", "auto, cpu, cuda or cuda:N. auto takes a GPU where there is one.")
    epochs: int = option(200, "Most training steps.", low=1)

    def without_effect(self, validated: bool) -> list[str]:
        """A sentence for each option that was set and changes nothing, with or without validation labels."""
        stated = self.stated()
        needless = [name for name in ("patience", "checkpoint") if stated.get(name) and not validated]
        return [
            f"{flag(name)} has no effect without validation labels; --val-size draws some."
            for name in needless
        ]


def directed_option() -> Any:
    return option(
        "auto",
        "Whether an edge's direction may be used. auto: where the labels show that it helps.",
        choices=("auto", "yes", "no"),
    )
