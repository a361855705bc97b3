"""From a file's bytes to UTF-8 with plain line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import shlex
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil
from charset_normalizer import from_bytes

from pyro_gsnn.data.tables.files.formats import Format
from pyro_gsnn.errors import InputError

_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ": lzma.open}
_DATABASES = {"SQLite": rb"SQLite format 3\0", "DuckDB": rb"(?s).{8}DUCK..\0\0"}
_GUESSED = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def _read_within_memory(stream: IO[bytes], path: Path) -> bytes:
    limit, content = psutil.virtual_memory().total // 4, io.BytesIO()
    while content.write(stream.read(1 << 24)):
        if content.tell() > limit:
            raise InputError(
                f"{path} holds more than {limit:,} bytes, a quarter of this machine's memory. "
                "Use a larger machine, or give the graph as --graph FILE.npz."
            )
    return content.getvalue()


def _refuse_database(start: bytes, path: Path) -> None:
    for name, pattern in _DATABASES.items():
        if re.match(pattern, start):
            raise InputError(
                f"{path} is a {name} database, not a single table or graph. Give it as --database "
                f"{shlex.quote(str(path))} with --label-kind TABLE, or to read_database in Python."
            )


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked. The format is told from the content, not the name."""
    try:
        with path.open("rb") as file:
            start = file.peek(16)
            _refuse_database(start, path)
            unpack = next((opener for mark, opener in _COMPRESSED.items() if start.startswith(mark)), None)
            content = _read_within_memory(unpack(file) if unpack else file, path)
        if content.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                members = [name for name in archive.namelist() if not re.search(r"^__MACOSX|/$", name)]
                if len(members) == 1 and not members[0].endswith(".npy"):
                    return _read_within_memory(archive.open(members[0]), path)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except (EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy or export it again.") from error
    return content


def opening_text(content: bytes) -> bytes:
    """The first words, for telling a format, in whichever Unicode encoding they are."""
    return content[:8192].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")


def _encoding_of(content: bytes, source: str, fitted: str | None, notes: list[str]) -> str:
    """A fit's encoding holds unless the text is Unicode, which nothing else passes for."""
    with suppress(UnicodeDecodeError):
        if 0 not in content[:2] and codecs.utf_8_decode(content):  # lets a last character be cut short
            return "utf-8"
    guess = from_bytes(content, cp_isolation=_GUESSED).best()
    if guess and guess.encoding != "cp1252":
        return guess.encoding
    if guess and not fitted and (odd := re.search(r"[^\0-\x7f].{0,20}", str(guess))):
        notes.append(f"{source} was read as Windows-1252. If {odd[0]!r} looks wrong, give --text-encoding.")
    return fitted or ("cp1252" if guess else "utf-8")


def as_utf8(content: bytes, source: str, form: Format, notes: list[str]) -> bytes:
    fitted = form.fitted.text_encoding if form.fitted else None
    encoding = form.text_encoding or _encoding_of(content, source, fitted, notes)
    try:
        if encoding != "utf-8" or not content.isascii():
            content = content.decode(encoding).replace("\ufeff", "").encode()
    except UnicodeDecodeError as error:
        line, near = content.count(b"\n", 0, error.start) + 1, content[error.start : error.start + 20]
        raise InputError(
            f"{source}, line {line}: {near!r} is not {encoding} text, or is truncated. Save the file as "
            "UTF-8, or name its encoding with --text-encoding (such as cp1252, cp1251, gbk or shift_jis)."
        ) from error
    if content.endswith(b"\0" * 16) or content.count(0, 0, 1000) > 250:
        raise InputError(f"{source} is not text, or is truncated and padded with zeros. Export it again.")
    return content.replace(b"\0", b"").replace(b"\r\n", b"\n").replace(b"\r", b"\n").removesuffix(b"\x1a")
