"""Checks on the sizes that a file claims, since a few bytes can claim any."""

import psutil

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.limits import check_size

_BYTES_A_NODE = 200  # its id as text, in the tables and in the graph


def check_memory(needed: int, what: str) -> None:
    if needed > psutil.virtual_memory().total:
        raise InputError(
            f"Its {what} would take {needed / 1e9:,.1f} GB, more than this machine's memory. "
            "Check the sizes that the file states, or use a larger machine."
        )


def check_nodes(count: int) -> None:
    check_size("nodes", count, "It")
    check_memory(count * _BYTES_A_NODE, f"{count:,} nodes")
