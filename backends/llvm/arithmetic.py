"""The scalar dialect's functions, on one register. No instruction here can trap."""

from __future__ import annotations

import math

from ...dialects.core.types.dtypes import DType
from ...dialects.scalar import FUNCTIONS
from .builder import Builder
from .casts import HALVES, cast, round_off
from .values import I1, Value, constant, listed, poison

_FLOAT_OPCODES = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_FLOAT_INTRINSICS = {
    "abs": "fabs",
    "ceil": "ceil",
    "floor": "floor",
    "fma": "fma",
    "round": "rint",
    "sqrt": "sqrt",
}


def apply(code: Builder, name: str, dtype: DType, *operands: Value) -> Value:
    """`dtype` is that of the last operand. All have the same number of lanes."""
    if name == "select":
        return code.select(*operands)
    if dtype in HALVES:
        # Computing in f32 and then rounding gives the correctly rounded result, except for an fma.
        wide = DType.F64 if name == "fma" else DType.F32
        result = apply(code, name, wide, *(cast(code, value, dtype, wide) for value in operands))
        return result if FUNCTIONS[name].compares else cast(code, result, wide, dtype)
    if name == "relu":
        return apply(code, "max", dtype, operands[0], constant(operands[0].type, 0))
    if FUNCTIONS[name].compares:
        return code.compare(_predicate(name, dtype), *operands)
    if dtype.is_float:
        return _float_function(code, name, *operands)
    return _integer_function(code, name, dtype, *operands)


def _predicate(name: str, dtype: DType) -> str:
    if dtype.is_float:
        return "fcmp une" if name == "ne" else f"fcmp o{name}"
    return f"icmp {'' if name in ('eq', 'ne') else 's' if dtype.is_signed else 'u'}{name}"


def _float_function(code: Builder, name: str, x: Value, *rest: Value) -> Value:
    if name in _FLOAT_OPCODES:
        return code.binary(_FLOAT_OPCODES[name], x, *rest)
    if name in _FLOAT_INTRINSICS:
        return code.intrinsic(_FLOAT_INTRINSICS[name], x, *rest)
    match name:
        case "neg":
            return code.pure(x.type, f"fneg {x}")
        case "min" | "max" if code.machine.has_f32_extremes and x.type.element == "float":
            return code.intrinsic(f"{name}imum", x, *rest)
        case "min" | "max":
            return _float_extreme(code, "fcmp olt" if name == "min" else "fcmp ogt", x, *rest)
        case "round_tf32":
            return _to_11_bits(code, x)
        case "sigmoid":
            one = constant(x.type, 1)
            power = _libm(code, "exp", _float_function(code, "neg", x))
            return code.binary("fdiv", one, code.binary("fadd", one, power))
        case "logaddexp":
            gap = code.intrinsic("fabs", code.binary("fsub", x, *rest))
            gap = code.select(code.compare("fcmp oeq", x, *rest), constant(x.type, 0), gap)
            excess = _libm(code, "log1p", _libm(code, "exp", _float_function(code, "neg", gap)))
            return code.binary("fadd", _float_function(code, "max", x, *rest), excess)
        case _:
            return _libm(code, "fmod" if name == "rem" else name, x, *rest)


def _to_11_bits(code: Builder, x: Value) -> Value:
    integer, dropped = ("i32", 13) if x.type.element == "float" else ("i64", 42)
    bits = code.binary(
        "shl", round_off(code, code.convert("bitcast", x, integer), dropped), dropped
    )
    rounded = code.convert("bitcast", bits, x.type.element)
    return code.select(code.compare("fcmp uno", x, x), math.nan, rounded)


def _float_extreme(code: Builder, beats: str, a: Value, b: Value) -> Value:
    """A min or a max that keeps NaNs.

    x86 has one instruction for the compare and the select, which gives `b` if either is NaN. So
    only a NaN in `a` needs a second select, and a constant goes there.
    """
    if _is_number(b):
        a, b = b, a
    result = code.select(code.compare(beats, a, b), a, b)
    return result if _is_number(a) else code.select(code.compare("fcmp uno", a, a), a, result)


def _is_number(value: Value) -> bool:
    return value.number is not None and not math.isnan(value.number)


def _libm(code: Builder, name: str, *operands: Value) -> Value:
    """Call the C library for each element, in a function of its own to keep the caller small."""
    type_ = operands[0].type
    if not type_.lanes:
        symbol = f"{name}f" if type_.element == "float" else name
        return code.pure(type_, code.declared_call(type_, symbol, operands))
    symbol = f"{name}.{type_.suffix}"
    if symbol not in code.unit.definitions:
        each = Builder(code.unit)
        vectors = [Value(type_, f"%x{number}") for number in range(len(operands))]
        results = [
            _libm(each, name, *(each.extract(vector, lane) for vector in vectors))
            for lane in range(type_.lanes)
        ]
        result = each.pack(results, poison(type_))
        each.define(symbol, vectors, f"internal fastcc {type_}", str(result))
    return code.pure(type_, f"call fastcc {type_} @{symbol}({listed(operands)})")


def _integer_function(code: Builder, name: str, dtype: DType, x: Value, *rest: Value) -> Value:
    match name:
        case "min" | "max":
            return code.intrinsic(f"{'s' if dtype.is_signed else 'u'}{name}", x, *rest)
        case "neg":
            return code.binary("sub", constant(x.type, 0), x)
        case "abs":
            return code.intrinsic("abs", x, constant(I1, False)) if dtype.is_signed else x
        case "not":
            return code.binary("xor", x, -1)
        case "div" | "rem":
            return _divide(code, name, dtype, x, *rest)
        case "shr" if dtype.is_signed:
            most = constant(x.type, dtype.bits - 1)
            return code.binary("ashr", x, code.intrinsic("umin", rest[0], most))
        case "shl" | "shr":
            # Without this mask, NVPTX drops the range test and shifts by the count's low 32 bits.
            count = code.binary("and", rest[0], 63) if dtype.bits == 64 else rest[0]
            shifted = code.binary("shl" if name == "shl" else "lshr", x, count)
            return code.select(code.compare("icmp uge", rest[0], dtype.bits), 0, shifted)
        case _:
            return code.binary(name, x, *rest)


def _divide(code: Builder, name: str, dtype: DType, a: Value, b: Value) -> Value:
    opcode = f"{'s' if dtype.is_signed else 'u'}{name}"
    if b.number is not None and b.number > 0:
        return code.binary(opcode, a, b)
    b = code.pure(b.type, f"freeze {b}")  # Padding lanes are poison, which no guard can test.
    is_zero = code.compare("icmp eq", b, 0)
    # Dividing by -1 can overflow, so it becomes a division of -a by 1.
    if dtype.is_signed:
        negates = code.compare("icmp eq", b, -1)
        a = code.select(negates, _integer_function(code, "neg", dtype, a), a)
        b = code.select(negates, 1, b)
    return code.select(is_zero, 0, code.binary(opcode, a, code.select(is_zero, 1, b)))
