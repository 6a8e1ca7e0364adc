"""Operators that make a tensor from numbers, or copy one."""

from __future__ import annotations

from functools import partial
from typing import Any

from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....errors import BrazeError
from ..builder import AtenBuilder, Value
from ..table import operator


@operator("scalar_tensor", "python.sym_float")
def filled(b: AtenBuilder, value: Value) -> Tensor:
    return b.broadcast(b.operand(value, b.dtype), b.shape)


@operator("full", "full_like", "new_full", "fill")
def full(b: AtenBuilder, *shape_and_value: Any) -> Tensor:
    return filled(b, shape_and_value[-1])


def _all(number: int, b: AtenBuilder, *shape: Any) -> Tensor:
    return filled(b, number)


operator("ones", "ones_like", "new_ones")(partial(_all, 1))
operator("zeros", "zeros_like", "new_zeros", "zero", "_efficientzerotensor", "_make_dep_token")(
    partial(_all, 0)
)
operator("empty", "empty_like", "new_empty", "empty_strided", "empty_permuted")(partial(_all, 0))


@operator("arange")
def arange(b: AtenBuilder, *bounds: Value) -> Tensor:
    """The arguments are `end`, `start, end` or `start, end, step`."""
    exact = DType.F64 if b.dtype.is_float else DType.I64
    steps = b.cast(b.iota(b.shape[0]), exact)
    offsets = steps * b.operand(bounds[2], exact) if len(bounds) > 2 else steps
    return offsets + b.operand(bounds[0], exact) if len(bounds) > 1 else offsets


@operator("prims.iota")
def iota(b: AtenBuilder, length: Value, *, start: Value, step: Value) -> Tensor:
    return arange(b, start, length, step)


@operator("to", "_to_copy", "type_as", "prims.convert_element_type")
@operator("clone", "contiguous", "alias", "detach", "lift_fresh", "lift_fresh_copy")
@operator("prims.view_of", "resolve_conj", "resolve_neg")
def same_elements(b: AtenBuilder, x: Tensor, *how: Any, **how_else: Any) -> Tensor:
    """The other arguments choose the result's type, and whether it is a copy."""
    return x


@operator("copy")
def copy(b: AtenBuilder, target: Tensor, source: Value, non_blocking: bool) -> Tensor:
    return filled(b, source)


@operator("item", "_local_scalar_dense")
def item(b: AtenBuilder, x: Tensor) -> Tensor:
    """Python's floats are scalars of f64."""
    return b.reshape(x, ())


@operator("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
def dropout(b: AtenBuilder, x: Tensor, probability: float, train: bool | None) -> Tensor:
    refuse_training(train is not False and probability > 0)
    return x


@operator("native_dropout")
def native_dropout(
    b: AtenBuilder, x: Tensor, probability: float, train: bool | None
) -> list[Tensor]:
    return [dropout(b, x, probability, train), b.constant(True, DType.BOOL, x.shape)]


def refuse_training(is_training: bool) -> None:
    if is_training:
        raise BrazeError("training mode is not supported; call eval() on the module first")
