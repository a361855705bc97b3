import json
import shlex

import pytest

from pyro_gsnn.commands.flags import Parser
from pyro_gsnn.commands.source import add_source_flags, read_source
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


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Writes the files (as NAME.csv), and reads them with flags typed as in a shell."""
    monkeypatch.chdir(tmp_path)

    def read(flags, encoding=None, **files):
        for name, content in files.items():
            (tmp_path / f"{name}.csv").write_text(content, encoding="utf-8")
        parser = Parser()
        add_source_flags(parser)
        return read_source(parser.parse_args(shlex.split(flags)), json.loads(json.dumps(encoding)))

    return read
