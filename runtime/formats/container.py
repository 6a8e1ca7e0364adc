"""The container of a saved model: a preamble, sections of bytes, and a header in JSON.

`docs/guide/saved-models.md` specifies it. Files that were written once must load for ever.
"""

from __future__ import annotations

import json
import mmap
import os
import struct
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ...errors import BrazeError

VERSION = 2

Block = NDArray[np.uint8]

# As in PNG, the first and the last two bytes show up a transfer that took the file for text.
_MAGIC = b"\x89BRAZE\r\n"
# The magic, the version, and the header's checksum, offset and size.
_PREAMBLE = struct.Struct("<8sIIQQ")

# The largest page of the systems that Braze runs on, so that a section can be mapped on any.
_MAPPABLE = 64 * 1024
# Smaller sections start on a cache line.
_ALIGNMENT = 64
# Each piece has a CRC-32 of its own, so that threads can check what they have just read. They do
# not share a huge page. The size is a part of the format.
_PIECE_BYTES = 2 * 2**20
# More threads than this only compete for the memory's bandwidth.
_MOST_READERS = 8


def write_file(file: IO[bytes], header: Mapping[str, Any], sections: Mapping[str, Block]) -> None:
    """The header gains `sections`, which says where each is. The file need not be seekable."""
    places: dict[str, dict[str, Any]] = {}
    parts: list[bytes | memoryview] = []
    end = _PREAMBLE.size
    for name, data in sections.items():
        offset = end + -end % (_MAPPABLE if data.size >= _MAPPABLE else _ALIGNMENT)
        checksums = [zlib.crc32(piece.data) for piece in _pieces(data).values()]
        places[name] = {"offset": offset, "size": data.size, "crc32": checksums}
        parts += [bytes(offset - end), data.data]
        end = offset + data.size
    text = json.dumps({**header, "sections": places}).encode()
    for part in (_PREAMBLE.pack(_MAGIC, VERSION, zlib.crc32(text), end, len(text)), *parts, text):
        file.write(part)


class FileReader:
    """Checks a file's preamble and header, and each section as it is read."""

    def __init__(self, file: IO[bytes] | bytes, threads: int = 1, is_mapped: bool = False) -> None:
        """If a file `is_mapped`, `read` gives its own pages, which are read-only."""
        self._file = file
        self._length = len(file) if isinstance(file, bytes) else os.fstat(file.fileno()).st_size
        self._threads = min(threads, _MOST_READERS)
        preamble = self._bytes(0, min(_PREAMBLE.size, self._length))
        if not _MAGIC.startswith(preamble[: len(_MAGIC)]):
            raise BrazeError("this is not a saved Braze model")
        self._check_length(_PREAMBLE.size)
        _, version, checksum, offset, size = _PREAMBLE.unpack(preamble)
        if version > VERSION:
            raise BrazeError(
                f"the file has format {version}, and this Braze reads up to {VERSION}: "
                "it needs a newer Braze"
            )
        self._check_length(offset + size)
        text = self._bytes(offset, size)
        if version < 1 or not text or zlib.crc32(text) != checksum:
            raise BrazeError("the file is damaged: its header does not match its checksum")
        self._version = version
        self.header: dict[str, Any] = json.loads(text)
        self._pages: mmap.mmap | None = None
        if is_mapped and not isinstance(file, bytes):
            self._pages = mmap.mmap(file.fileno(), self._length, access=mmap.ACCESS_READ)

    @property
    def is_mapped(self) -> bool:
        return self._pages is not None

    def size_of(self, section: str) -> int:
        return self.header["sections"][section]["size"]

    def read(self, section: str) -> Block:
        place = self.header["sections"][section]
        if self._pages is None:
            self.read_into(section, memory := np.zeros(place["size"], np.uint8))
        else:
            memory = np.frombuffer(self._pages, np.uint8, place["size"], place["offset"])
            self._check(section, memory, lambda _piece, _offset: None)
        return memory

    def read_into(self, section: str, memory: Block) -> None:
        """Fill the start of `memory`."""
        self._check(section, memory[: self.size_of(section)], self._fill)

    def _check(self, section: str, data: Block, fill: Callable[[Block, int], None]) -> None:
        """Each piece is given to `fill` first, with its offset in the file."""
        place, pieces = self.header["sections"][section], _pieces(data)

        def read_piece(start: int) -> int:
            fill(pieces[start], place["offset"] + start)
            return zlib.crc32(pieces[start].data)

        with ThreadPoolExecutor(self._threads) as readers:
            checksums = list((readers.map if len(pieces) > 1 else map)(read_piece, pieces))
        if self._version == 1:
            is_whole = _checksum_of_version_1(data) == place["checksum"]
        else:
            is_whole = checksums == place["crc32"]
        if not is_whole:
            raise BrazeError(f"the file is damaged: the section {section!r} fails its checksum")

    def _bytes(self, offset: int, size: int) -> bytes:
        self._fill(memory := np.zeros(size, np.uint8), offset)
        return memory.tobytes()

    def _fill(self, memory: Block, offset: int) -> None:
        if isinstance(self._file, bytes):
            memory[:] = np.frombuffer(self._file, np.uint8, memory.size, offset)
        else:
            os.preadv(self._file.fileno(), [memory.data], offset)

    def _check_length(self, needed: int) -> None:
        if (length := self._length) < needed:
            raise BrazeError(f"the file is truncated: it has {length} bytes, and needs {needed}")


def _pieces(data: Block) -> dict[int, Block]:
    """By where each starts."""
    return {at: data[at : at + _PIECE_BYTES] for at in range(0, data.size, _PIECE_BYTES)}


def _checksum_of_version_1(data: Block) -> int:
    """The CRC-32 of the sum of the 64-bit words in each whole 4096 bytes, and of the rest."""
    whole = data.size - data.size % 4096
    sums = data[:whole].view("<u8").reshape(-1, 512).sum(axis=1, dtype=np.uint64)
    return zlib.crc32(sums.tobytes() + data[whole:].tobytes())
