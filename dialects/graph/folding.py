"""Working out, while compiling, the operations whose operands are small and known.

The operation is run with numpy. An open size takes part as an expression in an array of objects, so
a model's shape arithmetic folds too: `[@batch, 12] * 2` becomes `graph.sizes [@batch * 2, 24]`.
Weights are never read, and a tensor full of one number is never written out.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from ...errors import BrazeError
from ..core.sizes import expr
from ..core.sizes.expr import Expr, Size
from ..core.types.dtypes import DType
from ..core.types.literal import INLINE_ELEMENTS, Array, FileSpan
from ..core.types.spec import Spec
from ..core.types.values import spec_of
from .base import GraphOp
from .builder import Builder, Tensor
from .constants import ConstantOp, IotaOp, SizesOp
from .elementwise import CastOp, ElementwiseOp
from .gathers import GatheringOp
from .movement import BroadcastOp, ConcatOp, PadOp, ReshapeOp, SliceOp, SplitOp, TransposeOp
from .quantization import DequantizeOp
from .reductions import ReduceOp
from .structure import StopFusionOp

# The most elements that folding reads from a tensor or writes to one. It is what prints as
# numbers and compares by value; anything larger counts as weights.
FOLD_LIMIT = INLINE_ELEMENTS

# Multiplying sums can double a size's factors with each operation.
# Past this many, a run computes the size.
_MAX_FACTORS = 256

MOVEMENT = (ReshapeOp, TransposeOp, BroadcastOp, SliceOp, SplitOp, ConcatOp, PadOp)
_KNOWN = (ConstantOp, SizesOp, IotaOp)


class _Undecided(Exception):
    """The answer depends on an open size, in a way that no size expression states."""


def known_value(value: SSAValue) -> Array | None:
    """The elements of a small constant, iota or `graph.sizes`; objects if one is an open size."""
    if not isinstance(op := value.owner, _KNOWN) or not _is_small(spec := spec_of(value)):
        return None
    shape = tuple(map(expr.fixed, spec.shape))
    if isinstance(op, ConstantOp):
        literal = op.value.data
        return None if isinstance(literal.source, FileSpan) else op.numpy(literal, shape)
    if isinstance(op, SizesOp) and expr.symbols(*op.value.data):
        return np.array(op.value.data, object).reshape(shape)
    return op.evaluate([], {})[0]


def splat_value(value: SSAValue) -> Array | None:
    """The one number that fills a constant of any shape, as an array without axes."""
    op = value.owner
    if isinstance(op, ConstantOp) and op.is_splat:
        return op.value.data.array.reshape(())
    return None


def fold(op: Operation, builder: Builder) -> list[Tensor] | None:
    """Build constants that equal the results of `op`, or return `None` and build nothing."""
    for operand in op.operands:
        if not isinstance(operand.owner, _KNOWN):
            return None
    if not isinstance(op, GraphOp) or isinstance(op, (ConstantOp, IotaOp, StopFusionOp)):
        return None
    if isinstance(op, DequantizeOp):  # `--fold-quantization` wants the integers, however few
        return None
    if isinstance(op, SizesOp) and expr.symbols(*op.value.data):
        return None
    if isinstance(op, ReshapeOp) and isinstance(source := op.input.owner, ConstantOp):
        return [builder.constant(source.value.data, shape=op.spec.shape)]
    specs = [spec_of(result) for result in op.results]
    if (number := _splat_result(op)) is not None:
        return [builder.constant(number, spec.dtype, spec.shape) for spec in specs]
    if (arrays := _small_results(op, specs)) is None:
        return None
    return [
        builder.sizes(array.reshape(-1).tolist(), spec.shape)
        if array.dtype == object and spec.dtype is DType.I64
        else builder.constant(np.array(array, spec.dtype.numpy))
        for array, spec in zip(arrays, specs, strict=True)
    ]


def _splat_result(op: GraphOp) -> Array | None:
    numbers = [number for each in op.operands if (number := splat_value(each)) is not None]
    if len(numbers) < len(op.operands):
        return None
    if isinstance(op, ElementwiseOp | CastOp):
        return op.evaluate(numbers, {})[0]
    if isinstance(op, MOVEMENT) and len({number.tobytes() for number in numbers}) == 1:
        return numbers[0]
    return None


def _small_results(op: GraphOp, specs: Sequence[Spec]) -> list[Array] | None:
    arrays = [array for each in op.operands if (array := known_value(each)) is not None]
    if len(arrays) < len(op.operands) or not all(map(_is_small, specs)) or has_open_option(op):
        return None
    try:
        if all(array.dtype != object for array in arrays):
            return op.evaluate(arrays, {})
        return _evaluate_on_sizes(op, arrays)
    except (_Undecided, BrazeError):  # an index out of range is reported when the model runs
        return None


def _evaluate_on_sizes(op: GraphOp, arrays: Sequence[Array]) -> list[Array]:
    if isinstance(op, MOVEMENT):
        return op.evaluate([array.astype(object) for array in arrays], {})
    if isinstance(op, GatheringOp) and arrays[1].dtype != object:
        return op.evaluate(arrays, {})
    if isinstance(op, ElementwiseOp) and op.FUNCTION.name in _ON_SIZES:
        function = np.frompyfunc(_ON_SIZES[op.FUNCTION.name], len(arrays), 1)
        result = np.array(function(*[array.astype(object) for array in arrays]), object)
    elif isinstance(op, ReduceOp) and op.spec.size == 1:
        result = np.array(reduce(_ON_SIZES[op.combiner.data], arrays[0].flat), object)
    else:
        raise _Undecided
    low, high = DType.I64.limits
    if not all(low <= c <= high for size in result.flat for c in expr.terms_of(size).values()):
        raise _Undecided
    if any(map(is_unwieldy, result.flat)):
        raise _Undecided
    return [result.reshape([expr.fixed(size) for size in op.spec.shape])]


def _is_small(spec: Spec) -> bool:
    return not expr.symbols(*spec.shape) and expr.fixed(spec.size) <= FOLD_LIMIT


def is_unwieldy(size: Size) -> bool:
    return sum(map(len, expr.terms_of(size))) > _MAX_FACTORS


def has_open_option(op: GraphOp) -> bool:
    options = [each if type(each) is tuple else (each,) for each in op.options.values()]
    return any(isinstance(item, Expr) for option in options for item in option)


def _less(a: Size, b: Size) -> bool:
    if not expr.is_nonnegative(b - a - 1) and not expr.is_nonnegative(a - b):
        raise _Undecided
    return not expr.is_nonnegative(a - b)


def _equal(a: Size, b: Size) -> bool:
    if a != b and not expr.is_nonnegative(a - b - 1) and not expr.is_nonnegative(b - a - 1):
        raise _Undecided
    return a == b


def _unless_by_zero(function: Callable[[Size, Size], Size]) -> Callable[[Size, Size], Size]:
    """A tensor divided by 0 is 0, but the size `n / n` would become 1."""

    def guarded(a: Size, b: Size) -> Size:
        if not expr.is_nonnegative(b - 1) and not expr.is_nonnegative(-b - 1):
            raise _Undecided
        return function(a, b)

    return guarded


_ON_SIZES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "div": _unless_by_zero(expr.truncdiv),
    "rem": _unless_by_zero(expr.truncmod),
    "min": expr.minimum,
    "max": expr.maximum,
    "abs": lambda a: expr.maximum(a, -a),
    "relu": lambda a: expr.maximum(a, 0),
    "eq": _equal,
    "ne": lambda a, b: not _equal(a, b),
    "lt": _less,
    "le": lambda a, b: not _less(b, a),
    "gt": lambda a, b: _less(b, a),
    "ge": lambda a, b: not _less(a, b),
    "select": lambda condition, a, b: a if condition else b,
}
