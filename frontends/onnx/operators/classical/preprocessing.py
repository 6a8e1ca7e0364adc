"""Preparing features: scaling, filling gaps, choosing columns and encoding categories."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from onnx import TensorProto

from .....dialects.core.sizes import expr
from .....dialects.core.types.dtypes import DType
from .....dialects.graph import Tensor
from .....errors import BrazeError
from ....common.arithmetic import as_real
from ...builder import NodeBuilder
from .scores import ml_operator

_NO_STRINGS = "strings are not supported; encode them as integers outside the model"


@ml_operator("Scaler")
def scaler(
    b: NodeBuilder, x: Tensor, *, offset: Sequence[float] = (0,), scale: Sequence[float] = (1,)
) -> Tensor:
    x = x if x.dtype is DType.F64 else b.cast(x, DType.F32)
    return b.cast((x - _by_feature(b, offset, x)) * _by_feature(b, scale, x), DType.F32)


@ml_operator("Normalizer")
def normalizer(b: NodeBuilder, x: Tensor, *, norm: str) -> Tensor:
    x = b.cast(x, DType.F32)
    match norm:
        case "MAX":
            size = b.reduce("max", x, [-1], keepdims=True)
        case "L1":
            size = b.reduce("add", b.abs(x), [-1], keepdims=True)
        case "L2":
            size = b.sqrt(b.reduce("add", x * x, [-1], keepdims=True))
        case _:
            raise BrazeError(f"norm cannot be {norm!r}")
    return x / b.select(b.eq(size, 0), 1, size)


@ml_operator("Imputer")
def imputer(
    b: NodeBuilder,
    x: Tensor,
    *,
    replaced_value_float: float,
    replaced_value_int64: int,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
) -> Tensor:
    gap = replaced_value_float if x.dtype.is_float else replaced_value_int64
    fills = imputed_value_floats if x.dtype.is_float else imputed_value_int64s
    return b.select(b.ne(x, x) if math.isnan(gap) else b.eq(x, gap), _by_feature(b, fills, x), x)


@ml_operator("Binarizer")
def binarizer(b: NodeBuilder, x: Tensor, *, threshold: float) -> Tensor:
    return b.cast(as_real(x) > threshold, x.dtype)


@ml_operator("ArrayFeatureExtractor")
def array_feature_extractor(b: NodeBuilder, x: Tensor, columns: Tensor) -> Tensor:
    table = b.reshape(x, [1, *x.shape]) if x.rank == 1 else x
    return b.gather(table, b.reshape(columns, [columns.spec.size]), axis=-1)


@ml_operator("FeatureVectorizer")
def feature_vectorizer(
    b: NodeBuilder, *inputs: Tensor, inputdimensions: Sequence[int] = ()
) -> Tensor:
    if len(inputdimensions) != len(inputs):
        raise BrazeError("inputdimensions needs an entry for each input")
    pieces = []
    for x, width in zip(inputs, b.extents(inputdimensions), strict=True):
        rows, *rest = x.shape if x.rank > 1 else (1, *x.shape)
        table = b.reshape(b.cast(x, DType.F32), [rows, expr.product(rest)])
        kept = expr.minimum(table.shape[1], width)
        pieces.append(b.pad(b.slice(table, [0, 0], [rows, kept]), [0, 0], [0, width - kept]))
    return b.concat(pieces, axis=1)


@ml_operator("OneHotEncoder")
def one_hot_encoder(
    b: NodeBuilder,
    x: Tensor,
    *,
    zeros: int,
    cats_int64s: Sequence[int] = (),
    cats_strings: Sequence[bytes] = (),
) -> Tensor:
    """Limits: Integers only. With `zeros = 0`, an unknown category is an index out of range."""
    if cats_strings or not cats_int64s:
        raise BrazeError(_NO_STRINGS if cats_strings else "it has no categories")
    count = len(cats_int64s)
    found = _position(b, b.cast(x, DType.I64), b.constant(cats_int64s, DType.I64))
    if not zeros:
        found = b.gather(b.iota(count), b.select(found < 0, count, found))
    return b.cast(b.eq(b.reshape(found, [*x.shape, 1]), b.iota(count)), DType.F32)


@ml_operator("LabelEncoder")
def label_encoder(b: NodeBuilder, x: Tensor, **attributes: Any) -> Tensor:
    """Limits: Numbers only."""
    keys, values = (_listed(b, attributes, side) for side in ("keys", "values"))
    if keys.shape != values.shape or keys.rank != 1 or keys.dtype is not x.dtype:
        raise BrazeError(f"cannot map {x.spec} by the keys {keys.spec} to {values.spec}")
    if "default_tensor" in attributes:
        default = b.reshape(b.stored(attributes["default_tensor"]), [1])
    else:
        number = attributes["default_float" if values.dtype.is_float else "default_int64"]
        default = b.cast(b.constant([number]), values.dtype)
    return b.gather(b.concat([default, values], axis=0), _position(b, x, keys) + 1)


def _listed(b: NodeBuilder, attributes: dict[str, Any], side: str) -> Tensor:
    for suffix, dtype in (("int64s", DType.I64), ("floats", DType.F32)):
        if numbers := attributes.get(f"{side}_{suffix}"):
            return b.constant(numbers, dtype)
    tensor = attributes.get(f"{side}_tensor")
    if tensor is None or tensor.data_type == TensorProto.STRING:
        raise BrazeError(f"the {side} must be numbers: {_NO_STRINGS}")
    return b.stored(tensor)


def _position(b: NodeBuilder, x: Tensor, keys: Tensor) -> Tensor:
    """The position of the last key that equals each element, or -1. A NaN equals a NaN."""
    x = b.reshape(x, [*x.shape, 1])
    matches = b.eq(x, keys) | (b.ne(x, x) & b.ne(keys, keys))
    return b.reduce("max", b.select(matches, b.iota(keys.shape[0]), -1), [-1])


def _by_feature(b: NodeBuilder, numbers: Sequence[float], x: Tensor) -> Tensor:
    if len(numbers) == 1:
        return b.cast(b.constant(numbers[0]), x.dtype)
    if not x.rank or not b.assumptions.equate(x.shape[-1], len(numbers)):
        raise BrazeError(f"there are {len(numbers)} values for the features of {x.spec}")
    return b.cast(b.constant(numbers), x.dtype)
