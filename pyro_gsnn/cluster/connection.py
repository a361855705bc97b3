"""Reaching a Dask scheduler. Dask is an optional extra, so it is imported here and only when asked for."""

from typing import Any

from pyro_gsnn.errors import InputError

_PATIENCE = 8  # seconds


def connect(address: str) -> Any:
    """A ``distributed.Client``, which closes at the end of a ``with`` block."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install it: pip install 'pyro-gsnn[dask]'.") from error
    try:
        return Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Start it or check the address.") from error
