"""Stored integers of 2 or 4 bits. The IR has no such type, so it widens them to bytes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from onnx import SparseTensorProto, TensorProto

from ...dialects.graph import Tensor
from .builder import NodeBuilder
from .tensors import NARROW_TYPES, as_packed_bytes, unsupported_type
from .values import NarrowTensor, Value

# Other operators would take the widened integers for bytes, so they never see them.
_READING = ("DequantizeLinear", "Cast", "Shape", "Size")
_MOVING = ("Identity", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten")


def needs_widening(operator: str, inputs: Sequence[Value | None]) -> bool:
    """GatherBlockQuantized takes its table as it is, and widens only the rows that it gathers."""
    if operator == "GatherBlockQuantized":
        inputs = inputs[1:3]  # the indices and the scales
    return any(isinstance(each, NarrowTensor) for each in inputs)


def stored_value(b: NodeBuilder, tensor: TensorProto | SparseTensorProto) -> Value:
    if isinstance(tensor, TensorProto) and tensor.data_type in NARROW_TYPES:
        packed = b.stored(as_packed_bytes(tensor))
        return NarrowTensor(tensor.data_type, _widened(b, tensor, packed), packed)
    return b.stored(tensor)


def converted_widened(
    operator: str,
    inputs: Sequence[Value | None],
    convert: Callable[[Sequence[Value | None]], Sequence[Value]],
) -> Sequence[Value]:
    """The results of a node that has a narrow input."""
    code = next(x.code for x in inputs if isinstance(x, NarrowTensor))
    if operator not in (*_READING, *_MOVING):
        raise unsupported_type(code)
    results = convert([x.widened if isinstance(x, NarrowTensor) else x for x in inputs])
    is_moved = operator in _MOVING
    return [NarrowTensor(code, y) if is_moved and isinstance(y, Tensor) else y for y in results]


def _widened(b: NodeBuilder, tensor: TensorProto, packed: Tensor) -> Tensor:
    """The first element of a byte is in its lowest bits."""
    (bits, dtype), count = NARROW_TYPES[tensor.data_type], math.prod(tensor.dims)
    # Shifting a field to the top and back extends its sign, if the type has one.
    to_top = b.constant(list(range(8 - bits, -1, -bits)), dtype)
    fields = b.shr(b.shl(b.cast(packed, dtype), to_top), 8 - bits)
    elements = b.slice(b.reshape(fields, [packed.shape[0] * 8 // bits]), [0], [count])
    return b.reshape(elements, b.extents(tensor.dims))
