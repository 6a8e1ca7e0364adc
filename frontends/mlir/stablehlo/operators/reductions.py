"""Reductions over axes and over windows.

StableHLO gives the way to combine two elements as a region. The usual ones are known by their
formulas, and become operations that fuse. Any other is applied to neighbours, halving the axis.
"""

from __future__ import annotations

from collections.abc import Sequence

from .....dialects.core.sizes import expr
from .....dialects.core.types.dtypes import DType
from .....dialects.graph import ArgMaxOp, ArgMinOp, GatherElementsOp, Tensor
from .....dialects.graph.base import replaced
from .....dialects.graph.composites import widened
from .....dialects.graph.folding import splat_value
from .....dialects.scalar.functions import identity
from .....errors import BrazeError
from ....common.movement import along
from ....common.selection import taken
from ....common.serial import scatter
from ..builder import HloBuilder, converts
from ..program import Body, Op
from .elementwise import combined
from .movement import arranged, other_axes, padded, sizes_of

_COMBINERS = {"add": "add", "multiply": "mul", "minimum": "min", "maximum": "max"}
_OF_BOOLS = {"add": "max", "or": "max", "multiply": "min", "and": "min"}

_LOGADDEXP = (
    "select(compare(NE, subtract(a, b), subtract(a, b)), add(a, b), "
    "add(maximum(a, b), log_plus_one(exponential(negate(abs(subtract(a, b)))))))"
)


def _arg_extreme(direction: str) -> list[str]:
    """JAX's formulas for the better of the values `a` and `c`, at the positions `b` and `d`."""
    wins = f"or(compare({direction}, a, c), compare(NE, a, a))"
    is_first = "and(compare(EQ, a, c), compare(LT, b, d))"
    return [f"select({wins}, a, c)", f"select(or({wins}, {is_first}), b, d)"]


_ARG_EXTREMES = {ArgMaxOp: _arg_extreme("GT"), ArgMinOp: _arg_extreme("LT")}


def combiner_of(body: Body) -> str | None:
    """`add`, `mul`, `min` or `max`, if the region is one of them."""
    is_bool = body.arguments[0].spec.dtype is DType.BOOL
    for name, combiner in (_COMBINERS | (_OF_BOOLS if is_bool else {})).items():
        if body.formulas() in ([f"{name}(a, b)"], [f"{name}(b, a)"]):
            return combiner
    return None


@converts("reduce")
def reduce(b: HloBuilder, op: Op, *operands: Tensor) -> list[Tensor]:
    (body,), axes = op.regions, sorted(op["dimensions"])
    inputs, starts = _in_result_types(op, operands)
    x = inputs[0]
    if combiner := combiner_of(body):
        total = b.reduce(combiner, _summable(x, combiner), axes) if axes else x
        return [combined(combiner, b.cast(total, x.dtype), starts[0])]
    for kind, formulas in _ARG_EXTREMES.items():
        if body.formulas() == formulas and _counts_along(op, axes) and x.spec.size != 0:
            least = identity(kind.COMBINER, x.dtype)
            if _is(starts[0], least) and _is(starts[1], 0):
                where = b.build(kind, x, axis=axes[0], keepdims=False)
                return [b.reduce(kind.COMBINER, x, axes), b.cast(where, inputs[1].dtype)]
    kept = other_axes(x.rank, axes)
    shape = [*sizes_of(x, kept), expr.product(sizes_of(x, axes))]
    rows = [b.reshape(arranged(each, range(x.rank), kept + axes), shape) for each in inputs]
    return _by_halves(b, body, rows, starts)


@converts("reduce_window")
def reduce_window(b: HloBuilder, op: Op, *operands: Tensor) -> list[Tensor]:
    (body,), window = op.regions, op["window_dimensions"]
    inputs, starts = _in_result_types(op, operands)
    x, start, combiner, ones = inputs[0], starts[0], combiner_of(body), [1] * len(window)
    if op.spec.size == 0:
        return [b.constant(0, each.dtype, op.spec.shape) for each in inputs]
    strides, gaps, dilations = (
        op.get(name) or ones for name in ("window_strides", "base_dilations", "window_dilations")
    )
    edges = op.get("padding") or [[0, 0]] * x.rank
    running = "logaddexp" if body.formulas() == [_LOGADDEXP] else combiner
    is_plain = strides == gaps == dilations == ones
    if running and is_plain and _is(start, identity(combiner or "max", x.dtype)):
        # JAX's cumsum is a window as long as the axis, with padding on one side.
        for axis, size in enumerate(x.shape):
            for reverse in (False, True):
                side = [0, size - 1] if reverse else [size - 1, 0]
                is_padded = tuple(edges) == replaced([[0, 0]] * x.rank, axis, side)
                if is_padded and tuple(window) == replaced(ones, axis, size):
                    return [b.cumulative(running, x, axis, reverse)]
    inputs = [padded(*pair, edges, gaps) for pair in zip(inputs, starts, strict=True)]
    if combiner:
        total = b.pool(combiner, _summable(inputs[0], combiner), window, strides, dilations)
        return [combined(combiner, b.cast(total, x.dtype), start)]
    rows = [_windows(each, op.spec.shape, window, strides, dilations) for each in inputs]
    return _by_halves(b, body, rows, starts)


@converts("select_and_scatter")
def select_and_scatter(b: HloBuilder, op: Op, x: Tensor, source: Tensor, start: Tensor) -> Tensor:
    """The gradient of a max pool: each element of `source` goes to the best place of its window."""
    choices = {
        f"compare({direction}, a, b)": (kind, direction[1] == "T" or None)
        for kind, directions in ((ArgMaxOp, ("GE", "GT")), (ArgMinOp, ("LE", "LT")))
        for direction in directions
    }
    choice, combiner = choices.get(op.regions[0].formulas()[0]), combiner_of(op.regions[1])
    if not (choice and combiner):
        raise BrazeError("it must select by one comparison, and scatter by add, mul, min or max")
    if 0 in (x.spec.size, source.spec.size):
        return b.broadcast(start, x.shape)
    (kind, last), ones = choice, [1] * x.rank
    edges = op.get("padding") or [[0, 0]] * x.rank
    x = padded(x, identity(kind.COMBINER, x.dtype), edges, ones)
    steps = source.shape, op.get("window_dimensions", ones), op.get("window_strides", ones), ones
    best = b.build(kind, _windows(x, *steps), axis=x.rank, keepdims=True, last=last)
    places = _windows(b.reshape(b.iota(x.spec.size), x.shape), *steps)
    place = b.build(GatherElementsOp, places, best, axis=x.rank, in_bounds=True)
    place, source = (b.reshape(each, [each.spec.size]) for each in (place, source))
    flat = scatter(b, b.broadcast(start, [x.spec.size]), place, source, 0, combiner)
    return padded(b.reshape(flat, x.shape), start, [(-low, -high) for low, high in edges], ones)


def _windows(
    x: Tensor,
    positions: Sequence[expr.Size],
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
) -> Tensor:
    """With the shape `positions`, and a last axis for the elements of the window at each."""
    b, rank = x.builder, x.rank
    for axis in reversed(range(rank)):
        if (window[axis], strides[axis]) == (1, 1):
            x = b.reshape(x, replaced(x.shape, axis, x.shape[axis], 1))
        else:
            starts = along(b.iota(positions[axis]) * strides[axis], 0, 2)
            x = taken(b, x, starts + b.iota(window[axis]) * dilations[axis], axis)
    moved = b.transpose(x, [*range(0, 2 * rank, 2), *range(1, 2 * rank, 2)])
    return b.reshape(moved, [*positions, expr.product(window)])


def _by_halves(
    b: HloBuilder, body: Body, rows: list[Tensor], starts: Sequence[Tensor]
) -> list[Tensor]:
    """Reduce the last axis by any region. The elements keep their order."""
    *shape, size = rows[0].shape
    if size == 0:
        return [b.broadcast(each, shape) for each in starts]

    def every_other(first: expr.Size, count: expr.Size) -> list[Tensor]:
        at, steps = [*[0] * len(shape), first], [*[1] * len(shape), 2]
        return [b.slice(each, at, [*shape, count], steps) for each in rows]

    while (size := rows[0].shape[-1]) != 1:
        halved = b.map(body, every_other(0, size // 2) + every_other(1, size // 2))
        if size % 2:
            halved = [b.concat(x, -1) for x in zip(halved, every_other(size - 1, 1), strict=True)]
        rows = halved
    return b.map(body, [*starts, *[b.reshape(each, shape) for each in rows]])


def _in_result_types(op: Op, operands: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """The inputs and the starting values. The region may work in wider types than theirs."""
    pairs = zip(operands, op.results * 2, strict=True)
    cast = [x.builder.cast(x, result.spec.dtype) for x, result in pairs]
    return cast[: len(op.results)], cast[len(op.results) :]


def _counts_along(op: Op, axes: Sequence[int]) -> bool:
    """Whether the second input holds the positions along the one axis that is reduced."""
    source = op.operands[1].op
    if not source or source.name != "stablehlo.iota" or [source["iota_dimension"]] != axes:
        return False
    return expr.fixed(source.spec.shape[axes[0]]) - 1 <= source.spec.dtype.limits[1]


def _summable(x: Tensor, combiner: str) -> Tensor:
    return widened(x) if combiner in ("add", "mul") else x


def _is(x: Tensor, number: float) -> bool:
    return (value := splat_value(x.value)) is not None and value.item() == number
