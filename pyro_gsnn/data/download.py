"""The files of the named data sets: found, or downloaded, and always checked against sources.tsv."""

import csv
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TypeAlias

import pooch
from filelock import FileLock
from platformdirs import user_cache_path

from pyro_gsnn.errors import InputError

# Called with a description and a total; the context gives a callable that takes the amount done.
Progress: TypeAlias = Callable[[str, int], AbstractContextManager[Callable[[int], object]]]

_TIMEOUT_SECONDS = (3.0, 6.0)  # to connect, and between bytes: short, so that being offline shows quickly


@dataclass(frozen=True)
class Source:
    """One published file; ``path`` is its place within a data folder."""

    path: str
    size: int
    sha256: str
    url: str

    def is_intact(self, folder: Path) -> bool:
        file = folder / self.path
        return file.is_file() and pooch.file_hash(str(file)) == self.sha256


def sources() -> dict[str, Source]:
    """Every file that can be fetched, by path."""
    lines = files("pyro_gsnn.data").joinpath("sources.tsv").read_text(encoding="utf-8").splitlines()
    mirror = os.environ.get("PYRO_GSNN_MIRROR", "").rstrip("/")
    return {
        path: Source(path, int(size), sha256, f"{mirror}/{path}" if mirror else url)
        for path, size, sha256, url in csv.reader(lines[1:], delimiter="\t")
    }


def cache_folder() -> Path:
    """Where downloads are kept."""
    return user_cache_path("pyro_gsnn", appauthor=False)


def _shopping_list(missing: Sequence[Source], folder: Path) -> str:
    return "".join(f"\n  {source.url}\n    as {folder / source.path}" for source in missing)


def _fill_cache(missing: Sequence[Source], folder: Path, progress: Progress | None) -> None:
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS, chunk_size=1 << 16)
    sizes = [source.size for source in missing]
    with progress("Downloading", sum(sizes)) if progress else nullcontext(lambda _: None) as update:
        for at, source in enumerate(missing):
            file = folder / source.path
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(f"{file}.lock"):  # processes that start together share one download
                    pooch.retrieve(source.url, source.sha256, file.name, file.parent, downloader=downloader)
            except (OSError, ValueError) as error:
                cause = error if isinstance(error, OSError) else "it doesn't have the published checksum"
                raise InputError(
                    f"Could not download {source.path} ({cause}). Try again with a network, use --dataset "
                    "digits, which needs none, or set PYRO_GSNN_DATA to a folder that holds the files. "
                    f"Or save them yourself:{_shopping_list(missing[at:], folder)}"
                ) from error
            update(sum(sizes[: at + 1]))


def fetch(paths: Sequence[str], progress: Progress | None = None) -> Path:
    """A folder that holds intact copies of ``paths``: PYRO_GSNN_DATA, which is only read, or the cache."""
    given = os.environ.get("PYRO_GSNN_DATA")
    folder = Path(given).expanduser() if given else cache_folder()
    table = sources()
    try:
        missing = [table[path] for path in paths if not table[path].is_intact(folder)]
    except OSError as error:
        raise InputError(f"Could not read {error.filename} ({error.strerror}). Check its rights.") from error
    if missing and given:
        raise InputError(
            f"PYRO_GSNN_DATA is {folder}, but files there are missing or differ from the published ones. "
            f"Unset it to download them, or save them yourself:{_shopping_list(missing, folder)}"
        )
    if missing:
        _fill_cache(missing, folder, progress)
    return folder
