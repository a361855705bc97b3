"""What a logged model needs to run where pyro_gsnn is not installed. No package index holds pyro_gsnn."""

from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

# The dependencies of pyproject.toml, as a test checks. A checkout that is not installed has no metadata.
LIBRARIES = """charset-normalizer filelock itables jinja2 joblib mlflow networkx numpy openpyxl pandas
    platformdirs plotly pooch psutil pyarrow pyro-ppl requests rich safetensors scikit-learn scipy sqlalchemy
    torch torch-geometric voyager"""
_PACKAGE = Path(__file__).parents[1]


def _pinned(library: str) -> str:
    try:
        public, _, _build = version(library).partition("+")  # PyPI has no builds such as torch's +cpu
    except PackageNotFoundError:
        return library
    return f"{library}=={public}"


def pinned_requirements() -> list[str]:
    """The lines of requirements.txt: each library at the version that is installed."""
    return [_pinned(library) for library in LIBRARIES.split()]


def zip_package(folder: Path) -> Path:
    """The package as an importable archive in ``folder``: one upload, where its files would take hundreds."""
    path = folder / "pyro_gsnn.zip"
    with ZipFile(path, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(_PACKAGE.rglob("*")):
            if "__pycache__" not in file.parts:
                archive.write(file, file.relative_to(_PACKAGE.parent))
    return path
