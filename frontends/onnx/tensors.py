"""ONNX's element types and stored tensors."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from google.protobuf.message import Message
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.file_span import FileSpan
from ...dialects.core.types.files import will_read
from ...dialects.core.types.literal import INLINE_ELEMENTS, Literal
from ...errors import BrazeError
from ..common.failures import Refusal
from .limits import MAX_COMPUTED_ELEMENTS
from .reader import is_lfs_pointer

_DTYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(dtype.numpy): dtype for dtype in DType}

NARROW_TYPES: dict[int, tuple[int, DType]] = {
    TensorProto.INT4: (4, DType.I8),
    TensorProto.UINT4: (4, DType.U8),
    TensorProto.INT2: (2, DType.I8),
    TensorProto.UINT2: (2, DType.U8),
}
"""The bits of each, and the type that holds it."""


def dtype_of(code: int) -> DType:
    if code not in _DTYPES:
        raise unsupported_type(code)
    return _DTYPES[code]


def unsupported_type(code: int) -> Refusal:
    names = {number: name.lower() for name, number in TensorProto.DataType.items()}
    advice = "; export the model with integers for its labels and categories"
    return Refusal(
        f"the element type {names.get(code, code)} is not supported"
        + (advice if code == TensorProto.STRING else "")
    )


def literal_of(tensor: TensorProto, model_path: Path | None) -> Literal:
    """The elements. Many of them in a file become a reference, and are not read."""
    dtype, count = dtype_of(tensor.data_type), math.prod(tensor.dims)
    misfit = Refusal(f"the data does not make a {dtype}{list(tensor.dims)}")
    if any(size < 0 for size in tensor.dims):
        raise misfit
    if tensor.data_location != TensorProto.EXTERNAL:
        try:
            return Literal.of(numpy_helper.to_array(tensor), dtype)
        except ValueError:
            raise misfit from None
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path = _data_file(entries.get("location", ""), model_path)
    offset, length = entries.get("offset", "0"), count * dtype.itemsize
    if not offset.isdecimal() or entries.get("length", str(length)) != str(length):
        raise misfit
    span = FileSpan.as_it_is_now(path, int(offset), count)
    if span.stamp and span.stamp.size < int(offset) + length:
        raise Refusal(f"{path} is truncated: the data ends at byte {int(offset) + length}")
    literal = Literal(dtype, span)
    if count > INLINE_ELEMENTS:
        return literal
    return Literal.of(np.array(literal.array) if count else [], dtype)


def dense_literal_of(sparse: SparseTensorProto, model_path: Path | None) -> Literal:
    shape, values = tuple(sparse.dims), literal_of(sparse.values, model_path)
    if min(shape, default=0) < 0 or math.prod(shape) > MAX_COMPUTED_ELEMENTS:
        raise Refusal(
            f"a sparse tensor has 0 to {MAX_COMPUTED_ELEMENTS:,} elements, not {list(shape)}"
        )
    dense = np.zeros(math.prod(shape), values.dtype.numpy)
    if values.size:
        indices = literal_of(sparse.indices, model_path).array
        extents = shape if len(sparse.indices.dims) == 2 else dense.shape
        try:
            columns = indices.reshape(values.size, len(extents)).T
            dense[np.ravel_multi_index(tuple(columns), extents)] = values.array
        except (TypeError, ValueError):
            raise Refusal(f"the indices do not fit a sparse tensor of {list(shape)}") from None
    return Literal.of(dense, values.dtype)


def as_packed_bytes(narrow: TensorProto) -> TensorProto:
    """The column of bytes in which a tensor of a narrow type is stored."""
    packed = TensorProto()
    packed.CopyFrom(narrow)
    packed.data_type = TensorProto.UINT8
    packed.dims[:] = [(math.prod(narrow.dims) * NARROW_TYPES[narrow.data_type][0] + 7) // 8, 1]
    return packed


def embed_data(message: Message, model_path: Path) -> None:
    """Read into a model, or a part of one, the data that its tensors have in files."""
    if not isinstance(message, TensorProto):
        for field, value in message.ListFields():
            if field.message_type:
                for part in [value] if isinstance(value, Message) else value:
                    embed_data(part, model_path)
    elif message.data_location == TensorProto.EXTERNAL:
        with suppress(BrazeError):  # It comes again, with the node, if the tensor is used.
            stored = as_packed_bytes(message) if message.data_type in NARROW_TYPES else message
            elements = literal_of(stored, model_path).array
            message.raw_data = np.broadcast_to(elements, math.prod(stored.dims)).tobytes()
            message.ClearField("data_location")
            message.ClearField("external_data")


def _data_file(location: str, model_path: Path | None) -> str:
    """The file that external data names; no name means the model's own."""
    if model_path is None:
        raise Refusal("the data is in another file; pass the model's path, or load the data")
    if not location:
        return os.path.realpath(model_path)
    model_file = model_path.resolve()
    named = model_path.parent / location
    will_read(str(named))
    if not os.path.isfile(named):
        raise Refusal(f"the external data file {named} is missing")
    # A model hub's cache links a model and its data to files that lie side by side elsewhere.
    path = named.resolve()
    is_linked_beside = path.parent == model_file.parent and named.is_symlink()
    if not path.is_relative_to(model_path.parent.resolve()) and not is_linked_beside:
        raise Refusal(f"the external data file {location!r} is outside the model's folder")
    try:
        if is_lfs_pointer(path):
            raise Refusal(f"{named} is a Git LFS pointer; fetch the data with `git lfs pull`")
    except OSError as error:
        raise Refusal(f"cannot read {named}: {error.strerror}") from None
    return str(path)
