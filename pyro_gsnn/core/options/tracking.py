"""Where runs are recorded."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyro_gsnn.core.options.base import Options, option
from pyro_gsnn.errors import InputError

SQLITE = "sqlite:///"


@dataclass(frozen=True, kw_only=True)
class StoreOptions(Options):
    """Which MLflow store to use."""

    tracking_uri: str | None = option(
        None, "An MLflow server or database; $MLFLOW_TRACKING_URI, or else sqlite:///mlflow.db."
    )

    @property
    def uri(self) -> str:
        """The store's URI. A SQLite file, also when named by a bare path, is made absolute."""
        uri = (self.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}mlflow.db").strip()
        if uri.startswith(SQLITE) or ("://" not in uri and uri.endswith((".db", ".sqlite", ".sqlite3"))):
            return SQLITE + Path(uri.removeprefix(SQLITE)).expanduser().resolve().as_posix()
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
    no_tracking: bool = option(False, "Record nothing in MLflow.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.experiment.strip() or len(self.experiment) > 256:
            raise InputError(f"--experiment is {self.experiment!r}; give a name of 1 to 256 characters.")
