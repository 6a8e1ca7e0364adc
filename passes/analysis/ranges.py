"""The least and the greatest value that an integer tensor can hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ...dialects.core.sizes import expr
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import spec_of
from ...dialects.graph import (
    CastOp,
    ConstantOp,
    ElementwiseOp,
    IotaOp,
    ReduceOp,
    SizesOp,
    StopFusionOp,
)
from ...dialects.graph.folding import MOVEMENT
from ...dialects.graph.gathers import GatheringOp
from ...dialects.scalar import functions


class Range(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    @staticmethod
    def of_type(dtype: DType) -> Range:
        return Range(*map(int, dtype.limits))

    @staticmethod
    def around(numbers: Sequence[int]) -> Range:
        return Range(min(numbers), max(numbers))

    def within(self, other: Range) -> bool:
        return other.low <= self.low and self.high <= other.high


class Ranges:
    """Works out ranges on demand, so that only tables which matter are read, and each once."""

    def __init__(self) -> None:
        self.known: dict[SSAValue, Range] = {}

    def of(self, value: SSAValue) -> Range:
        pending = [value]
        while pending:
            top = pending.pop()
            if top in self.known:
                continue
            sources = _sources(top)
            if missing := [source for source in sources if source not in self.known]:
                pending += [top, *missing]
                continue
            possible = Range.of_type(spec_of(top).dtype)
            exact = _exact_range(top, [self.known[source] for source in sources])
            # What leaves its type wraps round, and may then be anything.
            self.known[top] = exact if exact and exact.within(possible) else possible
        return self.known[value]

    def fits(self, value: SSAValue, dtype: DType) -> bool:
        return self.of(value).within(Range.of_type(dtype))


def _sources(value: SSAValue) -> Sequence[SSAValue]:
    """The operands whose ranges bound this result."""
    op = value.owner
    if isinstance(op, GatheringOp):
        return [op.input]
    if isinstance(op, ElementwiseOp) and op.FUNCTION.name in _FUNCTIONS:
        return op.operands[1:] if op.FUNCTION.name == "select" else op.operands
    if isinstance(op, CastOp):
        return [] if spec_of(op.input).dtype.is_float else [op.input]
    return op.operands if isinstance(op, (*MOVEMENT, ReduceOp, StopFusionOp)) else []


def _exact_range(value: SSAValue, sources: list[Range]) -> Range | None:
    """The range in integers that never overflow."""
    op, spec = value.owner, spec_of(value)
    if spec.dtype is DType.BOOL or not isinstance(op, Operation):
        return None
    if isinstance(op, ConstantOp):
        return _of_array(op.value.data.array)
    if isinstance(op, CastOp) and not sources and isinstance(table := op.input.owner, ConstantOp):
        return _of_array(functions.cast(table.value.data.array, spec.dtype))
    if isinstance(op, IotaOp) and not expr.symbols(spec.size):
        return Range(0, max(expr.fixed(spec.size) - 1, 0))
    if isinstance(op, SizesOp) and not expr.symbols(*op.value.data):
        return Range.around([expr.fixed(size) for size in op.value.data])
    if not sources:
        return None
    if isinstance(op, ElementwiseOp):
        return _FUNCTIONS[op.FUNCTION.name](*sources)
    if isinstance(op, ReduceOp):
        return _of_reduction(op, *sources)
    return _union(*sources)


def _of_array(array: Array) -> Range | None:
    return Range(int(array.min()), int(array.max())) if array.size else None


def _of_reduction(op: ReduceOp, x: Range) -> Range | None:
    combiner, extents = op.reduction()
    count = expr.product(extents)
    # Reducing nothing gives the combiner's identity, and an open size may be 0.
    if not isinstance(count, int) or count == 0 or combiner == "mul":
        return None
    return Range(x.low * count, x.high * count) if combiner == "add" else x


def _union(*ranges: Range) -> Range:
    return Range.around([end for each in ranges for end in each])


def _at_corners(function: Callable[[int, int], int]) -> Callable[[Range, Range], Range]:
    """For a function that is monotonic in either argument while the other is fixed."""
    return lambda a, b: Range.around([function(x, y) for x in a for y in b])


def _divide(a: Range, b: Range) -> Range | None:
    toward_zero = _at_corners(lambda x, y: x // y if x >= 0 else -(-x // y))
    return toward_zero(a, b) if b.low > 0 else None


def _remainder(a: Range, b: Range) -> Range:
    largest = max(abs(b.low), abs(b.high), 1) - 1
    return Range(max(min(a.low, 0), -largest), min(max(a.high, 0), largest))


def _mask(a: Range, b: Range) -> Range | None:
    highs = [each.high for each in (a, b) if each.low >= 0]
    return Range(0, min(highs)) if highs else None


def _shift_right(a: Range, b: Range) -> Range | None:
    return _at_corners(lambda x, y: x >> y)(a, b) if b.low >= 0 else None


_FUNCTIONS: dict[str, Callable[..., Range | None]] = {
    "add": _at_corners(lambda x, y: x + y),
    "sub": _at_corners(lambda x, y: x - y),
    "mul": _at_corners(lambda x, y: x * y),
    "min": _at_corners(min),
    "max": _at_corners(max),
    "div": _divide,
    "rem": _remainder,
    "and": _mask,
    "shr": _shift_right,
    "neg": lambda a: Range(-a.high, -a.low),
    "abs": lambda a: Range(max(a.low, -a.high, 0), max(-a.low, a.high)),
    "relu": lambda a: Range(max(a.low, 0), max(a.high, 0)),
    "select": _union,
}


def keeps_value_when_narrowed(op: Operation) -> bool:
    """Whether it gives the same in any integer type that holds its operands and its results."""
    return not isinstance(op, CastOp | StopFusionOp) and bool(_sources(op.results[0]))
