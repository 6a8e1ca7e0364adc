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
        if path.is_fifo():  # Opening it would block.
            raise BrazeError("cannot read the file: it is a pipe")
        with path.open("rb") as file:
            if not file.peek(1):
                raise BrazeError("the file is empty")
            if is_lfs_pointer(path):
                raise BrazeError("this is a Git LFS pointer; fetch the model with `git lfs pull`")
            is_text = path.suffix.lower() == ".onnxtxt"
            return _parse_text(file.read()) if is_text else _parse_binary(file)
    except OSError as error:
        raise BrazeError(f"cannot read the file: {error.strerror}") from None


def is_lfs_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_LFS_POINTER)) == _LFS_POINTER


def _parse_binary(file: BinaryIO) -> ModelProto:
    try:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return without_weights(data)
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
