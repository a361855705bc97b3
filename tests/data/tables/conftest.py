import pytest

from pyro_gsnn.core.options.tables import TABLES, TableOptions
from pyro_gsnn.data.tables import load_tables
from tests.data.tables.samples import EDGES, NODES


@pytest.fixture
def load(tmp_path):
    """Reads tables given as text or bytes; the edges and nodes default to the samples."""

    def read(encoding=None, **options):
        options = {"edges": EDGES, "nodes": NODES} | options
        for role in TABLES:
            if isinstance(content := options.get(role), str | bytes):
                options[role] = tmp_path / f"{role}.csv"
                options[role].write_bytes(content.encode() if isinstance(content, str) else content)
        return load_tables(TableOptions(**options), encoding)

    return read
