"""The JavaScript libraries of the page, read from their Python packages."""

import base64
import gzip
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# Neither package is imported: that would take longer than all the rest of the report.
_FILES = {
    "plots": ("plotly", "package_data/plotly.min.js"),
    "tables": ("itables", "html/dt_bundle.js"),
    "table_style": ("itables", "html/dt_bundle.css"),
}


def _read(package: str, file: str) -> bytes:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"The report needs the package {package}: pip install {package}")
    return (Path(spec.origin).parent / file).read_bytes()


@cache
def packed_libraries() -> dict[str, str]:
    """Plotly and DataTables as base64 of gzip, which the browser undoes. Plain, they take 5.4 MB."""
    return {
        name: base64.b64encode(gzip.compress(_read(*place), compresslevel=2, mtime=0)).decode()
        for name, place in _FILES.items()
    }
