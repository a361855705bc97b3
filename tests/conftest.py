import gc
import os
from pathlib import Path

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
# Small graphs gain nothing from threads, and test workers would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from tests.graphs import planted_graph

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Python looks for garbage after every 700 new objects, and now and then among all that the libraries hold.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()  # modules are never garbage


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("PYRO_GSNN_DATA")
    if not folder:
        pytest.skip("needs real graphs: set PYRO_GSNN_DATA")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def graph():
    return planted_graph()
