"""Floating-point instructions, and conversions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from .faults import unknown_instruction
from .meaning import Meaning, allow
from .rounding import (
    FORMATS,
    TO_INTEGER,
    directed,
    error_signs,
    fma64,
    greatest,
    narrow,
    sum_for_narrowing,
    to_odd,
    two_sum,
    widen,
)
from .types import FLOATS, INTEGERS, PAIRS, TYPES, Array, join, raw, width

_MODES = ("rn", "rz", "rm", "rp")

# An approximate instruction gives the nearest value, which is within any bound that PTX states.
_FUNCTIONS: dict[str, tuple[int, Callable[..., Array]]] = {
    "add": (2, np.add),
    "sub": (2, np.subtract),
    "mul": (2, np.multiply),
    "div": (2, np.divide),
    "fma": (3, fma64),
    "sqrt": (1, np.sqrt),
    "rcp": (1, np.reciprocal),
    "rsqrt": (1, lambda x: 1 / np.sqrt(x)),
    "ex2": (1, np.exp2),
    "lg2": (1, np.log2),
    "sin": (1, np.sin),
    "cos": (1, np.cos),
    "tanh": (1, np.tanh),
    "neg": (1, np.negative),
    "abs": (1, np.abs),
    "copysign": (2, lambda sign, magnitude: np.copysign(magnitude, sign)),
    "min": (2, lambda a, b: np.where((a < b) | (b != b) | (a == b) & np.signbit(a), a, b)),
    "max": (2, lambda a, b: np.where((a > b) | (b != b) | (a == b) & np.signbit(b), a, b)),
}

_EXCESS: dict[str, Callable[..., Fraction]] = {
    "add": lambda result, a, b: a + b - result,
    "sub": lambda result, a, b: a - b - result,
    "mul": lambda result, a, b: a * b - result,
    "div": lambda result, a, b: a / b - result,
    "fma": lambda result, a, b, c: a * b + c - result,
    "sqrt": lambda result, a: a - result * result,
    "rcp": lambda result, a: 1 / a - result,
}
"""Functions whose sign tells whether the exact value is above or below the result."""

_TERMS: dict[str, Callable[..., tuple[Array, Array]]] = {
    "add": lambda a, b: (a, b),
    "sub": lambda a, b: (a, -b),
    "fma": lambda a, b, c: (a * b, c),
}
"""The two terms of each instruction that is a sum. For narrow floats, f64 holds them exactly."""

_CLASSES: dict[str, Callable[[Array, float], Array]] = {
    "finite": lambda x, tiny: np.isfinite(x),
    "infinite": lambda x, tiny: np.isinf(x),
    "number": lambda x, tiny: x == x,
    "notanumber": lambda x, tiny: x != x,
    "normal": lambda x, tiny: np.isfinite(x) & ((np.abs(x) >= tiny) | (x == 0)),
    "subnormal": lambda x, tiny: (np.abs(x) < tiny) & (x != 0),
}


def float_meaning(name: str, flags: Sequence[str], type_: str) -> Meaning:
    if name == "testp" and len(flags) == 1 and flags[0] in _CLASSES:
        test = _CLASSES[flags[0]]
        return Meaning("pred", [type_], lambda x: test(widen(x, type_), _least_normal(type_)))
    name = "fma" if name == "mad" else name
    if name not in _FUNCTIONS:
        raise unknown_instruction()
    allow(
        flags, *(_MODES if name in _EXCESS else ()), "ftz", "sat", "relu", "NaN", "approx", "full"
    )
    arity, function = _FUNCTIONS[name]
    mode = next((flag for flag in flags if flag in _MODES), "rn")
    if type_ in ("f32", "f64") and set(flags) <= {"rn"} and name != "fma":
        return Meaning(type_, [type_] * arity, function)
    read, finish = operand(flags, type_), _finisher(flags, type_, mode)

    def compute(*values: Array) -> Array:
        values = tuple(map(read, values))
        if name in _TERMS and type_ != "f64":
            result = sum_for_narrowing(*_TERMS[name](*values))
        else:
            result = function(*values)
        if type_ == "f64" and mode != "rn":
            result = directed(result, error_signs(_EXCESS[name], result, *values), mode)
        if name in _TERMS and mode == "rm":  # Terms that cancel give -0 in this direction only.
            a, b = _TERMS[name](*values)
            result = np.where((result == 0) & (np.signbit(a) | np.signbit(b)), -0.0, result)
        if "NaN" in flags:
            result = np.where(np.isnan(values[0]) | np.isnan(values[1]), np.nan, result)
        return finish(result)

    return Meaning(type_, [type_] * arity, compute)


def operand(flags: Sequence[str], type_: str) -> Callable[[Array], Array]:
    """Reads a float as an f64."""
    if "ftz" in flags:
        return lambda value: widen(_flushed(value, type_), type_)
    return lambda value: widen(value, type_)


def _least_normal(type_: str) -> float:
    return 2.0 ** (1 - FORMATS[type_][1])


def _flushed(value: Array, type_: str) -> Array:
    is_tiny = np.abs(widen(value, type_)) < _least_normal(type_)
    return np.where(is_tiny, raw(value) & 1 << width(type_) - 1, raw(value)).view(value.dtype)


def _finisher(flags: Sequence[str], type_: str, mode: str) -> Callable[[Array], Array]:
    """Makes a result of an f64."""

    def finish(x: Array) -> Array:
        if "sat" in flags:
            x = np.where(x > 0, np.minimum(x, 1), 0.0)
        if "relu" in flags:
            x = np.where(x <= 0, 0.0, x)
        if "satfinite" in flags:
            x = np.clip(x, -greatest(type_), greatest(type_))
        result = narrow(x, type_, mode)
        return _flushed(result, type_) if "ftz" in flags else result

    return finish


def pair_conversion(flags: Sequence[str], type_: str, source: str) -> Meaning:
    if source != "f32" or PAIRS[type_] not in FLOATS:
        raise unknown_instruction()
    convert = conversion(flags, PAIRS[type_], source).function

    def half(x: Array) -> Array:
        return np.where(x != x, np.uint16(0x7FFF), raw(convert(x)))

    return Meaning(type_, [source] * 2, lambda high, low: join(half(low), half(high)))


def conversion(flags: Sequence[str], type_: str, source: str) -> Meaning:
    if not {type_, source} <= {*INTEGERS, *FLOATS}:
        raise unknown_instruction()
    allow(flags, *TO_INTEGER, *(f"{mode}i" for mode in _MODES), "ftz", "sat", "relu", "satfinite")
    rounding = next((flag for flag in flags if flag.removesuffix("i") in TO_INTEGER), "rn")
    mode, dtype = rounding.removesuffix("i"), TYPES[type_]
    keeping = [flag for flag in flags if flag != "ftz"]  # In a conversion it is only for f32.
    read = operand(flags if source == "f32" else keeping, source)
    finish = _finisher(flags if type_ == "f32" else keeping, type_, mode)

    def integer_to_integer(x: Array) -> Array:
        if "sat" in flags:
            old, new = np.iinfo(x.dtype), np.iinfo(dtype)
            x = np.clip(x, max(old.min, new.min), min(old.max, new.max))
        return x.astype(dtype)

    def integer_to_float(x: Array) -> Array:
        if x.itemsize < 8:
            return finish(x.astype(np.float64))
        low = x & 0xFFFFFFFF
        parts = two_sum((x - low).astype(np.float64), low.astype(np.float64))
        return finish(directed(*parts, mode) if type_ == "f64" else to_odd(*parts))

    def float_to_integer(value: Array) -> Array:
        x, limits = TO_INTEGER[mode](read(value)), np.iinfo(dtype)
        result = np.maximum(x, limits.min).astype(dtype)
        result[x >= limits.max + 1] = limits.max
        gives_top_bit = source == "f64" or limits.bits == 64
        raw(result)[x != x] = 1 << limits.bits - 1 if gives_top_bit else 0
        return result

    def float_to_float(value: Array) -> Array:
        return finish(read(value) if rounding == mode else TO_INTEGER[mode](read(value)))

    def float_to_tf32(value: Array) -> Array:
        # `rna` only drops a NaN's low bits, which can make it an infinity.
        nan = (raw(value) if mode == "rna" else np.uint32(0x7FFFFFFF)) & 0xFFFFE000
        return np.where(value != value, nan, raw(float_to_float(value)))

    if (type_, source) == ("tf32", "f32"):
        return Meaning(type_, [source], float_to_tf32)
    if source in FLOATS:
        return Meaning(type_, [source], float_to_float if type_ in FLOATS else float_to_integer)
    return Meaning(type_, [source], integer_to_float if type_ in FLOATS else integer_to_integer)
