"""Reading a model file, binary or text."""

from __future__ import annotations

import codecs
import mmap
from pathlib import Path
from typing import BinaryIO

import onnx.parser
from google.protobuf.message import DecodeError
from onnx import ModelProto

from ...errors import BrazeError
from .wire import without_weights

_LFS_POINTER = b"version https://git-lfs"


def read_model(path: Path) -> ModelProto:
    """The model, whose large weights stay in the file."""
    try:
        with path.open("rb") as file:
            head = file.peek(len(_LFS_POINTER))
            if not head:
                raise BrazeError("the file is empty")
            if head.startswith(_LFS_POINTER):
                raise BrazeError("this is a Git LFS pointer; fetch the model with `git lfs pull`")
            is_text = path.suffix.lower() == ".onnxtxt"
            return _parse_text(file.read()) if is_text else _parse_binary(file)
    except OSError as error:
        raise BrazeError(f"cannot read the file: {error.strerror}") from None


def _parse_binary(file: BinaryIO) -> ModelProto:
    try:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return ModelProto.FromString(without_weights(data))
    except (DecodeError, UnicodeDecodeError) as error:
        raise BrazeError(f"the file is truncated or is not an ONNX model: {error}") from None


def _parse_text(data: bytes) -> ModelProto:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise BrazeError(f"the file is not UTF-8 text: see byte {error.start}") from None
    try:
        return onnx.parser.parse_model(text.replace("\r\n", "\n").replace("\r", "\n"))
    # A number that overflows comes out of the C++ parser as a built-in exception.
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        reason = error.args[0]
        reason = reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
        raise BrazeError(f"the text is not an ONNX model: {' '.join(reason.split())}") from None
