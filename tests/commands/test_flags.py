import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import pytest

from pyro_gsnn import __version__
from pyro_gsnn.__main__ import COMMANDS, main
from pyro_gsnn.commands.flags import Parser, add_options, given
from pyro_gsnn.commands.progress import progress
from pyro_gsnn.core.options.base import Options, flag, option
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.core.options.tables import TableOptions
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.models import MODELS, options_class


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sample(Options):
    rate: float | None = option(None, "100% optional.")
    bias: bool = option(True, "")
    no_cache: bool = option(False, "")
    columns: tuple[str, ...] = option((), "")
    widths: tuple[int, ...] = option((), "")
    extra: Mapping[str, Any] = option({}, "")
    shares: Mapping[str, float] = option({}, "")


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        ([], {}),
        (["--rate", "1e-2", "--no-bias", "--no-cache"], {"rate": 0.01, "bias": False, "no_cache": True}),
        (
            ["--columns", "a, b", "c d", "-1", "--columns", '"x,y"'],
            {"columns": ("a", "b", "c d", "-1", "x,y")},
        ),
        (
            ["--columns", ",", " ", "a=,", "a=,,b=;", "c=d,e"],
            {"columns": (",", " ", "a=,", "a=,", "b=;", "c=d", "e")},
        ),
        (["--widths", "8,16"], {"widths": (8, 16)}),
        (["--shares", "<=50K=0.75", "007=.25"], {"shares": {"<=50K": 0.75, "007": 0.25}}),
        (
            ["--extra", "k=3", "--extra", "s=a=b", "on=true", "sizes=[1,2]", "id=007"],
            {"extra": {"k": 3, "s": "a=b", "on": True, "sizes": [1, 2], "id": "007"}},
        ),
    ],
)
def test_flags_become_fields(argv, expected):
    parser = Parser()
    add_options(parser, Sample)
    assert given(parser.parse_args(argv), Sample) == expected
    assert "100% optional" in parser.format_help()


@pytest.mark.parametrize("model", MODELS)
def test_every_option_has_a_flag_of_its_own(model, capsys):
    groups = options_class(model), RunOptions, TableOptions, TrackingOptions
    names = [spec.name for group in groups for spec in dataclasses.fields(group)]
    assert len(set(names)) == len(names)
    assert main(["fit", "--help-all"]) == 0
    assert set(map(flag, names)) <= set(capsys.readouterr().out.replace(",", " ").split())


@pytest.mark.parametrize("command", COMMANDS)
def test_the_short_help_fits_two_screens_and_its_examples_use_its_own_flags(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "110")
    assert main([command, "--help"]) == 0
    printed = capsys.readouterr().out
    flags, _, examples = printed.partition("examples:")
    assert len(printed.splitlines()) <= 100
    assert set(re.findall(r"--[a-z-]+", examples)) <= set(re.findall(r"--[a-z-]+", flags))
    assert "--weight-decay" not in printed
    assert command != "fit" or ("--label-column" in examples and "--help-all shows" in examples)


def test_the_launcher(capsys):
    assert (main(["--version"]), main([]), main(["train"])) == (0, 0, 2)
    printed = capsys.readouterr()
    assert __version__ in printed.out and "predict" in printed.out
    assert "'train' is not a command" in printed.err


def test_progress_is_a_few_lines_in_a_log_and_a_bar_on_a_terminal(capsys, monkeypatch):
    with progress("Work", 3) as update:
        update(1, "[a]")
        update(3)
    assert capsys.readouterr().err == "Work: 1/3  [a]\nWork: 3/3\n"
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress("Work", 4) as update:
        update(2, "[a]")
    drawn = capsys.readouterr().err
    assert "50%" in drawn and "[a]" in drawn
