"""``pyro-gsnn compare``: a paired table of runs, from an MLflow experiment or from --out folders."""

import argparse
from pathlib import Path

from pyro_gsnn.commands.flags import Parser, add_options, given
from pyro_gsnn.commands.guard import run_command, say
from pyro_gsnn.core.options.tracking import StoreOptions, TrackingOptions
from pyro_gsnn.errors import InputError
from pyro_gsnn.tracking import read_runs
from pyro_gsnn.tracking.comparison import compare_runs, folder_runs
from pyro_gsnn.tracking.store import Store


def _compare(arguments: argparse.Namespace) -> None:
    tracked = given(arguments, TrackingOptions)
    if arguments.folders and tracked:
        raise InputError("Both folders and an MLflow store or experiment were named. Give one or the other.")
    if arguments.folders:
        runs = [run for folder in arguments.folders for run in folder_runs(folder)]
    else:
        options = TrackingOptions(**tracked)
        runs = read_runs(Store(options.uri), options.experiment)
    metrics = [name.strip() for name in arguments.metrics.split(",") if name.strip()]
    say(compare_runs(runs, metrics, arguments.reference))


def main(argv: list[str] | None = None) -> int:
    parser = Parser(
        prog="pyro-gsnn compare", description="Compare models over runs paired by split and seed."
    )
    parser.add_argument(
        "folders", nargs="*", type=Path, metavar="DIR", help="--out folders, in place of MLflow."
    )
    add_options(parser, StoreOptions)
    parser.add_argument(
        "--experiment",
        default=argparse.SUPPRESS,
        help=f"The MLflow experiment. [{TrackingOptions.experiment}]",
    )
    parser.add_argument(
        "--reference",
        metavar="ROW",
        help="The row to subtract, or words from its name. [gcn, or else the first]",
    )
    parser.add_argument(
        "--metrics", default="", metavar="A,B", help="Such as test_macro_f1. [two that suit the task]"
    )
    return run_command(lambda: _compare(parser.parse_args(argv)))
