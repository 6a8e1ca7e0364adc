"""A reference to weights in a file. Reading it gives the original bytes, or an error.

Hashing a large model takes too long for every compilation. So a reference in memory recognises its
file by a stamp: the inode, size and times. A copy of the file has another stamp, so IR text holds
the CRC-32 of the bytes instead. That is computed when the reference is printed, and checked when a
parsed one is read.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import NamedTuple

from ....errors import BrazeError
from .files import Stamp, changed_error, settled_stamp, stamp_of, will_read

LOST = Stamp(-1, -1, -1, -1)
"""No file has this stamp. It marks a reference whose file had changed before it was printed."""

_PIECE_BYTES = 2**20
# More than the tensors of a large model, which --check-each prints again after every pass.
_CHECKSUMS_KEPT = 2**14


class FileSpan(NamedTuple):
    """Little-endian elements in a file. With no stamp and no CRC, the bytes are not checked."""

    path: str
    offset: int
    elements: int
    stamp: Stamp | None = None
    crc32: int | None = None
    text_folder: str | None = None
    """Where the text with the CRC came from, which may have been copied along with the file."""

    @staticmethod
    def as_it_is_now(path: str, offset: int, elements: int) -> FileSpan:
        return FileSpan(path, offset, elements, settled_stamp(path) or LOST)

    @contextmanager
    def reading(self, itemsize: int) -> Iterator[tuple[str, Stamp]]:
        """Gives a file that has the right bytes, and checks afterwards that it is unchanged."""
        try:
            path, stamp = self._find(self.elements * itemsize)
            yield path, stamp
        except OSError as error:
            raise BrazeError(f"{self.path}: cannot read weights: {error.strerror}") from None
        if stamp_of(path) != stamp:
            raise changed_error(path)

    def checksum(self, itemsize: int) -> int | None:
        """The CRC-32 of the bytes that it was made for, unless they are gone."""
        if self.crc32 is not None:
            return self.crc32
        with suppress(BrazeError), self.reading(itemsize) as (path, stamp):
            return _crc32(path, stamp, self.offset, self.elements * itemsize)
        return None

    def _find(self, nbytes: int) -> tuple[str, Stamp]:
        try:
            return self._checked(self.path, nbytes)
        except (BrazeError, OSError):
            if self.text_folder is not None:
                with suppress(BrazeError, OSError):
                    beside = os.path.join(self.text_folder, os.path.basename(self.path))
                    return self._checked(beside, nbytes)
            raise

    def _checked(self, path: str, nbytes: int) -> tuple[str, Stamp]:
        stamp, end = settled_stamp(path), self.offset + nbytes
        size = os.path.getsize(path)
        will_read(path)
        if stamp is None or self.stamp not in (None, stamp):
            raise changed_error(path)
        if size < end:
            raise BrazeError(f"{path}: the file is too short: weights end at byte {end}")
        if self.crc32 is not None and self.crc32 != _crc32(path, stamp, self.offset, nbytes):
            raise changed_error(path)
        return path, stamp


@lru_cache(_CHECKSUMS_KEPT)
def _crc32(path: str, _: Stamp, offset: int, nbytes: int) -> int:
    crc = 0
    with open(path, "rb") as file:
        file.seek(offset)
        for start in range(0, nbytes, _PIECE_BYTES):
            crc = zlib.crc32(file.read(min(_PIECE_BYTES, nbytes - start)), crc)
    return crc
