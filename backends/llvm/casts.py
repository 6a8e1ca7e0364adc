"""Conversions between element types, as `scalar.functions.cast` defines them."""

from __future__ import annotations

from ...dialects.core.types.dtypes import DType
from .builder import Builder
from .values import I1, Value, constant, register_element

HALVES = (DType.F16, DType.BF16)

_F64_DIGITS = 53
_F32_INFINITY = 0x7F800000
_F16_INFINITY = 0x7C00
_F16_DROPPED_BITS = 23 - 10
_F16_EXPONENT_SHIFT = 127 - 15


def cast(code: Builder, value: Value, source: DType, dtype: DType) -> Value:
    if source is dtype:
        return value
    if source in HALVES:
        widen = _from_f16 if source is DType.F16 else _from_bf16
        return cast(code, widen(code, value), DType.F32, dtype)
    if dtype in HALVES:
        narrow = _to_f16 if dtype is DType.F16 else _to_bf16
        return narrow(code, _to_f32_rounding_to_odd(code, value, source))
    if dtype is DType.BOOL:
        return code.compare("fcmp une" if source.is_float else "icmp ne", value, 0)
    if source.is_float and not dtype.is_float:
        return _saturate(code, value, dtype)
    return code.convert(_opcode(source, dtype), value, register_element(dtype))


def _opcode(source: DType, dtype: DType) -> str:
    if source.is_float:
        return "fpext" if source.bits < dtype.bits else "fptrunc"
    if dtype.is_float:
        return "sitofp" if source.is_signed else "uitofp"
    return "trunc" if source.bits > dtype.bits else "sext" if source.is_signed else "zext"


def _saturate(code: Builder, value: Value, dtype: DType) -> Value:
    """`llvm.fptosi.sat` means the same, but goes one lane at a time on x86."""
    low, high = dtype.limits
    opcode, element = "fptosi" if dtype.is_signed else "fptoui", register_element(dtype)
    if dtype.bits <= 16:
        # Both limits are exact floats, so one max and one min do it. The max turns NaN into `low`.
        if dtype.is_signed:
            value = code.select(code.compare("fcmp uno", value, value), 0, value)
        value = code.select(code.compare("fcmp ule", value, low), low, value)
        value = code.select(code.compare("fcmp uge", value, high), high, value)
        return code.convert(opcode, value, element)
    result = code.convert(opcode, value, element)
    result = code.select(code.compare("fcmp oge", value, high + 1), high, result)
    result = code.select(code.compare("fcmp ole", value, low), low, result)
    return code.select(code.compare("fcmp uno", value, value), 0, result)


def _from_bf16(code: Builder, bits: Value) -> Value:
    wide = code.binary("shl", code.convert("zext", bits, "i32"), 16)
    return code.convert("bitcast", wide, "float")


def _to_bf16(code: Builder, value: Value) -> Value:
    bits = code.convert("bitcast", value, "i32")
    quiet_nan = code.binary("or", code.binary("lshr", bits, 16), 0x40)
    is_nan = code.compare("fcmp uno", value, value)
    return code.convert("trunc", code.select(is_nan, quiet_nan, round_off(code, bits, 16)), "i16")


def _from_f16(code: Builder, bits: Value) -> Value:
    if code.machine.converts_f16:
        return code.convert("fpext", code.convert("bitcast", bits, "half"), "float")
    wide = code.convert("zext", bits, "i32")
    magnitude = code.binary("and", wide, 0x7FFF)
    moved = code.binary("shl", magnitude, _F16_DROPPED_BITS)
    # Scaling corrects the exponent's bias, and makes subnormal numbers normal.
    scaled = code.binary("fmul", code.convert("bitcast", moved, "float"), 2.0**_F16_EXPONENT_SHIFT)
    result = code.select(
        code.compare("icmp uge", magnitude, _F16_INFINITY),
        code.binary("or", moved, _F32_INFINITY),
        code.convert("bitcast", scaled, "i32"),
    )
    sign = code.binary("shl", code.binary("and", wide, 0x8000), 16)
    return code.convert("bitcast", code.binary("or", result, sign), "float")


def _to_f16(code: Builder, value: Value) -> Value:
    if code.machine.converts_f16:
        return code.convert("bitcast", code.convert("fptrunc", value, "half"), "i16")
    magnitude = code.intrinsic("fabs", value)
    rebiased = code.binary(
        "sub", code.convert("bitcast", magnitude, "i32"), _F16_EXPONENT_SHIFT << 23
    )
    normal = round_off(code, rebiased, _F16_DROPPED_BITS)
    result = code.intrinsic("umin", normal, constant(normal.type, _F16_INFINITY))
    # In f32, the last bit of 0.5 is worth the least subnormal f16. So adding 0.5 leaves the rounded
    # f16 in the low bits.
    subnormal = code.convert("bitcast", code.binary("fadd", magnitude, 0.5), "i32")
    result = code.select(code.compare("fcmp olt", magnitude, 2.0**-14), subnormal, result)
    result = code.select(code.compare("fcmp uno", value, value), _F16_INFINITY | 0x200, result)
    high = code.binary("lshr", code.convert("bitcast", value, "i32"), 16)
    return code.convert("trunc", code.binary("or", result, code.binary("and", high, 0x8000)), "i16")


def round_off(code: Builder, bits: Value, dropped: int) -> Value:
    """Shift right, rounding to the nearest and ties to even."""
    is_odd = code.binary("and", code.binary("lshr", bits, dropped), 1)
    biased = code.binary("add", code.binary("add", bits, (1 << dropped - 1) - 1), is_odd)
    return code.binary("lshr", biased, dropped)


def _to_f32_rounding_to_odd(code: Builder, value: Value, source: DType) -> Value:
    """Convert to f32, and set the last bit if that was inexact.

    Rounding this to 16 bits gives the same as rounding the original value once.
    """
    if source is DType.F32 or source.bits <= 16:
        return cast(code, value, source, DType.F32)
    if source.is_integer and source.bits == 64:
        lost = (1 << 64 - _F64_DIGITS) - 1
        sticky = code.binary("add", code.binary("and", value, lost), lost)
        odd = code.binary("and", code.binary("or", value, sticky), ~lost)
        magnitude = code.intrinsic("abs", value, constant(I1, False)) if source.is_signed else value
        value = code.select(code.compare("icmp ult", magnitude, 1 << _F64_DIGITS), value, odd)
    value = cast(code, value, source, DType.F64)
    nearest = code.convert("fptrunc", value, "float")
    back = code.convert("fpext", nearest, "double")
    went_up = code.compare("fcmp ogt", code.intrinsic("fabs", back), code.intrinsic("fabs", value))
    is_inexact = code.compare("fcmp one", back, value)
    bits = code.convert("bitcast", nearest, "i32")
    truncated = code.binary("sub", bits, code.convert("zext", went_up, "i32"))
    odd = code.binary("or", truncated, code.convert("zext", is_inexact, "i32"))
    return code.convert("bitcast", odd, "float")
