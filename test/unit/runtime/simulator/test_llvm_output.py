"""Whatever instructions LLVM picks for an operation, the simulator gives numpy's result."""

import re

import ml_dtypes
import numpy as np
import pytest
from support.loop_programs import assert_same
from support.ptx_programs import from_llvm, launch

FLOATS = {"half": np.float16, "bfloat": ml_dtypes.bfloat16, "float": np.float32, "double": float}
INTEGERS = {f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)}
COUNT = 256


def unsigned(x):
    return x.view(f"u{x.itemsize}")


def nonzero(b):
    return b & 0x3F | 1


def amount(b):
    return b & 8 * b.itemsize - 1


def saturated(x, dtype):
    limits = np.iinfo(dtype)
    clipped = [0 if n != n else int(min(max(n, limits.min), limits.max)) for n in map(float, x)]
    return np.array(clipped, dtype)


def bit_by_bit(function):
    return lambda a, b: [function(f"{n:0{8 * a.itemsize}b}") for n in unsigned(a).tolist()]


# T is the type, B its i1, R the result's, N(...) a constant, and $ calls an intrinsic.
ON_INTEGERS = {
    "add T %a, %b": np.add,
    "mul T %a, %b": np.multiply,
    "sub T zeroinitializer, %a": lambda a, b: -a,
    "sdiv T %a, %nonzero": lambda a, b: (a - np.fmod(a, nonzero(b))) // nonzero(b),
    "srem T %a, %nonzero": lambda a, b: np.fmod(a, nonzero(b)),
    "udiv T %a, %nonzero": lambda a, b: unsigned(a) // unsigned(nonzero(b)),
    "urem T %a, N(7)": lambda a, b: unsigned(a) % 7,
    "sdiv T %a, N(7)": lambda a, b: (a - np.fmod(a, 7)) // 7,
    "shl T %a, %amount": lambda a, b: a << amount(b),
    "ashr T %a, %amount": lambda a, b: a >> amount(b),
    "lshr T %a, %amount": lambda a, b: unsigned(a) >> unsigned(amount(b)),
    "%0 = lshr T %a, N(3); and T %0, N(15)": lambda a, b: a >> 3 & 15,
    "$smin(T %a, T %b)": np.minimum,
    "$umax(T %a, T %b)": lambda a, b: np.maximum(unsigned(a), unsigned(b)),
    "$abs(T %a, i1 false)": lambda a, b: np.abs(a),
    "$ctpop(T %a)": bit_by_bit(lambda bits: bits.count("1")),
    "$ctlz(T %a, i1 false)": bit_by_bit(lambda bits: len(bits) - len(bits.lstrip("0"))),
    "$cttz(T %a, i1 false)": bit_by_bit(lambda bits: len(bits) - len(bits.rstrip("0"))),
    "$fshl(T %a, T %a, T N(3))": lambda a, b: unsigned(a) << 3 | unsigned(a) >> 8 * a.itemsize - 3,
    "$usub.sat(T %a, T %b)": lambda a, b: np.where(unsigned(a) > unsigned(b), a - b, 0),
    "%0 = icmp slt T %a, %b; sext B %0 to T": lambda a, b: -1 * (a < b),
    "%0 = icmp uge T %a, %b; zext B %0 to T": lambda a, b: unsigned(a) >= unsigned(b),
    "%0 = trunc T %a to B; select B %0, T %a, T %b": lambda a, b: np.where(a & 1, a, b),
}

ON_FLOATS = {
    "fadd T %a, %b": np.add,
    "fsub T %a, %b": np.subtract,
    "fmul T %a, %b": np.multiply,
    "fdiv T %a, %b": np.divide,
    "fdiv T N(1.0), %a": lambda a, b: 1 / a,
    "fneg T %a": lambda a, b: -a,
    "$fabs(T %a)": lambda a, b: np.abs(a),
    "$sqrt(T %a)": lambda a, b: np.sqrt(a),
    "$floor(T %a)": lambda a, b: np.floor(a),
    "$ceil(T %a)": lambda a, b: np.ceil(a),
    "$trunc(T %a)": lambda a, b: np.trunc(a),
    "$rint(T %a)": lambda a, b: np.rint(a),
    "$fma(T %a, T %b, T N(-0.0))": np.multiply,
    "$copysign(T %a, T %b)": np.copysign,
    "$minnum(T %a, T %b)": np.fmin,
    "$maximum(T %a, T %b)": np.maximum,
    "%0 = fcmp olt T %a, %b; select B %0, T %a, T %b": lambda a, b: np.where(a < b, a, b),
    "%0 = fcmp uge T %a, %b; uitofp B %0 to T": lambda a, b: ~(a < b),
    "%0 = fcmp one T %a, %b; uitofp B %0 to T": lambda a, b: (a < b) | (a > b),
    "%0 = fcmp uno T %a, %b; uitofp B %0 to T": lambda a, b: np.isnan(a) | np.isnan(b),
}


def samples(type_):
    dtype, random = np.dtype((INTEGERS | FLOATS)[type_]), np.random.default_rng(0)
    if type_ in INTEGERS:
        edges = [0, 1, -1, np.iinfo(dtype).min, np.iinfo(dtype).max]
        x = np.frombuffer(random.bytes(2 * COUNT * dtype.itemsize), dtype).copy()
    else:
        edges = [0.0, -0.0, 2.5, np.inf, -np.inf, np.nan, ml_dtypes.finfo(dtype).smallest_subnormal]
        x = (random.standard_normal(2 * COUNT) * 4.0 ** random.integers(-6, 6, 2 * COUNT)).astype(
            dtype
        )
    x[::3] = random.choice(np.array(edges, dtype), len(x[::3]))
    return np.split(x, 2)


def check(type_, lanes, architecture, cases):
    """`cases` has the lines of each operation, its result's type, and its meaning."""

    def vector(element):
        return f"<{lanes} x {element}>" if lanes > 1 else element

    def spelled(line, result):
        line = re.sub(r"N\((.*?)\)", rf"splat ({type_} \1)" if lanes > 1 else r"\1", line)
        line = line.replace("$", f"call {vector(result)} @llvm.")
        return (
            line.replace("T", vector(type_)).replace("B", vector("i1")).replace("R", vector(result))
        )

    a, b = samples(type_)
    lines = [f"%{x} = load T, ptr %{x}.own" for x in "ab"]
    lines[:0] = [f"%{x}.own = getelementptr T, ptr %{x}s, i32 %t" for x in "ab"]
    if type_ in INTEGERS:
        lines += ["%low = and T %b, N(63)", "%nonzero = or T %low, N(1)"]
        lines += [f"%amount = and T %b, N({8 * a.itemsize - 1})"]
    lines = [spelled(line, type_) for line in lines]
    for n, (operation, result, _) in enumerate(cases):
        *steps, last = operation.replace("%0", f"%step{n}").split("; ")
        steps += [f"%r{n} = {last}", f"%own{n} = getelementptr R, ptr %y{n}, i32 %t"]
        lines += [spelled(line, result) for line in (*steps, f"store R %r{n}, ptr %own{n}")]
    outputs = [np.empty(COUNT, (INTEGERS | FLOATS)[result]) for _, result, _ in cases]
    parameters = ", ".join(f"ptr %y{n}" for n in range(len(cases)))
    start = f"define ptx_kernel void @k(ptr %as, ptr %bs, {parameters}) {{"
    text = [start, "%t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()", *lines, "ret void }"]
    launch(from_llvm("\n".join(text), architecture), [a, b], outputs, threads=COUNT // lanes)
    with np.errstate(all="ignore"):
        for (operation, _, meaning), actual in zip(cases, outputs, strict=True):
            assert_same(actual, np.array(meaning(a, b)).astype(actual.dtype), operation)


def casts(source):
    size = np.dtype((INTEGERS | FLOATS)[source]).itemsize
    for type_, dtype in (INTEGERS | FLOATS).items():
        grows = np.dtype(dtype).itemsize > size
        if source in INTEGERS and type_ in FLOATS:
            yield "sitofp T %a to R", type_, lambda a, b: a
            yield "uitofp T %a to R", type_, lambda a, b: unsigned(a)
        elif source in FLOATS and type_ in INTEGERS:
            yield "$fptosi.sat(T %a)", type_, lambda a, b, dtype=dtype: saturated(a, dtype)
        elif source in INTEGERS and grows:
            yield "sext T %a to R", type_, lambda a, b: a
            yield "zext T %a to R", type_, lambda a, b: unsigned(a)
        elif np.dtype(dtype).itemsize != size:
            opcode = "trunc" if source in INTEGERS else "fpext" if grows else "fptrunc"
            yield f"{opcode} T %a to R", type_, lambda a, b: a


@pytest.mark.parametrize(("lanes", "architecture"), [(1, "sm_80"), (4, "sm_80"), (4, "sm_90")])
@pytest.mark.parametrize("type_", INTEGERS | FLOATS)
def test_operations_and_casts(type_, lanes, architecture):
    table = ON_INTEGERS if type_ in INTEGERS else ON_FLOATS
    operations = [(operation, type_, meaning) for operation, meaning in table.items()]
    check(type_, lanes, architecture, [*operations, *casts(type_)])
