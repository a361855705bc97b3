"""From a file's bytes to UTF-8 with plain line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import psutil

from pyro_gsnn.errors import InputError

_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ": lzma.open}
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Runs or whole cells of high bytes, bytes that Western text hardly uses, or UTF-8 among the rest.
_NOT_WESTERN = re.compile(
    rb"[\xc0-\xff]{4}|[\x81\x83\x86-\x89\x8d\x8f\x90\x9d\xa4\xa6\xa8\xac\xaf\xb8]|[\xc2-\xdd][\x80-\x9f\xa1-\xbf]"
    rb"|[\xa1-\xff]{2}[\xa1-\xbf]|[a-z][\xa3\xa5\xb3\xb9\xbf][a-z]|[,;\t\n][\x81-\xff]{2,}[,;\t\r\n]"
)
_CHUNK = 1 << 24


def _read_within_memory(stream: IO[bytes], path: Path) -> bytes:
    limit = psutil.virtual_memory().total // 4
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        if content.tell() + len(chunk) > limit:
            raise InputError(
                f"{path} holds more than {limit:,} bytes, a quarter of this machine's memory. "
                "Use a larger machine, or give the graph as --graph FILE.npz."
            )
        content.write(chunk)
    return content.getvalue()


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked. The format is told from the content, not the name."""
    try:
        with path.open("rb") as file:
            start = file.peek(8)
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


def _declared_encoding(content: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    head = content[:2000]
    for offset, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if head[offset::2].count(0) > len(head) / 4 > 10 * head[1 - offset :: 2].count(0):
            return encoding
    return None


def shows_its_encoding(content: bytes) -> bool:
    """Whether the text is Unicode, which no other encoding passes for."""
    try:
        content.decode(_declared_encoding(content) or "utf-8")
    except UnicodeDecodeError:
        return False
    return True


def as_utf8(content: bytes, source: str, encoding: str | None, notes: list[str]) -> bytes:
    """Windows-1252 is the one encoding that is guessed, and only where the text looks Western."""
    encoding = encoding or _declared_encoding(content)
    try:
        if encoding or not content.isascii():
            content = content.decode(encoding or "utf-8").replace("\ufeff", "").encode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        near = content[max(error.start - 12, 0) : error.start + 12]
        if error.end == len(content) and (encoding or error.end - error.start > 1):
            raise InputError(
                f"{source}, line {line}: the file ends inside a character, so it is truncated. Copy it again."
            ) from error
        if encoding or _NOT_WESTERN.search(content):
            raise InputError(
                f"{source}, line {line}: {near!r} is not {encoding or 'UTF-8'} text. Save the file as UTF-8, "
                "or name its encoding with --text-encoding (such as cp1252, cp1251, gbk or shift_jis)."
            ) from error
        notes.append(
            f"{source} is not UTF-8 and was read as Windows-1252. If {near.decode('cp1252')!r} on line "
            f"{line} looks wrong, give --text-encoding."
        )
        content = content.decode("cp1252").encode()
    if content.endswith(b"\0" * 16) or content.count(0, 0, 1000) > 250:
        raise InputError(f"{source} is not text, or is truncated and padded with zeros. Export it again.")
    return content.replace(b"\0", b"").replace(b"\r\n", b"\n").replace(b"\r", b"\n").removesuffix(b"\x1a")
