"""Arrays in an npz file, each read only once its header agrees with the bytes that are there."""

import math
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
import psutil
from numpy.lib import format as npy

from pyro_gsnn.core.files import PathLike, atomic_file
from pyro_gsnn.errors import InputError

MAP_ABOVE_BYTES = 64 << 20  # smaller arrays are not worth a file that stays open
_HEADER_BYTES = 30  # of a zip member; the last four give the lengths of the name and extras that follow
_ZIP64_EXTRA_BYTES = 20  # the ZIP format's extra field for two 64-bit sizes
# What zipfile and numpy raise on bytes that are not what they should be.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, SyntaxError, TokenError)


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype


def checked_header(stream: IO[bytes], size: int, name: str) -> Header:
    """The header of an npy of ``size`` bytes, if they agree: numpy allocates whatever a header claims."""
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    claimed, held = math.prod(shape) * max(dtype.itemsize, 1), size - stream.tell()
    if claimed != held and not dtype.hasobject:
        raise ValueError(f"{name} claims shape {shape}, {claimed:,} bytes, but has {held:,}")
    return Header(shape, fortran, dtype)


class Archive(np.lib.npyio.NpzFile):
    """numpy's npz reader, with sizes checked first and with memory mapping. Pickles are never loaded."""

    zip: Any

    def header(self, key: str) -> Header:
        with self.zip.open(f"{key}.npy") as stream:
            return checked_header(stream, self.zip.getinfo(f"{key}.npy").file_size, key)

    def read(self, key: str, *, may_map: bool = False) -> np.ndarray:
        """One array. With ``may_map``, a large uncompressed one stays on disk."""
        (shape, fortran, dtype), member = self.header(key), self.zip.getinfo(f"{key}.npy")
        if dtype.hasobject:
            raise InputError(f"{key} holds pickled objects, which are never loaded. Save it as numbers.")
        if may_map and member.compress_type == zipfile.ZIP_STORED and member.file_size > MAP_ABOVE_BYTES:
            with self.zip.open(member) as stream:
                while stream.read(1 << 22):  # zipfile checks the CRC at the end
                    pass
            name = member.header_offset + _HEADER_BYTES
            lengths = np.fromfile(self.zip.filename, "<u2", 2, offset=name - 4)
            start = name + int(lengths.sum()) + member.file_size - math.prod(shape) * dtype.itemsize
            return np.memmap(self.zip.filename, dtype, "r", start, shape, order="F" if fortran else "C")
        if member.file_size > psutil.virtual_memory().total:
            raise InputError(
                f"{key} takes {member.file_size / 1e9:,.1f} GB, more than this machine's memory. "
                "Dense features can stay on disk: save them as float32 with numpy.savez, uncompressed."
            )
        return self[key]


@contextmanager
def open_archive(path: PathLike) -> Iterator[Archive]:
    """Open an npz file. Any fault within the block becomes an InputError that names the file."""
    file = Path(path).expanduser()
    try:
        with file.open("rb") as stream, Archive(stream, allow_pickle=False) as archive:
            # No checksum covers the list of members, and damage there would hide an optional array.
            for member in archive.zip.infolist():
                archive.zip.open(member).close()  # compares the name with its copy beside the data
                if b"PK\x01\x02" in member.comment:
                    raise zipfile.BadZipFile("its list of arrays is broken")
            yield archive
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    except OSError as error:
        raise InputError(f"Could not read {file} ({error.strerror or error}). Check the path.") from error
    except (*DAMAGE, KeyError) as error:
        raise InputError(
            f"{file} is damaged, cut short or not an npz file ({error}). Copy or save it again."
        ) from error


def write_archive(path: PathLike, arrays: Mapping[str, np.ndarray], *, mappable: str) -> None:
    """Write an npz file atomically; equal arrays give equal bytes.

    Arrays are compressed, except that a large ``mappable`` one is stored as it is, aligned for mapping.
    """
    with (
        atomic_file(path) as draft,
        draft.open("wb") as file,
        # The quickest level: higher ones take several times as long, and save little on numbers.
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped,
    ):
        for key, array in arrays.items():
            member: str | zipfile.ZipInfo = f"{key}.npy"
            if key == mappable and array.nbytes > MAP_ABOVE_BYTES:
                member = zipfile.ZipInfo(f"{key}.npy")
                start = file.tell() + _HEADER_BYTES + len(member.filename) + _ZIP64_EXTRA_BYTES
                padding = -(start + 4) % npy.ARRAY_ALIGN
                member.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)  # zipalign's field
            with zipped.open(member, "w", force_zip64=True) as stream:
                npy.write_array(stream, array, allow_pickle=False)
