"""Floating-point instructions in every rounding mode, against exact fractions."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support.ptx_programs import apply

TYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "s32": np.int32,
    "s64": np.int64,
    "u8": np.uint8,
    "u64": np.uint64,
}
WHOLE = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}
EXACT = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "fma": lambda a, b, c: a * b + c,
}
COUNT = 160


def rounded(exact, type_, mode):
    info = ml_dtypes.finfo(TYPES[type_])
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    result, sign = WHOLE[mode](exact / step) * step, 1 if exact > 0 else -1
    if abs(result) <= Fraction(float(info.max)):
        return float(result)
    return sign * (math.inf if mode in ("rn", "rp" if sign > 0 else "rm") else float(info.max))


def samples(type_, seed):
    """Any bits, numbers near one, and numbers with few bits set, which make ties."""
    random, dtype = np.random.default_rng(seed), np.dtype(TYPES[type_])
    x = np.frombuffer(random.bytes(COUNT * dtype.itemsize), dtype).copy()
    if dtype.kind in "iu":
        x[::2] = (1 << random.integers(8 * dtype.itemsize - 1, size=(3, COUNT // 2))).sum(axis=0)
        return x
    powers = random.integers(ml_dtypes.finfo(dtype).nmant + 1, size=(2, COUNT // 2))
    x[::2] = random.choice([-1, 1], COUNT // 2) * (1 + (0.5**powers).sum(axis=0))
    x[1::4] = 100 * random.standard_normal(COUNT // 4)
    with np.errstate(invalid="ignore"):
        return np.where(np.isfinite(x) & (x != 0), x, dtype.type(1))


def fractions(x):
    return [Fraction(int(each) if x.dtype.kind in "iu" else float(each)) for each in x]


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize(
    ("type_", "mode"),
    [("f16", "rn"), ("bf16", "rn"), *((t, mode) for t in ("f32", "f64") for mode in WHOLE)],
)
def test_arithmetic_is_rounded_once(name, type_, mode):
    operands = [samples(type_, seed) for seed in range(3 if name == "fma" else 2)]
    exact = map(EXACT[name], *map(fractions, operands))
    result = apply(f"{name}.{mode}.{type_}", TYPES[type_], *operands)
    assert list(map(float, result)) == [rounded(each, type_, mode) for each in exact]


@pytest.mark.parametrize("mode", WHOLE)
@pytest.mark.parametrize("source", TYPES)
@pytest.mark.parametrize("type_", ["f16", "bf16", "f32", "f64"])
def test_conversions_to_floats(type_, source, mode):
    x = samples(source, 0)
    result = apply(f"cvt.{mode}.{type_}.{source}", TYPES[type_], x)
    assert list(map(float, result)) == [rounded(each, type_, mode) for each in fractions(x)]


@pytest.mark.parametrize("mode", WHOLE)
@pytest.mark.parametrize("source", ["f16", "f32", "f64"])
@pytest.mark.parametrize("type_", ["u8", "s32", "s64", "u64"])
def test_conversions_to_integers_saturate(type_, source, mode):
    x, limits = samples(source, 0), np.iinfo(TYPES[type_])
    expected = [min(max(WHOLE[mode](each), limits.min), limits.max) for each in fractions(x)]
    assert apply(f"cvt.{mode}i.{type_}.{source}", TYPES[type_], x).tolist() == expected


@pytest.mark.parametrize("type_", ["f32", "f64"])
def test_square_roots_round_down_and_up(type_):
    x = np.abs(samples(type_, 0))
    down, up = (apply(f"sqrt.{mode}.{type_}", x.dtype, x) for mode in ("rm", "rp"))
    for low, square, high in zip(*map(fractions, (down, x, up)), strict=True):
        assert low**2 < square < high**2 or low**2 == square == high**2
    assert (up <= np.nextafter(down, np.inf)).all()


NAN, INF, TINY = math.nan, math.inf, 2.0**-140


@pytest.mark.parametrize(
    ("opcode", "operands", "expected"),
    [
        # An f64 would round these sums to a tie, and the tie would then go the wrong way.
        ("fma.rn.f32", [2**-24 + 2**-47, 1 - 2**-23, 1 + 2**-23], 1 + 2**-23),
        ("fma.rn.f32", [2**-75 + 2**-98, 2**-75 - 2**-98, 2**-127 + 2**-149], 2**-127 + 2**-149),
        ("fma.rn.f64", [1 + 2**-52, 1 - 2**-52, -1], -(2.0**-104)),
        ("fma.rn.f64", [2.0**1000, 2.0**24, -(2.0**1023)], 2.0**1023),
        ("fma.rn.f64", [2.0**1000, 2.0**1000, -INF], -INF),
        ("fma.rn.f64", [-0.0, 1, -0.0], -0.0),
        ("fma.rn.f64", [0, INF, 1], NAN),
        ("add.rn.f32", [1, -1], 0.0),
        ("add.rm.f32", [1, -1], -0.0),
        ("div.rz.f64", [1, 0], INF),
        ("mul.rn.f32", [-TINY, 2], -2 * TINY),
        ("mul.rn.ftz.f32", [-TINY, 2.0**100], -0.0),
        ("add.sat.f32", [NAN, 1], 0.0),
        ("min.f32", [NAN, 1], 1),
        ("max.f32", [1, NAN], 1),
        ("max.NaN.f32", [1, NAN], NAN),
        ("min.f32", [0.0, -0.0], -0.0),
        ("max.f64", [-0.0, 0.0], 0.0),
        ("copysign.f32", [-1, 2], -2),
        ("cvt.rni.f32.f32", [-0.5], -0.0),
        ("cvt.rna.tf32.f32", [1 + 2**-11], 1 + 2**-10),
        ("ex2.approx.f32", [-3], 0.125),
    ],
)
def test_corners(opcode, operands, expected):
    dtype = TYPES[opcode.rpartition(".")[2]]
    (result,) = apply(opcode, dtype, *(np.array([operand], dtype) for operand in operands))
    assert repr(float(result)) == repr(float(expected))
