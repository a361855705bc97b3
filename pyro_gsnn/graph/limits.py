"""Sizes past which input is refused before anything is allocated. Each is set above real use."""

from pyro_gsnn.errors import InputError

LIMITS = {"nodes": 500_000_000, "edges": 2_000_000_000, "features": 10_000_000, "classes": 10_000}


def check_size(what: str, count: int, source: str = "The graph") -> None:
    """Refuse ``count`` nodes, edges, features or classes when it is past the limit."""
    if not 0 <= count <= LIMITS[what]:
        raise InputError(
            f"{source} has {count:,} {what}; the limit is {LIMITS[what]:,}. "
            f"Check that the right file and columns were named, and that the {what} are numbered from 0."
        )
