"""Every scalar function and cast, on every type, against its definition in numpy."""

import numpy as np
import pytest
from support.loop_programs import RUNNABLE, assembly_for, assert_same, one_kernel, run, tile
from xdsl.utils.exceptions import VerifyException

from braze.backends.cpu import assembly
from braze.dialects.core.types.dtypes import DType
from braze.dialects.scalar import FUNCTIONS
from braze.dialects.scalar.functions import cast
from braze.dialects.targets.target import NAMED_TARGETS

FROM_LIBM = {"pow", "exp", "log", "tanh", "sigmoid", "erf", "sin", "cos", "atan", "logaddexp"}
LANES = 3  # so that every register has padding


def edge_values(dtype):
    if dtype is DType.BOOL:
        return np.array([False, True, True])
    if dtype.is_integer:
        low, high = dtype.limits
        numbers = [0, 1, 2, 7, -1, -7, dtype.bits - 1, dtype.bits, low, low + 1, high, high - 1]
        return np.array([n % 2**64 for n in numbers], np.uint64).astype(dtype.numpy)
    limits = [2.0**bits * sign for bits in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1)]
    small = [0.0, -0.0, 0.5, -0.75, 1, 1.5, -2.5, 3, 255.5, 2.0**-20, 2.0**-140]
    with np.errstate(over="ignore"):
        return np.array([*small, *limits, np.inf, -np.inf, np.nan]).astype(dtype.numpy)


def mapping(operands, results, count, lanes, target):
    """Load a tile of each operand, and store each of `results`: name -> (operation, dtype)."""
    lines = [f"%t{n} = loop.load %{n}[%i * {lanes}] : {tile(1, lanes, t)}" for n, t in operands]
    for name, (operation, dtype) in results.items():
        lines.append(f"%t{name} = {operation} : {tile(1, lanes, dtype)}")
        lines.append(f"loop.store %{name}[%i * {lanes}], %t{name}")
    return one_kernel(
        {name: f"{dtype}[{count}]" for name, dtype in operands},
        {name: f"{dtype}[{count}]" for name, (_, dtype) in results.items()},
        f"loop.for %i = 0 to {count // lanes} {{ {' '.join(lines)} }}",
        target,
    )


def operands_of(function):
    return ["m", "a", "b"] if function.name == "select" else ["a", "b", "c"][: function.arity]


def result_dtype(function, dtype):
    try:
        return function.result_dtype(
            [DType.BOOL if n == "m" else dtype for n in operands_of(function)]
        )
    except VerifyException:
        return None


def everything(dtype, count, lanes, target):
    """All the functions of a type, and then its cast to every type."""
    functions = [function for function in FUNCTIONS.values() if result_dtype(function, dtype)]
    results = {
        f.name: (
            f"scalar.{f.name} {', '.join(f'%t{n}' for n in operands_of(f))}",
            result_dtype(f, dtype),
        )
        for f in functions
    }
    results |= {f"to_{other}": ("scalar.cast %ta", other) for other in DType}
    operands = [("a", dtype), ("b", dtype), ("c", dtype), ("m", DType.BOOL)]
    return functions, mapping(operands, results, count, lanes, target)


@pytest.mark.parametrize("dtype", DType, ids=str)
@pytest.mark.parametrize(("target", "lanes"), [("256", 1), ("256", LANES), ("baseline", LANES)])
def test_functions_and_casts(dtype, target, lanes):
    values = edge_values(dtype)
    a, b = np.repeat(values, len(values)), np.tile(values, len(values))
    inputs = {"a": a, "b": b, "c": np.roll(b, 5), "m": np.arange(a.size) % 2 == 0}
    functions, module = everything(dtype, a.size, lanes, RUNNABLE[target])
    outputs = run(module, **inputs)
    for function, actual in zip(functions, outputs, strict=False):
        expected = function.evaluate(*(inputs[name] for name in operands_of(function)))
        if function.name in FROM_LIBM:
            precision = {"f16": 2**-10, "bf16": 2**-7, "f32": 2**-22, "f64": 2**-51}[str(dtype)]
            np.testing.assert_allclose(
                actual.astype(float),
                expected.astype(float),
                precision,
                1e-38,
                err_msg=function.name,
            )
        else:
            assert_same(actual, expected, function.name)
    for other, actual in zip(DType, outputs[len(functions) :], strict=True):
        assert_same(actual, cast(a, other), f"cast to {other}")


@pytest.mark.parametrize("name", ["x86-64-v4", "aarch64"])
@pytest.mark.parametrize("dtype", [DType.BOOL, DType.I8, DType.U64, DType.F16, DType.BF16], ids=str)
def test_other_targets_need_no_compiler_runtime(dtype, name):
    text = assembly_for(everything(dtype, 48, LANES, NAMED_TARGETS[name])[1], name)
    assert not any(stem in text for stem in ("__extend", "__trunc", "__fix", "__float", "__gnu"))


@pytest.mark.parametrize("target", ["256", "baseline"])
@pytest.mark.parametrize("half", [DType.F16, DType.BF16], ids=str)
def test_every_half_widens_and_every_tie_rounds(half, target):
    halves = np.arange(1 << 16, dtype=np.uint16).view(half.numpy)
    with np.errstate(all="ignore"):
        exact = halves.astype(np.float64)
        ties = (exact + np.roll(exact, 1)) / 2
        nudges = np.random.default_rng(0).choice([0, 2.0**-22, -(2.0**-22), 2.0**-40], ties.size)
        doubles = ties * (1 + nudges)
        floats = doubles.astype(np.float32)
    results = {
        "wide": ("scalar.cast %th", DType.F32),
        "from_float": ("scalar.cast %tf", half),
        "from_double": ("scalar.cast %td", half),
    }
    operands = [("h", half), ("f", DType.F32), ("d", DType.F64)]
    outputs = run(
        mapping(operands, results, 1 << 16, 8, RUNNABLE[target]), h=halves, f=floats, d=doubles
    )
    expected = [cast(halves, DType.F32), cast(floats, half), cast(doubles, half)]
    for name, actual, wanted in zip(results, outputs, expected, strict=True):
        assert_same(actual, wanted, name)


@pytest.mark.parametrize("dtype", [DType.I32, DType.I64, DType.U64], ids=str)
def test_an_integer_rounds_to_bf16_once(dtype):
    above_a_tie = (1 << dtype.bits - 2) + (1 << dtype.bits - 10) + 1
    x = np.array([above_a_tie, -above_a_tie, above_a_tie - 1, 259]).astype(dtype.numpy)
    module = mapping([("x", dtype)], {"y": ("scalar.cast %tx", DType.BF16)}, 4, 4, RUNNABLE["256"])
    (y,) = run(module, x=x)
    up, down = above_a_tie - 1 + (1 << dtype.bits - 10), 1 << dtype.bits - 2
    assert y.astype(float).tolist() == [up, -up if dtype.is_signed else 3 * down, down, 260]


def with_constant(function, dtype, number, target=RUNNABLE["256"]):
    body = f"""
        %c = scalar.constant {dtype} {number} : {dtype}
        %t = loop.load %x[0] : vector<1x12x{dtype}>
        %r = scalar.{function} %t, %c : vector<1x12x{dtype}>
        loop.store %y[0], %r"""
    return one_kernel({"x": f"{dtype}[12]"}, {"y": f"{dtype}[12]"}, body, target)


@pytest.mark.parametrize(
    ("function", "dtype", "number"),
    [
        *(("max", DType.F32, n) for n in ("nan", "-inf", "1.0e-45")),
        *(("min", DType.F64, n) for n in ("nan", "1.0e+300")),
        ("add", DType.F16, "0.5"),
        *(("div", DType.I32, n) for n in ("0", "-1", "7")),
        ("rem", DType.U8, "255"),
    ],
    ids=str,
)
def test_a_constant_operand(function, dtype, number):
    x = edge_values(dtype)[-12:]
    constant = np.array(float(number)).astype(dtype.numpy)
    (y,) = run(with_constant(function, dtype, number), x=x)
    assert_same(y, FUNCTIONS[function].evaluate(x, constant))


def test_max_with_a_number_is_one_instruction():
    text = assembly(with_constant("max", DType.F32, "6.0", NAMED_TARGETS["x86-64-v4"]))
    assert text.count("vmaxps") == 1
    assert "vcmp" not in text


def test_any_nonzero_byte_is_true():
    results = {"y": ("scalar.cast %tx", DType.I32), "z": ("scalar.not %tx", DType.BOOL)}
    module = mapping([("x", DType.BOOL)], results, 4, 4, RUNNABLE["256"])
    y, z = run(module, x=np.array([0, 1, 2, 128], np.uint8).view(bool))
    assert y.tolist() == [0, 1, 1, 1]
    assert z.view(np.uint8).tolist() == [1, 0, 0, 0]
