"""The functions of single elements, with their types and their meaning in numpy.

This one table gives `graph.add` on tensors and `scalar.add` on scalars and tiles.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...errors import BrazeError
from ..core.operation import require
from ..core.types.dtypes import DType
from ..core.types.literal import Array

Domain = Literal["any", "number", "float", "integer", "integer or bool"]


@dataclass(frozen=True, eq=False)
class Function:
    """All operands have one type, except for the condition of `select`."""

    name: str
    arity: int
    domain: Domain
    numpy: Callable[..., Any]
    summary: str
    cost: int = 1
    """Roughly the vector instructions that it takes."""
    commutative: bool = False
    compares: bool = False

    def result_dtype(self, dtypes: Sequence[DType]) -> DType:
        require(len(dtypes) == self.arity, f"expected {self.arity} operands, not {len(dtypes)}")
        if self.name == "select":
            require(dtypes[0] is DType.BOOL, f"the condition must be i1, not {dtypes[0]}")
            dtypes = dtypes[1:]
        dtype = dtypes[0]
        if any(other is not dtype for other in dtypes):
            require(False, f"the element types differ: {' and '.join(map(str, dtypes))}")
        if not _DOMAINS[self.domain](dtype):
            require(False, f"expected {self.domain} operands, not {dtype}")
        return DType.BOOL if self.compares else dtype

    def evaluate(self, *arrays: Array) -> Array:
        dtype = np.bool_ if self.compares else arrays[-1].dtype
        with np.errstate(all="ignore"):
            return np.asarray(self.numpy(*arrays)).astype(dtype, copy=False)


_DOMAINS: dict[Domain, Callable[[DType], bool]] = {
    "any": lambda dtype: True,
    "number": lambda dtype: dtype is not DType.BOOL,
    "float": lambda dtype: dtype.is_float,
    "integer": lambda dtype: dtype.is_integer,
    "integer or bool": lambda dtype: not dtype.is_float,
}


def _div(a: Array, b: Array) -> Array:
    if a.dtype.kind not in "iu":
        return a / b
    return np.floor_divide(a - np.fmod(a, b), b)


def _pow(a: Array, b: Array) -> Array:
    # np.power takes a square root for a scalar 0.5, which is not C's result at -0.0 and -inf.
    return np.float_power(a.astype(np.float64), b.astype(np.float64))


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x.astype(np.float64)))


def _logaddexp(a: Array, b: Array) -> Array:
    return np.logaddexp(a.astype(np.float64), b.astype(np.float64))


def _erf(x: Array) -> Array:
    return np.vectorize(math.erf, otypes=[np.float64])(x.astype(np.float64))


def _round_tf32(x: Array) -> Array:
    wide = x if x.dtype == np.float64 else x.astype(np.float32)
    _, exponent = np.frexp(wide)
    unit = np.maximum(exponent, np.finfo(wide.dtype).minexp + 1) - 11
    return np.ldexp(np.rint(np.ldexp(wide, -unit)), unit)


def _fma(a: Array, b: Array, c: Array) -> Array:
    if a.dtype != np.float64:
        return a.astype(np.float64) * b.astype(np.float64) + c.astype(np.float64)
    # numpy has no fma, so recover what the product (Dekker) and the sum (Knuth) round away.
    product = a * b
    total = product + c
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    c_part = total - product
    lost = lost + ((product - (total - c_part)) + (c - c_part))
    return np.where(np.isfinite(lost) & (lost != 0), total + lost, total)


def _halves(x: Array) -> tuple[Array, Array]:
    """Two numbers of 26 bits whose sum is the f64 `x`."""
    spread = x * (2**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def cast(array: Array, dtype: DType) -> Array:
    """Floats become integers by truncation, saturating, with 0 for NaN. Integers wrap."""
    with np.errstate(all="ignore"):
        if not (DType.of(array.dtype).is_float and dtype.is_integer):
            return array.astype(dtype.numpy)
        low, high = dtype.limits
        wide = np.nan_to_num(array.astype(np.float64), nan=0.0)
        inside = np.clip(wide, low, np.nextafter(float(high + 1), 0)).astype(dtype.numpy)
        return np.where(wide >= float(high + 1), dtype.numpy.type(high), inside)


def assumed(array: Array, limits: Sequence[int] | None) -> Array:
    """The integers, if they keep the promise to lie within the limits."""
    if limits and array.size and not limits[0] <= array.min() <= array.max() <= limits[1]:
        found = f"{array.min()} to {array.max()}"
        raise BrazeError(f"integers from {found} break the promised range {list(limits)}")
    return array


def check_range(limits: Sequence[int], dtype: DType) -> None:
    low, high = dtype.limits
    fits = dtype.is_integer and len(limits) == 2 and low <= limits[0] <= limits[1] <= high
    require(fits, f"{list(limits)} is no range of integers of the type {dtype}")


# fmt: off
FUNCTIONS = {function.name: function for function in (
    Function("add", 2, "number", np.add, "a + b. Integers wrap.", commutative=True),
    Function("sub", 2, "number", np.subtract, "a - b."),
    Function("mul", 2, "number", np.multiply, "a * b.", commutative=True),
    Function("div", 2, "number", _div,
             "a / b. For integers it truncates, x / 0 is 0 and MIN / -1 is MIN.", cost=8),
    Function("rem", 2, "number", np.fmod,
             "The exact remainder, with a's sign. If b is 0 it is 0, or NaN for floats.", cost=8),
    Function("pow", 2, "float", _pow, "a to the power of b, as in C.", cost=50),
    Function("fma", 3, "float", _fma, "a * b + c, rounded once."),
    Function("min", 2, "any", np.minimum, "The lesser; NaN if either is.", commutative=True),
    Function("max", 2, "any", np.maximum, "The greater; NaN if either is.", commutative=True),
    Function("neg", 1, "number", np.negative, "-x."),
    Function("abs", 1, "number", np.abs, "|x|."),
    Function("relu", 1, "number", lambda x: np.maximum(x, x.dtype.type(0)), "max(x, 0)."),
    Function("floor", 1, "float", np.floor, "Round down."),
    Function("ceil", 1, "float", np.ceil, "Round up."),
    Function("round", 1, "float", np.rint, "Round to the nearest integer, ties to even."),
    Function("round_tf32", 1, "float", _round_tf32,
             "Round to the 11 bits that a GPU's tensor cores read of an f32, ties to even."),
    Function("sqrt", 1, "float", np.sqrt, "The square root.", cost=8),
    Function("exp", 1, "float", np.exp, "e to the power of x.", cost=15),
    Function("log", 1, "float", np.log, "The natural logarithm.", cost=20),
    Function("tanh", 1, "float", np.tanh, "The hyperbolic tangent.", cost=20),
    Function("sigmoid", 1, "float", _sigmoid, "1 / (1 + exp(-x)).", cost=20),
    Function("erf", 1, "float", _erf, "The error function.", cost=20),
    Function("sin", 1, "float", np.sin, "The sine.", cost=25),
    Function("cos", 1, "float", np.cos, "The cosine.", cost=25),
    Function("atan", 1, "float", np.arctan, "The inverse tangent.", cost=25),
    Function("logaddexp", 2, "float", _logaddexp, "log(exp(a) + exp(b)), without overflow.",
             cost=45, commutative=True),
    Function("and", 2, "integer or bool", np.bitwise_and, "Bitwise and.", commutative=True),
    Function("or", 2, "integer or bool", np.bitwise_or, "Bitwise or.", commutative=True),
    Function("xor", 2, "integer or bool", np.bitwise_xor, "Bitwise xor.", commutative=True),
    Function("not", 1, "integer or bool", np.invert, "Bitwise not."),
    Function("shl", 2, "integer", np.left_shift, "a << b; 0 if b is not below the width."),
    Function("shr", 2, "integer", np.right_shift,
             "a >> b, keeping the sign; every bit leaves if b is not below the width."),
    Function("eq", 2, "any", np.equal, "a == b.", commutative=True, compares=True),
    Function("ne", 2, "any", np.not_equal, "a != b, or a NaN.", commutative=True, compares=True),
    Function("lt", 2, "any", np.less, "a < b.", compares=True),
    Function("le", 2, "any", np.less_equal, "a <= b.", compares=True),
    Function("gt", 2, "any", np.greater, "a > b.", compares=True),
    Function("ge", 2, "any", np.greater_equal, "a >= b.", compares=True),
    Function("select", 3, "any", np.where, "b where a holds, and c elsewhere."),
)}
# fmt: on

COMBINERS = ("add", "mul", "min", "max")
"""The functions that a reduction can combine with."""


def identity(combiner: str, dtype: DType) -> float:
    """The result of reducing nothing."""
    return {"add": 0, "mul": 1, "min": dtype.limits[1], "max": dtype.limits[0]}[combiner]


def reduce(combiner: str, array: Array, axes: Sequence[int], keepdims: bool = False) -> Array:
    """Reduce with numpy. Floats are combined in f64, so that this can judge any order."""
    dtype = DType.of(array.dtype)
    wide = np.dtype(np.float64) if dtype.is_float else array.dtype
    ufunc: Any = FUNCTIONS[combiner].numpy
    start = wide.type(identity(combiner, dtype))
    with np.errstate(all="ignore"):
        result = ufunc.reduce(array, tuple(axes), wide, keepdims=keepdims, initial=start)
        return np.asarray(result).astype(array.dtype)


def check_combiner(combiner: str, dtype: DType) -> None:
    require(combiner in COMBINERS, f"expected one of {', '.join(COMBINERS)}, not {combiner}")
    FUNCTIONS[combiner].result_dtype([dtype, dtype])
