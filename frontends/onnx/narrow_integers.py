"""Stored integers of 2 or 4 bits. The IR has no such type, so it widens them to bytes."""

from __future__ import annotations

import math

from onnx import TensorProto

from ...dialects.graph import Tensor
from .builder import NodeBuilder
from .tensors import NARROW_TYPES, as_packed_bytes


def widened_initializer(b: NodeBuilder, tensor: TensorProto) -> Tensor:
    """The first element of a byte is in its lowest bits."""
    (bits, dtype), count = NARROW_TYPES[tensor.data_type], math.prod(tensor.dims)
    packed = as_packed_bytes(tensor)
    # Shifting a field to the top and back extends its sign, if the type has one.
    to_top = b.constant(list(range(8 - bits, -1, -bits)), dtype)
    fields = b.shr(b.shl(b.cast(b.stored(packed), dtype), to_top), 8 - bits)
    elements = b.slice(b.reshape(fields, [packed.dims[0] * 8 // bits]), [0], [count])
    return b.reshape(elements, b.extents(tensor.dims))
