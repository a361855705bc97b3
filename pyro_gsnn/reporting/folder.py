"""The --out folder. A result is drafted aside and swapped in whole; other people's files are left alone."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyro_gsnn.core.files import PathLike, scratch_folder, write_text
from pyro_gsnn.errors import InputError

MODEL = "model"
FILES = ("predictions.csv", "predictions.parquet", "metrics.json", "report.html")
PARTS = "predictions"
"""The folder that a cluster writes in place of the first two."""
_OWN = ".pyro-gsnn"


def run_entry(seed: int) -> str:
    """The folder of one of several runs."""
    return f"runs/{seed}"


def fit_entries(seeds: range) -> list[str]:
    """The files and folders that a fit with these seeds writes."""
    return [*FILES, MODEL, *(map(run_entry, seeds) if len(seeds) > 1 else ())]


def _files_under(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}


class ResultFolder:
    """Its hidden ``.pyro-gsnn/files.json`` lists the files that a later result may replace or remove."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self._list = self.path / _OWN / "files.json"

    def private(self, name: str) -> Path:
        """A place for a working file, which is no part of any result."""
        return self._list.with_name(name)

    def owned(self) -> set[str]:
        """The files of the result that is there now."""
        try:
            names = [Path(name) for name in json.loads(self._list.read_text(encoding="utf-8"))]
        except (OSError, ValueError, TypeError):
            return set()
        return {name.as_posix() for name in names if not name.anchor and ".." not in name.parts}

    def check(self, entries: Iterable[str]) -> None:
        """Refuse now what would stop these files and folders from being written later."""
        nearest = next(path for path in (self.path, *self.path.absolute().parents) if os.path.lexists(path))
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise InputError(
                f"--out {self.path} can't be written ({nearest}: {error.strerror}). Name a writable folder."
            ) from error
        owned = self.owned()
        ours = owned | {parent.as_posix() for name in owned for parent in Path(name).parents}
        for entry in entries:
            path = self.path / entry
            in_the_way = path.parent.is_file() or path.is_file() or any(path.glob("*"))
            if in_the_way and entry not in ours:
                raise InputError(
                    f"{path.parent if path.parent.is_file() else path} exists and is not part of an earlier "
                    "result, so it won't be replaced. Move it, or name another folder with --out."
                )

    def check_for_prediction(self) -> None:
        """As ``check``, and refuse to replace a fit, whose model would be lost."""
        if any(name.startswith(f"{MODEL}/") and (self.path / name).exists() for name in self.owned()):
            raise InputError(f"--out {self.path} holds a fit and its model. Name another folder.")
        if (self.path / "weights.safetensors").exists():
            raise InputError(f"--out {self.path} is a saved model. Name another folder.")
        self.check(FILES)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """An empty folder on the same disk, removed at the end."""
        is_new = not self.path.exists()
        try:
            with scratch_folder(self._list.parent) as scratch:
                draft = scratch / "result"  # Unlike its parent, this gets the usual permissions.
                draft.mkdir()
                yield draft
        finally:
            with suppress(OSError):  # Both are empty only if nothing was ever published.
                self._list.parent.rmdir()
                if is_new:
                    self.path.rmdir()

    def publish(self, draft: Path) -> None:
        """Replace the present result with the draft's files, or on any failure keep it. The draft stays."""
        from filelock import FileLock

        names = _files_under(draft)
        with self.draft() as spare, FileLock(self._list.with_name("lock")):
            for name in names:
                _duplicate(draft / name, spare / "new" / name)
            earlier = self.owned()
            # Listed first, so that even a power cut leaves no file of ours unaccounted for.
            write_text(self._list, json.dumps(sorted(earlier | names)))
            # All old files leave before a new one arrives, so the two results never mix.
            leaving = [name for name in sorted(earlier | names) if (self.path / name).is_file()]
            _move_all(
                [(self.path / name, spare / "old" / name) for name in leaving]
                + [(spare / "new" / name, self.path / name) for name in sorted(names)]
            )
            write_text(self._list, json.dumps(sorted(names)))
            for folder in sorted({up for name in earlier for up in Path(name).parents[:-1]}, reverse=True):
                with suppress(OSError):
                    (self.path / folder).rmdir()


def _duplicate(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move or none."""
    begun = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                target.replace(source)
        raise
