"""Running a command on a Dask cluster, and the other options that can't be had there."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyro_gsnn.core.options.base import Options, flag, option
from pyro_gsnn.core.options.database import TIME_OPTIONS
from pyro_gsnn.core.options.gsnn import OF_DIFFUSION_MEMBER
from pyro_gsnn.core.secrets import without_secrets
from pyro_gsnn.errors import InputError

CLUSTER_MEMBERS = ("trees", "perceptron", "sparse", "ridge")
"""The default on a cluster, where ``sparse`` has a node's words and not its neighbours."""
TABLE_MEMBERS = ("trees", "perceptron", "ridge", "paths")
"""Those that read nothing but a node's row of the table, wherever they were fitted."""

_WHOLE_GRAPH = "it trains on the whole graph in one process"
_ONE_FIT = "a cluster's job makes one fit"
_NO_DIFFUSION = "it sets the diffusion member, which trains on the whole graph in one process"
_PARQUET = "the workers read --nodes and --edges as Parquet"
_NEVER_SERVED = {
    **dict.fromkeys(("dataset", "graph"), _PARQUET),
    "log_graph": "no process holds the graph",
}
_UNSERVED = {
    **_NEVER_SERVED,
    **dict.fromkeys(("features", "feature_rows", "decimal"), _PARQUET),
    **dict.fromkeys(("folds", "calibrate"), f"it refits, and {_ONE_FIT}"),
    **dict.fromkeys(OF_DIFFUSION_MEMBER, _NO_DIFFUSION),
    **dict.fromkeys(("resume", "checkpoint_seconds"), "the workers' passes keep no checkpoint"),
    "knn": "it compares the rows of all partitions",
}
_UNSERVED_BUT = {
    "model": (("gsnn",), _WHOLE_GRAPH),
    "preset": (("default",), _WHOLE_GRAPH),
    "backbone": (("pool",), _WHOLE_GRAPH),
    "members": ((*CLUSTER_MEMBERS, *TABLE_MEMBERS), "that member needs the edges in one process"),
    "pin": (("all",), _NO_DIFFUSION),
    "runs": ((1,), _ONE_FIT),
    "unknown_nodes": (("auto", "drop"), "a partition holds only the nodes that --nodes lists"),
}


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(Options):
    scheduler: str | None = option(
        None, "Address of a Dask scheduler, whose workers then hold the graph. Tables are Parquet folders."
    )
    partitions: int | None = option(
        None, "Parts to divide the graph into. By default, by the workers' memory limit.", low=1, high=10_000
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheduler is not None and not self.scheduler.strip():
            raise InputError("--scheduler is empty. Give an address, such as tcp://127.0.0.1:8786.")
        if self.partitions and not self.scheduler:
            raise InputError("--partitions divides a graph among workers. Give --scheduler too.")


def asks_for_times(given: Mapping[str, Any]) -> bool:
    """By the options that the user set. A cluster serves a database only with times."""
    return any(given.get(name) is not None for name in ("database", *TIME_OPTIONS))


def refuse_unserved(given: Mapping[str, Any]) -> None:
    """``given`` are the options that the user set, by name."""
    database = given.get("database")
    if database is not None and not os.path.isdir(os.path.expanduser(database)):
        raise InputError(
            f"--scheduler can't serve --database {without_secrets(database)}, which is no folder: the "
            "workers read Parquet. Export each table into one folder, as a file or as a folder of parts."
        )
    # With times the client has every example's features, so any model and any refit is served.
    unserved = _NEVER_SERVED if asks_for_times(given) else _UNSERVED
    for name, value in given.items():
        typed, cause = flag(name), unserved.get(name) if value is not None and value is not False else None
        if name in _UNSERVED_BUT and not asks_for_times(given):
            served, reason = _UNSERVED_BUT[name]
            if odd := [
                each for each in (value if isinstance(value, tuple | list) else [value]) if each not in served
            ]:
                typed, cause = f"{typed} {odd[0]}", reason
        if cause:
            raise InputError(f"--scheduler can't serve {typed}: {cause}. Leave out one of the two.")
