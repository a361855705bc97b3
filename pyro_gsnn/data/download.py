"""The files of the named data sets: found, or downloaded, and always checked against sources.tsv."""

import csv
import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from http.client import HTTPException, HTTPResponse
from importlib.resources import files
from pathlib import Path
from typing import TypeAlias

from pyro_gsnn.core.files import atomic_file
from pyro_gsnn.errors import InputError

# Called with a description and a total; the context gives a callable that takes the amount done.
Progress: TypeAlias = Callable[[str, int], AbstractContextManager[Callable[[int], object]]]

_CONNECT_SECONDS = 6.0
_STALL_SECONDS = 20.0
_CHUNK_BYTES = 1 << 16


@dataclass(frozen=True)
class Source:
    """One published file; ``path`` is its place within a data folder."""

    path: str
    size: int
    sha256: str
    url: str

    def is_intact(self, folder: Path) -> bool:
        file = folder / self.path
        if not file.is_file() or file.stat().st_size != self.size:
            return False
        return hashlib.sha256(file.read_bytes()).hexdigest() == self.sha256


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
    from platformdirs import user_cache_path

    return user_cache_path("pyro_gsnn", appauthor=False)


def _shopping_list(missing: Sequence[Source], folder: Path) -> str:
    return "".join(f"\n  {source.url}\n    as {folder / source.path}" for source in missing)


def _connect(url: str) -> HTTPResponse:
    """Open ``url`` within one deadline. A socket's timeout skips name look-up and restarts per address."""
    from urllib.request import urlopen

    answer: Future[HTTPResponse] = Future()

    def attempt() -> None:
        try:
            answer.set_result(urlopen(url, timeout=_STALL_SECONDS))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    try:
        return answer.result(_CONNECT_SECONDS)
    except TimeoutError:
        raise TimeoutError(f"no answer in {_CONNECT_SECONDS:g} s") from None


def _download(source: Source, folder: Path, update: Callable[[int], object], done_before: int) -> None:
    digest, received = hashlib.sha256(), 0
    with (
        _connect(source.url) as response,
        atomic_file(folder / source.path) as draft,
        draft.open("wb") as file,
    ):
        while received <= source.size and (chunk := response.read(_CHUNK_BYTES)):
            file.write(chunk)
            digest.update(chunk)
            received += len(chunk)
            update(done_before + min(received, source.size))
        if digest.hexdigest() != source.sha256:
            raise ValueError(f"the {received:,} bytes that came don't have the published checksum")


def _fill_cache(missing: Sequence[Source], folder: Path, progress: Progress | None) -> None:
    from filelock import FileLock

    total, done = sum(source.size for source in missing), 0
    with progress("Downloading", total) if progress else nullcontext(lambda _: None) as update:
        for position, source in enumerate(missing):
            try:
                (folder / source.path).parent.mkdir(parents=True, exist_ok=True)
                with FileLock(folder / f"{source.path}.lock"):
                    # Another process may have fetched it while this one waited.
                    if not source.is_intact(folder):
                        _download(source, folder, update, done)
            except (OSError, HTTPException, ValueError) as error:
                raise InputError(
                    f"Could not download {source.path} ({getattr(error, 'reason', error)}). Try again with a "
                    "network, use --dataset digits, which needs none, or set PYRO_GSNN_DATA to a folder that "
                    f"holds the files. Or save them yourself:{_shopping_list(missing[position:], folder)}"
                ) from error
            done += source.size
            update(done)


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
