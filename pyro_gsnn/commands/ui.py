"""``pyro-gsnn ui``: MLflow's web UI on a local store."""

import argparse
import os
import socket
import sys

from pyro_gsnn.commands.flags import Parser, add_options, given
from pyro_gsnn.commands.guard import run_command
from pyro_gsnn.core.options.tracking import StoreOptions, TrackingOptions
from pyro_gsnn.errors import InputError

_HOST = "127.0.0.1"
_RUNS_PAGE = "#/experiments/{}/runs?compareRunsMode=CHART&workflowType=machine_learning"


def _serve(arguments: argparse.Namespace) -> None:
    from pyro_gsnn.tracking.reading import read_experiments
    from pyro_gsnn.tracking.store import QUIET_ENVIRONMENT, Store

    uri, port = StoreOptions(**given(arguments, StoreOptions)).uri, arguments.port
    if uri.startswith(("http:", "https:", "databricks")):
        raise InputError("The tracking URI names a server, which has its own UI. Open it in a browser.")
    experiments = read_experiments(Store(uri))
    if arguments.experiment not in (None, *experiments):
        raise InputError(
            f"There is no experiment {arguments.experiment!r}. Leave --experiment out to see all."
        )
    shown = experiments.get(
        arguments.experiment or TrackingOptions.experiment, next(iter(experiments.values()), "0")
    )
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} can't be used ({error}). Give another --port.") from error
    print(
        f"Starting MLflow; Ctrl-C stops it. Open\nhttp://{_HOST}:{port}/{_RUNS_PAGE.format(shown)}",
        flush=True,
    )
    # One worker and no job runners: 2 processes in place of 16.
    environment = QUIET_ENVIRONMENT | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | dict(os.environ)
    server = ["server", "--backend-store-uri", uri, "--host", _HOST, "--port", str(port), "--workers", "1"]
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", *server], environment)


def main(argv: list[str] | None = None) -> int:
    parser = Parser(prog="pyro-gsnn ui", description="Browse and compare the recorded runs.")
    add_options(parser, StoreOptions)
    parser.add_argument(
        "--experiment", help=f"The one to open. [{TrackingOptions.experiment}, or the newest]"
    )
    parser.add_argument("--port", type=int, default=5000, help="The port on 127.0.0.1. [5000]")
    return run_command(lambda: _serve(parser.parse_args(argv)))
