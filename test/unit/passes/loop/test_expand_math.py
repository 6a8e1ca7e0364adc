"""The expanded functions against float64."""

import math

import ml_dtypes
import numpy as np
import pytest

from braze.backends.cpu import host_target
from braze.backends.reference import evaluate
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.verification.verify import verify_module
from braze.dialects.targets.target import set_target
from braze.driver.model import native_model
from braze.passes.loop import formulas
from braze.passes.loop.expand_math import ExpandMath

EXACT = {
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf),
}
# The bounds that docs/guide/numerics.md states.
ULPS = {"exp": 5.2, "log": 1.2, "tanh": 4.9, "sigmoid": 4.8, "erf": 5.6}


def chain(name, size, dtype="f32", length=1):
    buffer, tile = f"!loop.buffer<{dtype}[{size}]>", f"vector<1x{size}x{dtype}>"
    steps = "\n".join(f"%v{n + 1} = scalar.{name} %v{n} : {tile}" for n in range(length))
    return parse_module(f"""
        loop.kernel @k(%x: {buffer}, %y: {buffer}) {{
          %v0 = loop.load %x[0] : {tile}
          {steps}
          loop.store %y[0], %v{length}
        }}
        func.func @main(%x: {buffer}, %y: {buffer}) attributes {{outputs = ["y"]}} {{
          loop.call @k(%x, %y)
          func.return
        }}""")


def expanded(name, x, length=1):
    module = chain(name, x.size, DType.of(x.dtype), length)
    ExpandMath().run(module)
    verify_module(module)
    assert f"scalar.{name}" not in print_ir(module)
    return evaluate(module, {"x": x})[0]


def ulp(exact, dtype):
    """The distance between the floats of `dtype` on either side of a number."""
    info = ml_dtypes.finfo(dtype)
    exponent = np.frexp(np.maximum(np.abs(exact), float(info.smallest_normal)))[1]
    return np.ldexp(float(info.eps), exponent - 1)


def assert_within(ulps, name, x):
    actual = expanded(name, x)
    with np.errstate(all="ignore"):
        exact = EXACT[name](x.astype(np.float64))
        rounded = exact.astype(x.dtype)
        finite = np.isfinite(rounded)
        error = np.abs(actual.astype(np.float64) - exact) / ulp(exact, x.dtype)
    np.testing.assert_array_equal(actual[~finite].astype(float), rounded[~finite].astype(float))
    assert error[finite].max() <= ulps


def floats_between(low, high):
    first, last = np.float32([low, high]).view(np.int32)
    return np.arange(first, last + 1, dtype=np.int32).view(np.float32)


@pytest.mark.parametrize("name", EXACT)
def test_error_over_all_magnitudes(name):
    random = np.random.default_rng(0)
    any_bits = random.integers(0, 2**32, 100_000, np.uint32).view(np.float32)
    common = [random.uniform(-limit, limit, 50_000).astype(np.float32) for limit in (2, 10, 110)]
    assert_within(ULPS[name], name, np.concatenate([any_bits, *common]))


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16], ids=str)
def test_every_narrow_float(name, dtype):
    assert_within(0.51, name, np.arange(2**16, dtype=np.uint16).view(dtype.numpy))


@pytest.mark.parametrize("name", EXACT)
def test_special_values_are_exact(name):
    x = np.float32([0.0, -0.0, np.inf, -np.inf, np.nan, -3e38, -1000, 1e-45, -1e-45])
    with np.errstate(all="ignore"):
        expected = EXACT[name](x.astype(np.float64)).astype(np.float32)
    actual = expanded(name, x)
    np.testing.assert_array_equal(actual, expected)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


def test_exp_overflows_and_underflows_where_it_should():
    edges = [floats_between(88.72, 88.73), floats_between(-103.9, -104.1)]
    assert_within(ULPS["exp"], "exp", np.concatenate(edges))


@pytest.mark.parametrize(
    ("name", "limit"), [("tanh", formulas._TANH_LIMIT), ("erf", formulas._ERF_LIMIT)]
)
def test_fractions_stop_where_they_first_reach_one(name, limit):
    y = expanded(name, floats_between(limit * 0.9, limit))
    assert y[-1] == 1
    assert y[:-1].max() < 1


@pytest.mark.parametrize("name", EXACT)
def test_native_code_gives_the_same_numbers(name):
    special = [0.0, np.inf, -np.inf, np.nan, 1e-40, 88.7, -100, 3e38]
    x = np.float32([*special, *np.linspace(-9, 9, 56)])
    module = chain(name, x.size)
    set_target(module, host_target())
    ExpandMath().run(module)
    np.testing.assert_array_equal(native_model(module, 1).run({"x": x})[0], expanded(name, x))


def test_a_shared_formula_gives_the_same_bits():
    x = np.linspace(-4, 4, 512, dtype=np.float32)
    one_by_one = expanded("tanh", expanded("tanh", expanded("tanh", x)))
    np.testing.assert_array_equal(expanded("tanh", x, length=3), one_by_one)


def test_a_long_chain_holds_its_formula_once():
    module = chain("tanh", 32, length=100)
    ExpandMath().run(module)
    text = print_ir(module)
    assert (text.count("scalar.div"), text.count("loop.apply")) == (1, 100)
    assert print_ir(parse_module(text)) == text
