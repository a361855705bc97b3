"""Atomic writes: a reader sees the old content or the new, never a part."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


def _sibling(path: Path, purpose: str) -> Path:
    # The suffix is kept because writers such as numpy and matplotlib choose a format from it.
    return path.with_name(f".{path.stem}.{purpose}-{uuid.uuid4().hex[:8]}{path.suffix}")


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` when the block ends without an error."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = _sibling(target, "new")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_directory(path: PathLike) -> Iterator[Path]:
    """Yield an empty folder that replaces the whole of ``path`` when the block ends without an error."""
    target = Path(path).resolve()
    draft, previous = _sibling(target, "new"), _sibling(target, "old")
    draft.mkdir(parents=True)
    try:
        yield draft
        try:
            if target.exists():
                target.rename(previous)
            draft.rename(target)
        except BaseException:
            if previous.exists() and not target.exists():
                previous.rename(target)
            raise
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_file(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
