"""Shape arithmetic that leaves i64 on the way, as in `int(ceil(float(n) / 3))`.

Ordinary folding stops at a cast, because the cast may round or wrap. Here each value is followed as
an exact fraction instead, so the example becomes `(n + 2) floordiv 3`. That equals the model's own
result only while f32 holds `n` exactly, so each call checks that `n` is at most 2 ** 24.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import spec_of
from ...dialects.graph import CastOp, ElementwiseOp, GatherOp, GraphOp
from ...dialects.graph.folding import (
    FOLD_LIMIT,
    MOVEMENT,
    has_open_option,
    is_unwieldy,
    known_value,
)
from ...errors import BrazeError

# Each type holds every whole number up to this.
_EXACT_UP_TO = {DType.I32: 2**31 - 1, DType.F32: 2**24, DType.F64: 2**53}
# A product must stay exact for sizes up to this. If not, as for `n * 0.7`, it is left to the run.
_ROOM = 2**20

_ROUNDINGS = {"floor": expr.floordiv, "ceil": expr.ceildiv}


class _Undecided(Exception):
    """No size expression states the value."""


class _Ratio:
    """The fraction `above / below`. It is not a tuple, so that numpy takes it for one element."""

    def __init__(self, above: Size, below: int = 1) -> None:
        common = math.gcd(below, *expr.terms_of(above).values())
        self.above, self.below = above // common, below // common

    @property
    def is_rounded(self) -> bool:
        """Whether a float cannot hold it exactly.

        The float still has the same floor and ceiling.
        """
        return self.below.bit_count() != 1


class Followed(NamedTuple):
    ratios: Array
    slacks: frozenset[Size]
    """The ratios are right if all of these are at least 0."""


class SizeArithmetic:
    """Follows exact values through the operations that did not fold, as they are built."""

    def __init__(self) -> None:
        self._followed: dict[SSAValue, Followed] = {}

    def sizes_of(self, op: Operation) -> tuple[list[Size], frozenset[Size]] | None:
        """The elements of an i64 result, and the slacks that they rely on."""
        if not isinstance(op, (CastOp, ElementwiseOp, GatherOp, *MOVEMENT)) or len(op.results) > 1:
            return None
        spec = spec_of(op.results[0])
        if expr.symbols(*spec.shape) or not 0 < expr.fixed(spec.size) <= FOLD_LIMIT:
            return None
        try:
            ratios, slacks = self._followed[op.results[0]] = self._follow(op, spec.dtype)
        except (_Undecided, BrazeError):  # an index out of range is reported when the model runs
            return None
        return ([each.above for each in ratios.flat], slacks) if spec.dtype is DType.I64 else None

    def _follow(self, op: GraphOp, dtype: DType) -> Followed:
        operands = [self._operand(each) for each in op.operands]
        arrays = [each.ratios for each in operands]
        slacks = {slack for each in operands for slack in each.slacks}
        if has_open_option(op) or dtype not in (*_EXACT_UP_TO, DType.I64, DType.BOOL):
            raise _Undecided
        if isinstance(op, GatherOp):
            if (indices := known_value(op.operands[1])) is None or indices.dtype == object:
                raise _Undecided
            return Followed(_array(op.evaluate([arrays[0], indices], {})[0]), frozenset(slacks))
        if isinstance(op, MOVEMENT):
            return Followed(_array(op.evaluate(arrays, {})[0]), frozenset(slacks))
        if isinstance(op, CastOp) and spec_of(op.input).dtype is DType.BOOL:
            raise _Undecided  # a comparison that is data, not a choice between sizes
        name = op.FUNCTION.name if isinstance(op, ElementwiseOp) else "cast"

        def element(*ratios: _Ratio) -> _Ratio:
            result = _apply(name, dtype, ratios, slacks.add)
            slacks.update(() if name in _ROUNDINGS else _exactness(result, dtype))
            return result

        ratios = _array(np.frompyfunc(element, len(arrays), 1)(*arrays))
        return Followed(ratios, frozenset(slacks))

    def _operand(self, value: SSAValue) -> Followed:
        if value in self._followed:
            return self._followed[value]
        if (known := known_value(value)) is None:
            raise _Undecided
        return Followed(_array(np.frompyfunc(_ratio, 1, 1)(known.astype(object))), frozenset())


def _array(ratios: object) -> Array:
    return np.asarray(ratios, object)


def _ratio(number: Size | float) -> _Ratio:
    if isinstance(number, expr.Expr):
        return _Ratio(number)
    if not math.isfinite(number):
        raise _Undecided
    return _Ratio(*float(number).as_integer_ratio()) if number % 1 else _Ratio(int(number))


def _apply(
    name: str, dtype: DType, ratios: Sequence[_Ratio], assume: Callable[[Size], None]
) -> _Ratio:
    a, b = ratios[0], ratios[-1]
    if name in _ROUNDINGS:
        return _Ratio(_ROUNDINGS[name](a.above, a.below))
    if name == "cast" and dtype.is_integer:
        return _Ratio(expr.truncdiv(a.above, a.below))
    if any(each.is_rounded for each in ratios):
        raise _Undecided
    left, right, below = a.above * b.below, b.above * a.below, a.below * b.below
    match name:
        case "cast" if dtype.is_float:
            return a
        case "add" | "sub":
            return _Ratio(left + right if name == "add" else left - right, below)
        case "min" | "max":
            return _Ratio(expr.FUNCTIONS[name](left, right), below)
        case "mul":
            return _Ratio(a.above * b.above, below)
        case "div" | "rem" if dtype.is_integer and right != 0:
            assume(expr.nonzero_slack(right))
            return _Ratio((expr.truncdiv if name == "div" else expr.truncmod)(left, right))
        case "div" if isinstance(right, int) and right != 0:
            return _Ratio(left, right) if right > 0 else _Ratio(-left, -right)
        case "eq" if isinstance(left - right, int):
            return _Ratio(int(left == right))
        case "eq" if right == -below:
            # Exporters test whether a size is the placeholder -1. An open size never is.
            assume(left)
            return _Ratio(0)
        case "select" if isinstance(a.above, int):
            return ratios[1] if a.above else b
        case _:
            raise _Undecided


def _exactness(result: _Ratio, dtype: DType) -> list[Size]:
    """The conditions, as slacks, under which `dtype` holds the value exactly."""
    limit, terms = _EXACT_UP_TO.get(dtype, 2**63 - 1), expr.terms_of(result.above)
    is_large = any(abs(n) * _ROOM ** bool(monomial) > limit for monomial, n in terms.items())
    if is_large or result.below > limit or is_unwieldy(result.above):
        raise _Undecided
    return [limit - result.above, limit + result.above] if dtype in _EXACT_UP_TO else []
