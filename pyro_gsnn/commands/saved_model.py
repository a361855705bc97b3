"""The flags that say how a saved model is opened."""

import argparse
from typing import TYPE_CHECKING, Any

from pyro_gsnn.estimators.registry import load_model

if TYPE_CHECKING:
    from pyro_gsnn.estimators.classifier import Classifier


def add_loading_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N. [auto]")
    parser.add_argument(
        "--members",
        nargs="+",
        action="extend",
        default=[],
        metavar="MODULE:NAME",
        help="The model's members of your own. Their code is imported only if you name them.",
    )


def load_named_model(arguments: argparse.Namespace) -> "Classifier[Any]":
    """The model of ``--model``."""
    from pyro_gsnn.backbones.pool.member import find_member

    for name in arguments.members:
        find_member(name)
    return load_model(arguments.model, device=arguments.device)
