"""zlib's CRC-32, for a library that links nothing but libc.

It is "slicing by 16". A CRC is linear, so that of 16 bytes is the XOR of what each byte would give
alone, followed by zeros up to the end of the 16. Those come from a table for each place.
"""

from __future__ import annotations

import zlib

from ...llvm.builder import Unit
from ...llvm.values import I32, I64, PTR, Value, constant, listed
from .routine import Routine

_SLICE_BYTES = 16
_ALL_ONES = 2**32 - 1


def define_crc32(unit: Unit) -> None:
    """`checksum(block, nbytes)`, for a block that starts and ends on a multiple of 16 bytes."""
    entries = [f"i32 {_alone(byte, place)}" for place in range(_SLICE_BYTES) for byte in range(256)]
    table = Value(PTR, "@crc_table")
    unit.definitions["crc_table"] = (
        f"{table.text} = private constant [{len(entries)} x i32] [{listed(entries)}]"
    )
    code = Routine(unit, "checksum", I64, PTR, I64)
    block, nbytes = code.parameters

    def add_slice(number: Value, crc: Value) -> list[Value]:
        start = code.offset(block, "i8", code.binary("mul", number, _SLICE_BYTES))
        words = [code.binary("xor", code.read(I64, start), crc), code.read(I64, start, 1)]
        total = constant(I32, 0)
        for place in reversed(range(_SLICE_BYTES)):  # Only the first four wait for `crc`.
            byte = code.binary("and", code.binary("lshr", words[place // 8], place % 8 * 8), 255)
            entry = code.offset(table, "i32", code.binary("add", byte, 256 * place))
            total = code.binary("xor", total, code.read(I32, entry))
        return [code.convert("zext", total, "i64")]

    slices = code.binary("udiv", nbytes, _SLICE_BYTES)
    (crc,) = code.loop(constant(I64, 0), slices, [constant(I64, _ALL_ONES)], add_slice)
    code.finish(code.binary("xor", crc, _ALL_ONES))


def _alone(byte: int, place: int) -> int:
    """Without the inversions that zlib makes at the start and the end."""
    return zlib.crc32(bytes([byte]) + bytes(_SLICE_BYTES - 1 - place), _ALL_ONES) ^ _ALL_ONES
