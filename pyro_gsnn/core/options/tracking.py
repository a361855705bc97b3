"""Where runs are recorded."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyro_gsnn.core.options.base import Options, option
from pyro_gsnn.errors import InputError


def sqlite_file(uri: str) -> Path | None:
    """The file that a SQLite URI opens; None for another kind of store."""
    if not re.match(r"sqlite(\+\w+)?://", uri):
        return None
    from sqlalchemy import make_url

    url = make_url(uri)
    if url.host or url.database in (None, "", ":memory:") or "uri" in url.query:
        raise InputError(f"--tracking-uri is {uri!r}; name a file after three slashes: sqlite:///mlflow.db.")
    return Path(str(url.database))


def sqlite_uri(file: Path, like: str = "sqlite://") -> str:
    """The URI of a SQLite file, with the driver and the query of ``like``."""
    from sqlalchemy import make_url

    return make_url(like).set(database=file.expanduser().resolve().as_posix()).render_as_string()


@dataclass(frozen=True, kw_only=True)
class StoreOptions(Options):
    """Which MLflow store to use."""

    tracking_uri: str | None = option(
        None, "An MLflow server or database; $MLFLOW_TRACKING_URI, or else sqlite:///mlflow.db."
    )

    @property
    def uri(self) -> str:
        """The store's URI. A SQLite file, also when named by a bare path, is made absolute."""
        uri = (self.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or "mlflow.db").strip()
        if "://" not in uri and uri.endswith((".db", ".sqlite", ".sqlite3")):
            return sqlite_uri(Path(uri))
        if file := sqlite_file(uri):
            return sqlite_uri(file, like=uri)
        if uri != "databricks" and (not re.match(r"[a-z][\w+.-]*://", uri) or uri.startswith("file:")):
            raise InputError(
                f"--tracking-uri is {uri!r}; give a server such as http://HOST:5000 "
                "or a database such as sqlite:///mlflow.db."
            )
        return uri


@dataclass(frozen=True, kw_only=True)
class TrackingOptions(StoreOptions):
    """Where a fit is recorded, and under which name and tags."""

    experiment: str = option("pyro_gsnn", "The MLflow experiment; it is created if it is new.")
    tag: Mapping[str, Any] = option({}, "KEY=VALUE to tag the run with; may be repeated.")
    log_graph: bool | None = option(
        None, "Store the graph with the logged model, which serving needs. By default, up to 256 MB."
    )
    no_tracking: bool = option(False, "Record nothing in MLflow.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.experiment.strip() or len(self.experiment) > 256:
            raise InputError(f"--experiment is {self.experiment!r}; give a name of 1 to 256 characters.")
