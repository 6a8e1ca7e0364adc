"""Bounds on the elements of every tensor in a function, from bounds on its inputs.

This is interval arithmetic. If `x` is in [-1, 2], then `x * x` is in [-2, 4], as nothing knows that
both factors are the same. Floats are taken as real numbers: rounding can cross a bound by a little,
and a NaN is within none. That is too weak for a pass to rely on, so passes use `Ranges` alone.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import graph
from ...dialects.core.sizes import expr
from ...dialects.core.types.values import spec_of
from ...dialects.graph.folding import MOVEMENT
from ...dialects.graph.gathers import GatheringOp
from .ranges import Range, Ranges

Interval: TypeAlias = tuple[float, float]

_ANY = (-math.inf, math.inf)
# These rise or fall with each argument while the others are fixed, so the corners bound them.
_MONOTONIC = {
    *("add", "sub", "mul", "fma", "min", "max", "neg", "relu", "floor", "ceil", "round"),
    *("sqrt", "exp", "log", "tanh", "sigmoid", "erf", "atan", "logaddexp"),
}
# A little below the least value of either form of GELU.
_LEAST_GELU = -0.171


def intervals(block: Block, given: Mapping[SSAValue, Interval]) -> dict[SSAValue, Interval]:
    """For the arguments and the results in a block. What is not known has its type's limits."""
    found, integers = dict[SSAValue, Interval](), Ranges()

    def settle(value: SSAValue, interval: Interval | None) -> None:
        if spec_of(value).dtype.is_float:
            found[value] = interval or _ANY
            return
        if interval:
            integers.known[value] = Range(math.ceil(interval[0]), math.floor(interval[1]))
        found[value] = integers.of(value)

    def walk(block: Block) -> None:
        for op in block.ops:
            if isinstance(op, graph.FusionOp):
                walk(op.block)
                for result, yielded in zip(op.results, op.terminator.operands, strict=True):
                    settle(result, found[yielded])
                continue
            for result in op.results:
                is_float = spec_of(result).dtype.is_float
                settle(
                    result, _of_floats(op, [found[x] for x in op.operands]) if is_float else None
                )

    for argument in block.args:
        settle(argument, given.get(argument))
    with np.errstate(all="ignore"):
        walk(block)
    return found


def _of_floats(op: Operation, operands: Sequence[Interval]) -> Interval | None:
    match op:
        case graph.ConstantOp() if op.value.data.array.size:
            return _around(op.value.data.array)
        case graph.ElementwiseOp():
            return _of_function(op, operands)
        case graph.CastOp() | GatheringOp():
            return _around(operands[0])
        case graph.MatMulOp() | graph.ConvOp():
            return _reduced(op, _around(_products(*operands)))
        case graph.ReduceOp() | graph.PoolOp():
            return _reduced(op, operands[0])
        case graph.SoftmaxOp():
            return 0.0, 1.0
        case graph.LogSoftmaxOp():
            return -math.inf, 0.0
        case graph.GeluOp():
            return _LEAST_GELU, max(operands[0][1], 0.0)
    return _around(operands) if isinstance(op, (*MOVEMENT, graph.StopFusionOp)) else None


def _of_function(op: graph.ElementwiseOp, operands: Sequence[Interval]) -> Interval | None:
    name, (low, high) = op.FUNCTION.name, operands[-1]
    if name == "mul":
        return _around(_products(*operands))
    if name in ("sqrt", "log"):  # Below 0 they give NaN.
        operands = [(max(low, 0.0), high)]
    if name in _MONOTONIC or (name == "div" and not low <= 0 <= high):
        return _around(op.numpy(*np.meshgrid(*np.array(operands, np.float64))))
    if name == "abs":
        return max(low, -high, 0.0), max(-low, high)
    if name == "select":
        return _around(operands[1:])
    return (-1.0, 1.0) if name in ("sin", "cos") else None


def _products(a: Interval, b: Interval) -> list[float]:
    """An infinite end stands for ever larger numbers, which 0 still takes to 0."""
    return [x * y if x and y else 0.0 for x in a for y in b]


def _reduced(op: graph.Primitive, terms: Interval) -> Interval | None:
    reduction = op.reduction()
    assert reduction is not None
    combiner, count = reduction[0], expr.product(reduction[1])
    if not isinstance(count, int) or count == 0 or combiner not in ("add", "min", "max"):
        return None
    return (terms[0] * count, terms[1] * count) if combiner == "add" else terms


def _around(numbers: object) -> Interval:
    array = np.asarray(numbers)
    low, high = float(array.min()), float(array.max())
    return _ANY if math.isnan(low) else (low, high)
