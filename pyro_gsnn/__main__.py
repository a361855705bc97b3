"""Label a graph's nodes from a few known labels, and say how sure each label is."""

import sys
from importlib import import_module

from pyro_gsnn import __version__
from pyro_gsnn.commands.flags import Parser
from pyro_gsnn.commands.guard import run_command

COMMANDS = {
    "fit": "Fit a model and write its predictions, metrics and report.",
    "predict": "Label a graph with a saved model.",
    "explain": "Say why a saved model labels a node as it does.",
    "attack": "Poison a graph's edges, to test robustness.",
    "compare": "Compare recorded runs.",
    "ui": "Open the MLflow UI on the recorded runs.",
}


def _dispatch(argv: list[str]) -> int:
    parser = Parser(
        prog="pyro-gsnn",
        usage="%(prog)s COMMAND [options]",
        description=__doc__,
        epilog="commands:\n" + "\n".join(f"  {name:<9}{text}" for name, text in COMMANDS.items()),
    )
    parser.add_argument("--version", action="version", version=f"pyro-gsnn {__version__}")
    if not argv or argv[0] not in COMMANDS:
        parser.parse_known_args(argv[:1] or ["--help"])
        parser.error(f"{argv[0]!r} is not a command; choose from {', '.join(COMMANDS)}")
    return import_module(f"pyro_gsnn.commands.{argv[0]}").main(argv[1:])


def main(argv: list[str] | None = None) -> int:
    return run_command(lambda: _dispatch(sys.argv[1:] if argv is None else argv))


if __name__ == "__main__":
    sys.exit(main())
