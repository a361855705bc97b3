"""Arrays in an npz file, each read only once its header agrees with the bytes that are there."""

import math
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np
import psutil
from numpy.lib import format as npy

from pyro_gsnn.core.files import PathLike, atomic_file
from pyro_gsnn.errors import InputError

MAP_ABOVE_BYTES = 64 << 20
_LARGEST_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
_LOCAL_HEADER = struct.Struct("<26xHH")  # a zip member's header ends with the lengths of its name and extras
_ZIP64_EXTRA_BYTES = 20
_DIRECTORY_ENTRY = b"PK\x01\x02"
# What zipfile and numpy's header parser raise on bytes that are not what they should be.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, SyntaxError, TokenError)


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype


def _read_header(stream: IO[bytes]) -> Header:
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    return Header(*read(stream))


class Archive:
    """The arrays of an open npz file, by key. Pickled ones are never loaded."""

    def __init__(self, path: Path, zipped: zipfile.ZipFile) -> None:
        self._path, self._zipped = path, zipped
        self._members = {member.filename.removesuffix(".npy"): member for member in zipped.infolist()}
        # No checksum covers the list of members, and damage there would hide an optional array.
        for member in zipped.infolist():
            zipped.open(member).close()  # compares the name with its copy beside the data
            if _DIRECTORY_ENTRY in member.comment:
                raise zipfile.BadZipFile("its list of arrays is broken")

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def header(self, key: str) -> Header:
        """An array's shape and type, refused if the file can't hold what they claim."""
        member = self._members[key]
        if member.compress_type not in _LARGEST_EXPANSION:
            raise InputError(f"{key} is compressed in an unusual way. Save it with numpy.savez_compressed.")
        stored = min(member.compress_size, self._path.stat().st_size)
        with self._zipped.open(member) as stream:
            header = _read_header(stream)
            held = min(member.file_size, stored * _LARGEST_EXPANSION[member.compress_type]) - stream.tell()
        claimed = math.prod(header.shape) * max(header.dtype.itemsize, 1)
        if claimed != held and not header.dtype.hasobject:
            raise ValueError(f"{key} claims shape {header.shape}, {claimed:,} bytes, but has {held:,}")
        return header

    def read(self, key: str, *, may_map: bool = False) -> np.ndarray:
        """One array. With ``may_map``, a large uncompressed one stays on disk."""
        header, member = self.header(key), self._members[key]
        if header.dtype.hasobject:
            raise InputError(f"{key} holds pickled objects, which are never loaded. Save it as numbers.")
        if may_map and member.compress_type == zipfile.ZIP_STORED and member.file_size > MAP_ABOVE_BYTES:
            return self._mapped(member, header)
        if member.file_size > psutil.virtual_memory().total:
            raise InputError(
                f"{key} takes {member.file_size / 1e9:,.1f} GB, more than this machine's memory. "
                "Dense features can stay on disk: save them as float32 with numpy.savez, uncompressed."
            )
        with self._zipped.open(member) as stream:
            return npy.read_array(stream, allow_pickle=False)

    def _mapped(self, member: zipfile.ZipInfo, header: Header) -> np.ndarray:
        with self._zipped.open(member) as stream:
            _read_header(stream)
            header_bytes = stream.tell()
            while stream.read(1 << 22):  # zipfile checks the CRC at the end
                pass
        with self._path.open("rb") as file:
            file.seek(member.header_offset)
            lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        offset = member.header_offset + _LOCAL_HEADER.size + sum(lengths) + header_bytes
        return np.memmap(
            self._path, header.dtype, "r", offset, header.shape, order="F" if header.fortran_order else "C"
        )


@contextmanager
def open_archive(path: PathLike) -> Iterator[Archive]:
    """Open an npz file. Any fault within the block becomes an InputError that names the file."""
    file = Path(path).expanduser()
    try:
        with zipfile.ZipFile(file) as zipped:
            yield Archive(file, zipped)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    except OSError as error:
        raise InputError(f"Could not read {file} ({error.strerror or error}). Check the path.") from error
    except _DAMAGE as error:
        raise InputError(
            f"{file} is damaged, cut short or not an npz file ({error}). Copy or save it again."
        ) from error


def write_archive(path: PathLike, arrays: Mapping[str, np.ndarray], *, mappable: str) -> None:
    """Write an npz file atomically; equal arrays give equal bytes.

    Arrays are compressed, except that a large ``mappable`` one is stored as it is, aligned for mapping.
    """
    with atomic_file(path) as draft, draft.open("wb") as file, zipfile.ZipFile(file, "w") as zipped:
        for key, array in arrays.items():
            member = zipfile.ZipInfo(f"{key}.npy")
            if key == mappable and array.nbytes > MAP_ABOVE_BYTES:
                start = file.tell() + _LOCAL_HEADER.size + len(member.filename) + _ZIP64_EXTRA_BYTES
                padding = -(start + 4) % npy.ARRAY_ALIGN
                member.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)  # zipalign's field
            else:
                member.compress_type = zipfile.ZIP_DEFLATED
            with zipped.open(member, "w", force_zip64=True) as stream:
                npy.write_array(stream, array, allow_pickle=False)
