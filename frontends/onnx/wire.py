"""Parsing a serialised model so that protobuf never has to copy its weights.

Each large `raw_data` is swapped for a short marker that says where its bytes are. Protobuf parses
the rest, so its own rules decide which of a repeated field wins and how messages merge. The markers
that are left in the model then become external data.

A message is a run of fields, each a varint of its number and wire type and then its content:
https://protobuf.dev/programming-guides/encoding/
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from mmap import mmap
from typing import TypeAlias

from google.protobuf.message import DecodeError, Message
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

from ...dialects.core.types.literal import INLINE_ELEMENTS

# A shorter field cannot hold more elements than print inline, so it is left to protobuf.
_LARGE_BYTES = INLINE_ELEMENTS

# For each message on the way to a tensor's bytes, the field numbers to follow and what they hold.
_ROUTES: dict[type, dict[int, type]] = {
    ModelProto: {7: GraphProto, 25: FunctionProto},
    FunctionProto: {7: NodeProto, 11: AttributeProto},
    GraphProto: {1: NodeProto, 5: TensorProto},
    NodeProto: {5: AttributeProto},
    AttributeProto: {5: TensorProto, 6: GraphProto},
    TensorProto: {9: bytes},
}

# An attribute's floats, ints and strings. Each entry is a field, and a forest has millions.
_LISTS = (7, 8, 9)

# Protobuf's own limit, which a subgraph takes three levels of.
_MAX_DEPTH = 100

_VARINT, _DELIMITED, _GROUP_START, _GROUP_END = 0, 2, 3, 4
_FIXED_BYTES = {1: 8, 5: 4, _GROUP_START: 0, _GROUP_END: 0}

# A marker is this prefix, which is random so that no tensor holds it, then an offset and a length.
_MARK = os.urandom(16)
_SPAN = struct.Struct("<QQ")


_Steps: TypeAlias = set[tuple[type, int]]
"""Messages, each with the number of one of its fields."""


def without_weights(data: mmap) -> ModelProto:
    """The model with each large `raw_data` turned into external data that names no file.

    Its offset and length are those of the bytes in `data`.
    """
    taken: _Steps = set()
    model = ModelProto.FromString(_marked(data, 0, len(data), ModelProto, taken, depth=0))
    for tensor in _tensors(model, taken):
        if (marker := tensor.raw_data).startswith(_MARK):
            tensor.ClearField("raw_data")
            if tensor.data_location != TensorProto.EXTERNAL:  # If it is, ONNX ignores `raw_data`.
                _refer(tensor, *_SPAN.unpack(marker.removeprefix(_MARK)))
    return model


def _marked(data: mmap, start: int, end: int, message: type, taken: _Steps, depth: int) -> bytes:
    """The message with markers in it. The steps of `_ROUTES` that lead to one join `taken`."""
    if message is bytes:
        return _MARK + _SPAN.pack(start, end - start)
    if depth > _MAX_DEPTH:
        raise DecodeError(f"its messages are nested more than {_MAX_DEPTH} deep")
    pieces: list[bytes] = []
    for tag, field_start, content, field_end in _fields(data, start, end):
        if message is AttributeProto and tag >> 3 in _LISTS:
            break
        if field_end - content > _LARGE_BYTES and (holds := _ROUTES[message].get(tag >> 3)):
            if _MARK in (inner := _marked(data, content, field_end, holds, taken, depth + 1)):
                taken.add((message, tag >> 3))
            header = _encode_varint(tag) + _encode_varint(len(inner))
            pieces += [data[start:field_start], header, inner]
            start = field_end
    return b"".join([*pieces, data[start:end]])


def _tensors(message: Message, steps: _Steps) -> Iterator[TensorProto]:
    """The tensors inside a message that these steps lead to."""
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if (type(message), field.number) in steps:
            for part in [value] if isinstance(value, Message) else value:
                yield from _tensors(part, steps)


def _refer(tensor: TensorProto, offset: int, length: int) -> None:
    tensor.data_location = TensorProto.EXTERNAL
    tensor.ClearField("external_data")  # Entries may be left from when it was in another file.
    tensor.external_data.add(key="offset", value=str(offset))
    tensor.external_data.add(key="length", value=str(length))


def _fields(data: mmap, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """A message's own fields: the tag, and where the field starts, its content starts, and it ends.

    ONNX uses no protobuf groups, so fields inside one are skipped.
    """
    open_groups = 0
    while start < end:
        tag, content = _decode_varint(data, start, end)
        wire_type = tag & 7
        if wire_type == _VARINT:
            stop = _decode_varint(data, content, end)[1]
        elif wire_type == _DELIMITED:
            length, content = _decode_varint(data, content, end)
            stop = content + length
        elif wire_type in _FIXED_BYTES:
            stop = content + _FIXED_BYTES[wire_type]
            open_groups += (wire_type == _GROUP_START) - (wire_type == _GROUP_END)
        else:
            raise DecodeError(f"byte {start} does not begin a field")
        if stop > end:
            raise DecodeError(f"the field at byte {start} is cut short")
        if not open_groups:
            yield tag, start, content, stop
        start = stop


def _decode_varint(data: mmap, start: int, end: int) -> tuple[int, int]:
    """The number, and where it ends. 64 bits take at most ten bytes."""
    if start < end and (number := data[start]) < 0x80:
        return number, start + 1
    number = 0
    for count, byte in enumerate(data[start : min(start + 10, end)]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, start + count + 1
    raise DecodeError(f"the number at byte {start} is cut short")


def _encode_varint(number: int) -> bytes:
    digits = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([digit | 0x80 for digit in digits[:-1]] + digits[-1:])
