"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

PASSWORD = "hunter2/a@b:c"
_USER = "ann"


def _programs():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not found:
        pytest.skip("needs PostgreSQL's server programs, such as Debian's package postgresql")
    return Path(found[0]).resolve().parent


@contextmanager
def server():
    """Yields its URL without a database's name. It asks for the password."""
    pytest.importorskip("psycopg")
    programs = _programs()
    owner = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if owner:
            shutil.chown(folder, owner)
            shutil.chown(Path(folder, "password"), owner)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=owner, check=True, stdout=subprocess.DEVNULL)

        run(
            "initdb",
            "-U",
            _USER,
            "--pwfile=password",
            "--auth=password",
            "--no-sync",
            "--no-locale",
            "-EUTF8",
        )
        settings = f"-h 127.0.0.1 -p {port} -k '' -F -c shared_buffers=1MB -c timezone=Asia/Tokyo"
        run("pg_ctl", "start", "-l", "log", "-o", settings)
        try:
            yield f"postgresql://{_USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
