"""A zip of one JSON manifest and .npy arrays."""

import io
import json
import math
import os
import zipfile
from typing import Any, BinaryIO

import numpy as np

MANIFEST = "manifest.json"

# A file may unpack to this many bytes, or to this many times its size if that is more.
# Members are written as they are, so any file that linsep wrote is within the limit.
ALWAYS_UNPACKED = 32 << 20
MOST_PACKING = 10
# A plain zip member holds under 2 GiB, and a streamed one must ask for more before it is written.
ZIP64_FROM = 1 << 30

_HEADER_READERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
}


def write_archive(file: BinaryIO, manifest: Any, arrays: dict[str, np.ndarray]) -> None:
    """Members carry no date, so equal models give equal bytes."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(MANIFEST), json.dumps(manifest, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(_member(name), "w", force_zip64=array.nbytes > ZIP64_FROM) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    member.external_attr = 0o644 << 16  # Its Unix permissions, once unpacked.
    return member


class ArchiveReader:
    """Reads no more than a file's size warrants, whatever its headers claim."""

    def __init__(self, file: BinaryIO) -> None:
        self._limit = max(ALWAYS_UNPACKED, MOST_PACKING * file.seek(0, os.SEEK_END))
        self._archive = zipfile.ZipFile(file)
        self._unread = {member.filename: member for member in self._archive.infolist()}
        unpacked = sum(member.file_size for member in self._archive.infolist())
        if unpacked > self._limit:
            raise ValueError(
                f"it unpacks to {unpacked >> 20:,} MiB, and the limit for a file of its size is "
                f"{self._limit >> 20:,} MiB"
            )

    def manifest(self) -> Any:
        return json.loads(self._read(MANIFEST))

    def array(self, name: str) -> np.ndarray:
        content = self._read(name)
        stream = io.BytesIO(content)
        shape, is_fortran, dtype = _HEADER_READERS[np.lib.format.read_magic(stream)](stream)
        if dtype.hasobject:
            raise ValueError(f"{name} holds pickled objects, which are never loaded")
        values = np.frombuffer(content, dtype, offset=stream.tell())
        if values.size != math.prod(shape) or max(shape, default=0) > self._limit:
            raise ValueError(f"{name} does not have the size that it states")
        return values.reshape(shape, order="F" if is_fortran else "C").copy(order="K")

    def _read(self, name: str) -> bytes:
        """Each member is read once, or a small manifest could multiply a large array."""
        if name not in self._unread:
            raise ValueError(f"it lacks {str(name)[:60]!r}")
        member = self._unread.pop(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is packed by a method whose output cannot be bounded")
        with self._archive.open(member) as stream:
            return stream.read(member.file_size + 1)
