"""A Python that has every library of this one, but not pyro_gsnn."""

import os
import site
import subprocess
import sysconfig
import venv
from pathlib import Path


def without_the_package(tmp_path):
    """The environment variables under which ``python`` is that one, outside the repository."""
    venv.create(tmp_path / "env", symlinks=True)
    libraries = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "env"}))
    for folder in site.getsitepackages():
        for path in Path(folder).glob("*"):
            if "pyro_gsnn" not in path.name and not (libraries / path.name).exists():
                (libraries / path.name).symlink_to(path)
    # MLflow starts the uvicorn on the PATH, which would run under this Python.
    (tmp_path / "env/bin/uvicorn").write_text('#!/bin/sh\nexec python -m uvicorn "$@"\n')
    (tmp_path / "env/bin/uvicorn").chmod(0o755)
    environment = os.environ | {
        "PATH": f"{tmp_path}/env/bin{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": "",
    }
    probe = subprocess.run(
        ["python", "-c", "import pyro_gsnn"], env=environment, cwd=tmp_path, capture_output=True
    )
    assert b"No module named 'pyro_gsnn'" in probe.stderr
    return environment
