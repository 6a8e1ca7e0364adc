"""Operators that make a tensor from attributes and sizes."""

from __future__ import annotations

import math
from typing import Any

from onnx import TensorProto

from ....dialects.core.sizes import expr
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....dialects.graph.composites import widened
from ....errors import BrazeError
from ...common.failures import Refusal
from ..builder import NodeBuilder
from ..narrow_integers import stored_value
from ..table import operator
from ..tensors import NARROW_TYPES, literal_of
from ..values import Value

# Exporters write a recurrent layer's first state out as zeros. Up to this many elements, looking
# for that costs little, and the IR is then the same as if the model had said "zeros".
_MAX_INSPECTED = 2**16

_PLAIN_VALUES = {
    "value_float": DType.F32,
    "value_floats": DType.F32,
    "value_int": DType.I64,
    "value_ints": DType.I64,
}


@operator("Constant")
def constant(b: NodeBuilder, **attributes: Any) -> Value:
    if len(attributes) != 1:
        raise Refusal("it needs exactly one attribute")
    ((name, value),) = attributes.items()
    if name == "value" and value.data_type not in NARROW_TYPES:
        literal = literal_of(value, b.model_path)
        is_zero = 0 < literal.size <= _MAX_INSPECTED and not any(literal.array.tobytes())
        return b.constant(0 if is_zero else literal, literal.dtype, tuple(value.dims))
    if name in ("value", "sparse_value"):
        return stored_value(b, value)
    if name not in _PLAIN_VALUES:
        raise Refusal(f"the attribute {name!r} is not supported")
    return b.constant(value, _PLAIN_VALUES[name])


@operator("ConstantOfShape")
def constant_of_shape(b: NodeBuilder, shape: Tensor, *, value: TensorProto | None = None) -> Tensor:
    fill = b.constant(0.0) if value is None else b.reshape(b.stored(value), ())
    return b.broadcast(fill, b.extents(shape))


@operator("Shape")
def shape(b: NodeBuilder, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return b.sizes(x.shape[start:end])


@operator("Size")
def size(b: NodeBuilder, x: Tensor) -> Tensor:
    return b.sizes([x.spec.size], ())


# 16-bit floats count in f32, which is at least as exact as any `stash_type` for them.
@operator("Range")
def range_(
    b: NodeBuilder, start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1
) -> Tensor:
    dtype = start.dtype
    if not dtype is limit.dtype is delta.dtype:
        raise BrazeError(f"the element types differ: {dtype}, {limit.dtype} and {delta.dtype}")
    start, limit, delta = (widened(b.reshape(each, ())) for each in (start, limit, delta))
    if b.is_from_data(start, limit, delta):
        count = b.size_from(_step_count_from_data(b, start, limit, delta))
        return b.cast(b.cast(b.iota(count), start.dtype) * delta + start, dtype)
    first, step = b.number(start), b.number(delta)
    values = b.cast(b.iota(_step_count(b, b.number(limit) - first, step)), start.dtype)
    values = values if step == 1 else values * delta
    return b.cast(values if first == 0 else values + start, dtype)


def _step_count_from_data(b: NodeBuilder, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    """A step of 0 makes it negative, which no size can be."""
    if delta.dtype.is_float:
        count = b.cast(
            b.ceil(b.cast(limit - start, DType.F64) / b.cast(delta, DType.F64)), DType.I64
        )
    else:
        distance, step = (
            b.cast(limit, DType.I64) - b.cast(start, DType.I64),
            b.cast(delta, DType.I64),
        )
        count = (b.select(step > 0, distance, -distance) + b.abs(step) - 1) / b.abs(step)
    return b.select(b.eq(delta, 0), -1, b.max(count, 0))


def _step_count(b: NodeBuilder, distance: Any, step: Any) -> expr.Size:
    if isinstance(step, int) and step:
        forward = distance if step > 0 else -distance
        return expr.ceildiv(b.assumptions.maximum(forward, 0), abs(step))
    if isinstance(step, float) and step and abs(distance / step) < DType.I64.limits[1]:
        return max(math.ceil(distance / step), 0)
    raise BrazeError(f"cannot cover {distance} in steps of {step}")
