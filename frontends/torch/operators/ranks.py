"""Operators that pick an element by its place in sorted order: medians and the like."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import nan
from typing import TypeAlias

from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import ArgMaxOp, Tensor
from ....dialects.graph.composites import positions
from ...common.arithmetic import number
from ..builder import AtenBuilder
from ..table import operator

Place: TypeAlias = Callable[[Tensor, int], Tensor]
"""From sorted elements and their axis to the wanted place in each row, with that axis kept."""


def _pick(b: AtenBuilder, x: Tensor, dim: int, place: Place) -> list[Tensor]:
    """The element, and where it was."""
    line, axis = b.reshape(x, x.shape or [1]), b.axis(dim, x)
    b.assumptions.require(line.shape[axis] - 1)
    values, indices = b.sort(line, axis)
    at = place(values, axis)
    return [b.reshape(b.gather_elements(each, at, axis), b.shape) for each in (values, indices)]


def _middle(skips_nan: bool, values: Tensor, axis: int) -> Tensor:
    """The lower of two middles. NaN is sorted last, so the first is at the count of the numbers."""
    b, size = values.builder, number(values.builder, values.shape[axis])
    count = b.cast(b.eq(values, values), DType.I64).sum(axis, keepdims=True)
    if skips_nan:
        return b.max(count - 1, 0) / 2
    return b.select(count < size, count, (size - 1) / 2)


def _median_along(skips_nan: bool, b: AtenBuilder, x: Tensor, dim: int, _: bool) -> list[Tensor]:
    return _pick(b, x, dim, partial(_middle, skips_nan))


def _median(skips_nan: bool, b: AtenBuilder, x: Tensor) -> Tensor:
    if x.spec.size == 0 and x.dtype.is_float:
        return b.constant(nan, x.dtype)
    return _median_along(skips_nan, b, b.reshape(x, [x.spec.size]), 0, False)[0]


for _name, _skips_nan in {"median": False, "nanmedian": True}.items():
    operator(f"{_name}.default")(partial(_median, _skips_nan))
    operator(f"{_name}.dim")(partial(_median_along, _skips_nan))


@operator("kthvalue")
def kth_value(b: AtenBuilder, x: Tensor, k: Size, dim: int, keepdim: bool) -> list[Tensor]:
    line, axis = b.reshape(x, x.shape or [1]), b.axis(dim, x)
    b.assumptions.require(k - 1)
    b.assumptions.require(line.shape[axis] - k)
    least = b.sort(line, axis, count=k)
    return [b.reshape(b.gather(each, number(b, k - 1), axis), b.shape) for each in least]


@operator("mode")
def mode(b: AtenBuilder, x: Tensor, dim: int, keepdim: bool) -> list[Tensor]:
    """The least of the most frequent elements, and the last place that has it."""

    def end_of_longest_run(values: Tensor, axis: int) -> Tensor:
        place = positions(values, axis)
        before = b.gather(values, b.max(b.iota(values.shape[axis]) - 1, 0), axis)
        start = b.cumulative("max", b.select(b.ne(values, before), place, 0), axis)
        return b.build(ArgMaxOp, place - start, axis=axis, keepdims=True)

    return _pick(b, x, dim, end_of_longest_run)
