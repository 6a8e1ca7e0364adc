"""Operators that combine elements along axes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

from ....dialects.core.sizes import expr
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import ArgMaxOp, ArgMinOp, GraphOp, Tensor
from ....dialects.graph.composites import mean, widened
from ..builder import AtenBuilder
from ..table import operator

Dims: TypeAlias = int | Sequence[int] | None


def _reduce(
    combiner: str, b: AtenBuilder, x: Tensor, dims: Dims = None, keepdim: bool = False
) -> Tensor:
    return b.reduce(combiner, widened(b.cast(x, b.dtype)), b.axes(dims, x), keepdim)


def _quantify(
    combiner: str, b: AtenBuilder, x: Tensor, dims: Dims = None, keepdim: bool = False
) -> Tensor:
    axes = [] if dims == [] else b.axes(dims, x)
    return b.reduce(combiner, b.cast(x, DType.BOOL), axes, keepdim)


def _position(
    kind: type[GraphOp], b: AtenBuilder, x: Tensor, dim: int | None, keepdim: bool
) -> Tensor:
    line = b.reshape(x, [x.spec.size]) if dim is None or not x.rank else x
    axis = b.axis(dim or 0, line)
    b.assumptions.require(line.shape[axis] - 1)
    return b.reshape(b.build(kind, line, axis=axis, keepdims=keepdim), b.shape)


def _value_and_position(
    combiner: str, kind: type[GraphOp], b: AtenBuilder, x: Tensor, dim: int, keepdim: bool
) -> list[Tensor]:
    return [_reduce(combiner, b, x, dim, keepdim), _position(kind, b, x, dim, keepdim)]


operator("sum", "prims.sum")(partial(_reduce, "add"))
operator("prod")(partial(_reduce, "mul"))
operator("any")(partial(_quantify, "max"))
operator("all")(partial(_quantify, "min"))
for _name, _kind in {"max": ArgMaxOp, "min": ArgMinOp}.items():
    operator(f"a{_name}", f"{_name}.default")(partial(_reduce, _name))
    operator(f"arg{_name}")(partial(_position, _kind))
    operator(f"{_name}.dim")(partial(_value_and_position, _name, _kind))


@operator("mean")
def mean_(b: AtenBuilder, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    return mean(b.promoted(x)[0], b.axes(dims, x), keepdim)


@operator("var.correction", "prims.var")
def variance(
    b: AtenBuilder, x: Tensor, dims: Dims, correction: float | None, keepdim: bool = False
) -> Tensor:
    axes, wide = b.axes(dims, x), widened(x)
    centered = wide - mean(wide, axes)
    count = b.operand(expr.product(x.shape[axis] for axis in axes), wide.dtype)
    freedom = b.relu(count - (1 if correction is None else correction))
    return b.reduce("add", centered * centered, axes, keepdim) / freedom
