"""Atomic writes: a reader sees the old content or the new, never a part."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]

_SCRATCH, _LOCK = ".pyro-gsnn-draft-", ".lock"


@contextmanager
def _claimed(scratch: Path) -> Iterator[None]:
    """Hold a scratch folder's lock for the block, and remove both afterwards. TimeoutError if it is held."""
    from filelock import FileLock

    lock = scratch.with_name(scratch.name + _LOCK)
    with FileLock(lock, timeout=0):
        try:
            yield
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            with suppress(OSError):  # Windows keeps an open file, and filelock removes it there.
                lock.unlink()


@contextmanager
def scratch_folder(parent: PathLike) -> Iterator[Path]:
    """Yield an empty folder in ``parent`` that is removed at the end, as are those of killed processes.

    A folder exists only while its owner holds its lock, which the system frees however the owner ends.
    """
    scratch = Path(parent, _SCRATCH + uuid.uuid4().hex[:12])
    scratch.parent.mkdir(parents=True, exist_ok=True)
    with _claimed(scratch):
        scratch.mkdir(mode=0o700)
        yield scratch
    for other in scratch.parent.glob(_SCRATCH + "?" * 12):
        with suppress(OSError), _claimed(other):
            pass


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` when the block ends without an error."""
    target = Path(path)
    with scratch_folder(target.parent) as scratch:
        draft = scratch / target.name  # Writers such as numpy and matplotlib choose a format by the name.
        yield draft
        draft.replace(target)


@contextmanager
def atomic_directory(path: PathLike) -> Iterator[Path]:
    """Yield an empty folder that replaces the whole of ``path`` when the block ends without an error."""
    target = Path(path).resolve()
    with scratch_folder(target.parent) as scratch:
        draft, previous = scratch / "new", scratch / "old"
        draft.mkdir()
        yield draft
        try:
            if target.exists():
                target.rename(previous)
            draft.rename(target)
        except BaseException:
            if previous.exists() and not target.exists():
                previous.rename(target)
            raise


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_file(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
