"""The Reduce family, ArgMax and ArgMin."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from ....dialects.graph import ArgMaxOp, ArgMinOp, GraphOp, Tensor
from ....dialects.graph.composites import mean, widened
from ...common.arithmetic import as_real
from ...common.builder import checked_axis
from ..builder import Integers, NodeBuilder
from ..table import operator

Formula: TypeAlias = Callable[[NodeBuilder, Tensor, list[int], bool], Tensor]


def _log_sum_exp(b: NodeBuilder, x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    peak = b.reduce("max", x, axes, keepdims=True)
    shift = b.select(b.abs(peak) < np.inf, peak, 0)
    total = b.reduce("add", b.exp(x - shift), axes, keepdims)
    return b.log(total) + b.reshape(shift, total.shape)


_FORMULAS: dict[str, Formula] = {
    "ReduceSum": lambda b, x, *over: b.reduce("add", x, *over),
    "ReduceProd": lambda b, x, *over: b.reduce("mul", x, *over),
    "ReduceMin": lambda b, x, *over: b.reduce("min", x, *over),
    "ReduceMax": lambda b, x, *over: b.reduce("max", x, *over),
    "ReduceMean": lambda b, x, *over: mean(x, *over),
    "ReduceSumSquare": lambda b, x, *over: b.reduce("add", x * x, *over),
    "ReduceL1": lambda b, x, *over: b.reduce("add", b.abs(x), *over),
    "ReduceL2": lambda b, x, *over: b.sqrt(b.reduce("add", (real := as_real(x)) * real, *over)),
    "ReduceLogSum": lambda b, x, *over: b.log(b.reduce("add", as_real(x), *over)),
    "ReduceLogSumExp": lambda b, x, *over: _log_sum_exp(b, as_real(x), *over),
}


def _reduce(
    formula: Formula,
    b: NodeBuilder,
    x: Tensor,
    axes: Integers | None = None,
    *,
    keepdims: int,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    chosen = [] if axes is None else b.axes(axes, x.rank)
    if not chosen and not noop_with_empty_axes:
        chosen = list(range(x.rank))
    return b.cast(formula(b, widened(x), chosen, bool(keepdims)), x.dtype)


def _arg_extreme(
    kind: type[GraphOp],
    b: NodeBuilder,
    x: Tensor,
    *,
    axis: int,
    keepdims: int,
    select_last_index: int = 0,
) -> Tensor:
    axis, last = checked_axis(axis, x.rank), bool(select_last_index) or None
    b.assumptions.require(x.shape[axis] - 1)
    return b.build(kind, x, axis=axis, keepdims=bool(keepdims), last=last)


for _name, _formula in _FORMULAS.items():
    operator(_name)(partial(_reduce, _formula))
operator("ArgMax")(partial(_arg_extreme, ArgMaxOp))
operator("ArgMin")(partial(_arg_extreme, ArgMinOp))
