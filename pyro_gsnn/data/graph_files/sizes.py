"""Checks on the sizes that a file claims, since a few bytes can claim any."""

import psutil

from pyro_gsnn.errors import InputError
from pyro_gsnn.graph.limits import check_size

BYTES_A_MATRIX_NODE = 200  # its id as text, in the tables and in the graph
BYTES_A_NETWORK_NODE = 1500  # networkx's dicts, in the copies that reading makes
_MOST_BYTES_UNLISTED = 250e6  # so much for nodes that a file only counts is read within seconds


def check_memory(needed: int, what: str) -> None:
    """Refuse ``what`` if its ``needed`` bytes exceed the machine's memory, or what ``ulimit -v`` leaves."""
    process, memory = psutil.Process(), psutil.virtual_memory().total
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        memory = min(memory, cap - process.memory_info().vms)
    if needed > memory:
        raise InputError(
            f"Its {what} would take {needed / 1e9:,.1f} GB of memory, and {memory / 1e9:,.1f} GB can be had. "
            "Check the sizes that the file states, or allow more memory."
        )


def check_nodes(count: int, bytes_a_node: int, file_bytes: int) -> None:
    """Refuse a stated ``count`` of nodes that memory can't hold, or far more than ``file_bytes`` can list."""
    check_size("nodes", count, "It")
    if (count - file_bytes) * bytes_a_node > _MOST_BYTES_UNLISTED:
        raise InputError(
            f"It states {count:,} nodes in {file_bytes:,} bytes, so it has no edge for most of them, and "
            f"they would take {count * bytes_a_node / 1e9:,.1f} GB of memory. Correct the size that it "
            "states, or give the edges as --edges FILE."
        )
    check_memory(count * bytes_a_node, f"{count:,} nodes")
