"""Where a result came from. Its source.json lets later commands take the folder in place of the flags."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from pyro_gsnn.core.files import PathLike, write_text
from pyro_gsnn.core.options.tables import TABLES
from pyro_gsnn.core.secrets import is_url, without_secrets
from pyro_gsnn.errors import InputError

ORIGIN_FILE = "source.json"
PATH_FLAGS = (*TABLES, "graph", "database", "schema")
_VERSION = 1
_KIND = re.compile(r"[^=/\\]+=(?=.)")  # as in --nodes KIND=FILE


def _split(value: str) -> tuple[str, str]:
    """A flag's value as what stands before its path, and the path."""
    kind = None if os.path.exists(os.path.expanduser(value)) else _KIND.match(value)
    return (kind[0], value[kind.end() :]) if kind else ("", value)


def _values(source: Mapping[str, Any], name: str) -> list[str]:
    value = source.get(name, [])
    return value if isinstance(value, list) else [value]


def _with_paths(source: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """The flags with each path changed. A URL is no path."""
    changed = dict(source)
    for name in source.keys() & PATH_FLAGS:
        parts = [("", value) if is_url(value) else _split(value) for value in _values(source, name)]
        values = [kind + (path if is_url(path) else change(path)) for kind, path in parts]
        changed[name] = values if isinstance(source[name], list) else values[0]
    return changed


def paths_of(source: Mapping[str, Any]) -> Iterator[tuple[str, Path]]:
    """Each file or folder that the flags name, with its flag."""
    for name in PATH_FLAGS:
        yield from ((name, Path(_split(value)[1])) for value in _values(source, name) if not is_url(value))


def _files_of(source: Mapping[str, Any]) -> list[Path]:
    from pyro_gsnn.data.database.folders import table_files

    paths: list[Path] = []
    for name, path in paths_of(source):
        paths += table_files(path, ()).values() if name == "database" and path.is_dir() else [path]
    return [file for path in paths for file in (path, *sorted(path.rglob("*"))) if file.is_file()]


def _absolute(path: PathLike) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@dataclass(frozen=True)
class Origin:
    """What a command was given. Paths are absolute, and a URL has no password.

    Attributes:
        folder: the result's own.
        source: the flags that name the data and say how it is read, by their options' names.
        files: the SHA-256 of each file of the source.
        settings: a fit's other flags.
        model: for a prediction, the model that made it; None for a fit.
        labels: how many the fit had.
    """

    folder: str
    source: dict[str, Any]
    files: dict[str, str]
    settings: dict[str, Any]
    model: str | None = None
    labels: int = 0

    @classmethod
    def of(
        cls,
        folder: PathLike,
        source: Mapping[str, Any],
        settings: Mapping[str, Any] | None = None,
        *,
        model: PathLike | None = None,
        labels: int = 0,
    ) -> Self:
        """From flags as they were typed in the current folder. Each file is read for its fingerprint."""
        from pyro_gsnn.data.database.readers import file_in

        source = dict(source)
        if is_url(url := source.get("database", "")):
            source["database"] = file_in(url) or without_secrets(url)
        source = _with_paths(source, _absolute)
        files = {str(file): _sha256(file) for file in _files_of(source)}
        saved_model = None if model is None else _absolute(model)
        return cls(_absolute(folder), source, files, dict(settings or {}), saved_model, labels)

    @classmethod
    def read(cls, folder: PathLike) -> Self | None:
        """That of a result's folder; None if it has none. Files that moved with the folder are found."""
        file = Path(_absolute(folder), ORIGIN_FILE)
        if not file.is_file():
            return None
        try:
            document = json.loads(file.read_text(encoding="utf-8-sig"))
            if document.pop("version") > _VERSION:
                raise InputError(f"{file} was written by a later release. Upgrade pyro-gsnn.")
            return cls(**document)._moved_to(str(file.parent))
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{file} is damaged. Delete it, and give the source's flags.") from error

    def _moved_to(self, folder: str) -> Self:
        def found(path: str) -> str:
            alongside = os.path.normpath(os.path.join(folder, os.path.relpath(path, self.folder)))
            return alongside if os.path.exists(alongside) else path

        return replace(
            self,
            folder=folder,
            source=_with_paths(self.source, found),
            files={found(path): digest for path, digest in self.files.items()},
            settings=dict(self.settings),
            model=self.model and found(self.model),
        )

    def write(self, folder: Path) -> None:
        """Into a draft of the result."""
        document = {"version": _VERSION} | asdict(self)
        write_text(folder / ORIGIN_FILE, json.dumps(document, indent=1, default=list) + "\n")

    @property
    def is_fit(self) -> bool:
        return self.model is None

    def command(self, name: str) -> str:
        """The start of a command on this result that works from any folder: "pyro-gsnn explain /a/out"."""
        return f"pyro-gsnn {name} {shlex.quote(self.folder)}"

    def changes(self, source: Mapping[str, Any]) -> list[str]:
        """Phrases such as "/a/b.csv has changed", for the files of these of its flags."""
        roots, now = [path for _, path in paths_of(source)], _files_of(source)
        digests = {Path(file): digest for file, digest in self.files.items()}
        before = {file: digest for file, digest in digests.items() if any(map(file.is_relative_to, roots))}
        return [
            *(
                f"{file} has changed"
                for file in before
                if file in now and _sha256(file) != self.files[str(file)]
            ),
            *(f"{file} is gone" for file in before if file not in now),
            *(f"{file} is new" for file in now if file not in before),
        ]
