"""Commands that a test can't carry out, such as installs, servers and studies, go to their own parsers."""

import argparse
import re
import runpy
import subprocess
import sys
from contextlib import suppress
from unittest.mock import patch

from click.testing import CliRunner

from pyro_gsnn.__main__ import main
from tests.docs.pages import ROOT, words_of


class _Parsed(BaseException):
    pass


def _until_parsed(program):
    parse_known = argparse.ArgumentParser.parse_known_args

    def leniently(parser, arguments=None):
        parse_known(parser, arguments)
        raise _Parsed

    def strictly(parser, arguments=None):
        assert parse_known(parser, arguments)[1] == []
        raise _Parsed

    stopping = patch.multiple(argparse.ArgumentParser, parse_args=strictly, parse_known_args=leniently)
    with stopping, suppress(_Parsed):
        assert program() == 0  # after --help or --version


def _python(arguments):
    if arguments[0] == "-m":
        module = arguments[1].replace(".", "/")
        arguments = [f"{module}/__main__.py" if (ROOT / module).is_dir() else f"{module}.py", *arguments[2:]]
    script = ROOT / arguments[0]
    assert re.search(r"parse_(known_)?args", script.read_text()), "without a parser it would run in full"
    assert all((ROOT / word).exists() for word in arguments if word.endswith(".toml"))
    with patch.object(sys, "argv", arguments):
        try:
            _until_parsed(lambda: runpy.run_path(str(script), run_name="__main__"))
        except SystemExit as stop:
            assert not stop.code


def _click(group, arguments):
    result = CliRunner().invoke(group, [*arguments, "--help"])
    assert result.exit_code == 0, result.output


def _mlflow(arguments):
    from mlflow.cli import cli

    _click(cli, arguments)


def _dask(arguments):
    from distributed.cli import dask_scheduler, dask_worker

    _click({"scheduler": dask_scheduler, "worker": dask_worker}[arguments[0]].main, arguments[1:])


def _make(arguments):
    subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)


def _pip(arguments):
    subprocess.run([sys.executable, "-m", "pip", *arguments, "--help"], check=True, capture_output=True)


def under_torchrun(arguments):
    """The command that each process runs."""
    from torch.distributed.run import parse_args

    found = parse_args(arguments)
    assert found.module
    return [*words_of(f"python -m {found.training_script}"), *found.training_script_args]


def parse(words):
    """Fails unless the program accepts these arguments."""
    parsers = {
        "pyro-gsnn": lambda arguments: _until_parsed(lambda: main(arguments)),
        "torchrun": lambda arguments: parse(under_torchrun(arguments)),
        "python": _python,
        "mlflow": _mlflow,
        "dask": _dask,
        "make": _make,
        "pip": _pip,
    }
    parsers[words[0]](words[1:])
