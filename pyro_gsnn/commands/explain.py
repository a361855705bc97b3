"""Say which columns, words, neighbours, relations or history moved a saved model's predictions."""

import argparse
import json

from pyro_gsnn.commands.flags import Parser
from pyro_gsnn.commands.guard import run_command, say
from pyro_gsnn.commands.recall import add_result_argument, recall_for_model
from pyro_gsnn.commands.saved_model import add_loading_flags, load_named_model
from pyro_gsnn.commands.source import add_source_flags, check_source, read_source


def _parser() -> Parser:
    usage = "%(prog)s OUT --node ID [ID ...]\n       %(prog)s --model DIR/model SOURCE --node ID [ID ...]"
    example = "pyro-gsnn explain out --node ann bo"
    parser = Parser(prog="pyro-gsnn explain", usage=usage, description=__doc__, examples=example)
    add_result_argument(parser, "A result, which remembers its model and its source.")
    parser.add_argument("--model", metavar="DIR", help="The model/ folder that a fit wrote. [that of OUT]")
    parser.add_argument(
        "--node", required=True, nargs="+", action="extend", metavar="ID", help="The nodes to explain."
    )
    parser.add_argument(
        "--about", metavar="CLASS", help="The class to explain. [the predicted, or --positive]"
    )
    parser.add_argument(
        "--json", action="store_true", help="Print a JSON list, with an object for each node."
    )
    add_loading_flags(parser)
    add_source_flags(parser, split=False)
    return parser


def _explain(arguments: argparse.Namespace) -> None:
    recall_for_model(arguments, later=False)
    check_source(arguments)
    classifier = load_named_model(arguments)
    source = read_source(arguments, classifier.encoding_)
    for warning in source.reading.warnings:
        say(f"Warning: {warning}", aside=True)
    from pyro_gsnn.explanation.explainer import explain

    found = explain(
        classifier, source.graph, arguments.node, about=arguments.about, at=getattr(arguments, "at", None)
    )
    if arguments.json:
        say(json.dumps([each.to_dict() for each in found], indent=1))
    else:
        say("\n\n".join(map(str, found)))


def main(argv: list[str] | None = None) -> int:
    return run_command(lambda: _explain(_parser().parse_args(argv)))
