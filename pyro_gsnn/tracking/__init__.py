"""Recording runs in MLflow. Only this package imports it, and only when a store is opened."""

from pyro_gsnn.reporting.params import job_params, pairing_params, run_params
from pyro_gsnn.tracking.fits import record_fit, run_name
from pyro_gsnn.tracking.reading import RunRecord, read_runs
from pyro_gsnn.tracking.tracker import Run, Tracker, open_tracker

__all__ = [
    "Run",
    "RunRecord",
    "Tracker",
    "job_params",
    "open_tracker",
    "pairing_params",
    "read_runs",
    "record_fit",
    "run_name",
    "run_params",
]
