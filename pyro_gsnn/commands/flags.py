"""Command-line flags, derived from the options dataclasses."""

import argparse
import ast
import csv
import dataclasses
import difflib
import inspect
import re
import textwrap
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from pyro_gsnn.core.options.base import Options, flag
from pyro_gsnn.core.secrets import message_without_secrets
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.registry import MODELS, options_class

Container = argparse._ActionsContainer  # A parser or one of its groups.
_WORDS = {"true": True, "false": False, "none": None}
# The options that most users need. --help shows these and a command's own flags; --help-all shows the rest.
_EVERYDAY = frozenset(
    """edges nodes features labels knn id_column label_column ignore_columns keep_columns task positive
    directed link_columns edge_type_column label_kind labels_per_class label_rate out runs coverage
    tracking_uri experiment no_tracking seed device preset guide prior method budget
    database schema time_column horizon forecast active at""".split()  # noqa: SIM905
)


class _Help(argparse.Action):
    """Prints the help and stops; ``const`` says whether every flag is shown."""

    def __call__(self, parser: Any, *_: Any) -> None:
        if not self.const and parser.advanced:
            for action in parser.advanced:
                action.help = argparse.SUPPRESS
            more = f"--help-all shows {len(parser.advanced)} more flags."
            parser.epilog = "\n\n".join(filter(None, [parser.epilog, more]))
        parser.print_help()
        parser.exit()


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, and takes no abbreviations: a new flag would break them.

    ``examples`` are commands, each under a comment, for the end of the help.
    """

    def __init__(self, *args: Any, examples: str = "", **settings: Any) -> None:
        usual: dict[str, Any] = {
            "allow_abbrev": False,
            "formatter_class": argparse.RawDescriptionHelpFormatter,
        }
        if examples:
            usual["epilog"] = "examples:\n" + textwrap.indent(inspect.cleandoc(examples), "  ")
        usual["add_help"] = False
        super().__init__(*args, **(usual | settings))
        stopping: dict[str, Any] = {"action": _Help, "nargs": 0, "default": argparse.SUPPRESS}
        self.add_argument("-h", "--help", const=False, help="Show what most users need.", **stopping)
        self.add_argument("--help-all", const=True, help="Show every flag.", **stopping)

    @property
    def advanced(self) -> list[argparse.Action]:
        """The flags that --help leaves out."""
        return [action for action in self._actions if getattr(action, "advanced", False)]

    def error(self, message: str) -> NoReturn:
        cure = "See --help."
        if message.startswith("unrecognized arguments: --"):
            typed = message.split()[2].partition("=")[0]
            if close := difflib.get_close_matches(typed, self._option_string_actions, n=1):
                cure = f"Did you mean {close[0]}?"
        self.exit(2, f"error: {message_without_secrets(message)}. {cure}\n")


def _literal(text: str) -> Any:
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


class _Pairs(argparse.Action):
    """Collects KEY=VALUE arguments in a dict; ``const`` converts each value."""

    cut = staticmethod(str.partition)

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        pairs = dict(getattr(namespace, self.dest, {}))
        for text in values:
            key, equals, value = self.cut(text, "=")
            if not key.strip() or not equals:
                parser.error(f"{option_string} is {text!r}; write it as KEY=VALUE")
            pairs[key.strip()] = self.const(value)
        setattr(namespace, self.dest, pairs)


class _NumberPairs(_Pairs):
    """A number holds no "=", so the key may, as in ``<=50K=0.76``."""

    cut = staticmethod(str.rpartition)


def _split(text: str) -> list[str]:
    """A comma or a space is itself the value when alone or after "=", as in ``--separator edges=,``."""
    if text in (",", " "):
        return [text]
    protected = re.sub(r"(?<![^,])(\w+=,)(?![^,])", r'"\1"', text)
    return [item for row in csv.reader([protected], skipinitialspace=True) for item in row if item]


class _Items(argparse.Action):
    """Collects comma- or space-separated items in a tuple; double quotes protect a comma."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        texts = [item for value in values for item in _split(value)]
        try:
            items = [self.const(text) for text in texts]
        except ValueError as error:
            parser.error(f"{option_string} takes numbers ({error})")
        setattr(namespace, self.dest, (*getattr(namespace, self.dest, ()), *items))


def _argument(spec: dataclasses.Field[Any], hint: Any) -> dict[str, Any]:
    """How argparse reads a field of this type. Ranges and choices are left to the options' own checks."""
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        hint = typing.get_args(hint)[0]
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if hint is bool:
        return {"action": "store_true" if spec.name.startswith("no_") else argparse.BooleanOptionalAction}
    if origin in (Mapping, dict):
        convert = str if parts[1] is str else _literal
        action = _NumberPairs if parts[1] is float else _Pairs
        return {"action": action, "nargs": "+", "const": convert, "metavar": "KEY=VALUE"}
    if origin is tuple:
        convert = parts[0] if parts[0] in (int, float) else str
        return {"action": _Items, "nargs": "+", "const": convert, "metavar": "ITEM"}
    if hint in (int, float):
        return {"type": hint, "metavar": "N" if hint is int else "X"}
    return {"metavar": "|".join(spec.metadata.get("choices") or ()) or spec.name.split("_")[-1].upper()}


def _help(spec: dataclasses.Field[Any]) -> str:
    has_default = spec.default not in (dataclasses.MISSING, None, (), "") and spec.default is not False
    default = " ".join(map(str, spec.default)) if isinstance(spec.default, tuple) else spec.default
    text = spec.metadata.get("help", "") + (f" [{default}]" if has_default else "")
    return text.replace("%", "%%")


def add_options(parser: Container, options: type[Options]) -> None:
    """Add a flag for each field that has none yet. A flag that isn't given stays out of the namespace."""
    hints = typing.get_type_hints(options)
    for spec in dataclasses.fields(options):
        if flag(spec.name) not in parser._option_string_actions:
            argument = _argument(spec, hints[spec.name])
            argument |= {"default": argparse.SUPPRESS, "help": _help(spec)}
            action: Any = parser.add_argument(flag(spec.name), **argument)
            action.advanced = spec.name not in _EVERYDAY


def given(namespace: argparse.Namespace, options: type[Options]) -> dict[str, Any]:
    """The fields of ``options`` that the user set."""
    names = {spec.name for spec in dataclasses.fields(options)}
    return {name: value for name, value in vars(namespace).items() if name in names}


def add_model_flags(parser: argparse.ArgumentParser, models: Sequence[str] = MODELS) -> None:
    """Add ``--model`` and the flags of every model, each listed under the first model that takes it."""
    for model in models:
        first = model == models[0]
        group = parser.add_argument_group(f"model (defaults are {model}'s)" if first else f"--model {model}")
        if first:
            group.add_argument("--model", default=model, metavar="|".join(models), help=f"[{model}]")
        add_options(group, options_class(model))


def given_to_model(namespace: argparse.Namespace) -> dict[str, Any]:
    """The checked flags of the chosen model. A flag that only other models take is refused."""
    chosen = options_class(namespace.model)
    settings = given(namespace, chosen)
    takers: dict[str, list[str]] = {}
    for model in MODELS:
        for name in given(namespace, options_class(model)).keys() - settings.keys():
            takers.setdefault(name, []).append(model)
    if takers:
        name = min(takers)
        raise InputError(
            f"{flag(name)} is not an option of --model {namespace.model}. "
            f"Leave it out, or choose a model that takes it: {', '.join(takers[name])}."
        )
    chosen.resolve(**settings)
    return settings
