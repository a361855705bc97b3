"""Label a graph with a saved model. The graph may have grown since the fit, and needs no labels."""

import argparse

from pyro_gsnn.commands import on_cluster
from pyro_gsnn.commands.flags import Parser
from pyro_gsnn.commands.guard import run_command, say
from pyro_gsnn.commands.recall import add_result_argument, recall_for_model, source_flags
from pyro_gsnn.commands.saved_model import add_loading_flags, load_named_model
from pyro_gsnn.commands.source import add_source_flags, check_source, read_source
from pyro_gsnn.commands.summary import print_summary
from pyro_gsnn.core.options.run import RunOptions
from pyro_gsnn.reporting.folder import ResultFolder
from pyro_gsnn.reporting.origin import Origin


def _parser() -> Parser:
    usage = "%(prog)s OUT [--at TIME] [--out DIR2]\n       %(prog)s --model DIR/model SOURCE [--out DIR2]"
    example = """
        pyro-gsnn predict out --at 2025-03-01
        pyro-gsnn predict --model out/model --nodes people.csv --edges links.csv
    """
    parser = Parser(prog="pyro-gsnn predict", usage=usage, description=__doc__, examples=example)
    add_result_argument(parser, "A result, whose model is applied to its source as that is now.")
    parser.add_argument("--model", metavar="DIR", help="The model/ folder that a fit wrote. [that of OUT]")
    parser.add_argument("--out", default="predicted", metavar="DIR", help="Folder for the files. [predicted]")
    add_loading_flags(parser)
    parser.add_argument(
        "--coverage", type=float, metavar="X", help="Level of the prediction sets or intervals. [the fit's]"
    )
    parser.add_argument("--positive", metavar="CLASS", help="The class to rank the nodes by. [the fit's]")
    parser.add_argument("--dry-run", action="store_true", help="Print how the input was read, and stop.")
    add_source_flags(parser, split=False)
    on_cluster.add_cluster_flags(parser)
    return parser


def _predict(arguments: argparse.Namespace) -> None:
    recall_for_model(arguments, later=True)
    check_source(arguments)
    RunOptions(coverage=arguments.coverage)
    if not arguments.dry_run:
        ResultFolder(arguments.out).check_for_prediction()
    if on_cluster.is_on_cluster(arguments):
        if outcome := on_cluster.predict(arguments):
            print_summary(outcome, arguments.out)
        return
    classifier = load_named_model(arguments)
    source = read_source(arguments, classifier.encoding_)
    say("\n".join(source.reading.lines()))
    if not arguments.dry_run:
        from pyro_gsnn.job.predict import predict_and_report

        origin = Origin.of(arguments.out, source_flags(arguments), model=arguments.model)
        outcome = predict_and_report(
            classifier,
            source,
            origin=origin,
            out=arguments.out,
            coverage=arguments.coverage,
            positive=arguments.positive,
        )
        print_summary(outcome, arguments.out)


def main(argv: list[str] | None = None) -> int:
    return run_command(lambda: _predict(_parser().parse_args(argv)))
