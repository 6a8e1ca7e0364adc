"""The formulas that work in f64, as native code, against mpmath and the C library."""

import itertools
import math
from functools import cache

import mpmath
import numpy as np
import pytest

from braze.backends.cpu import host_target
from braze.backends.reference import evaluate
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.scalar import FUNCTIONS
from braze.dialects.targets.target import set_target
from braze.driver.model import native_model
from braze.passes.loop.expand_math import ExpandMath

COUNT = 1024
TYPES = {"f32": np.float32, "f64": np.float64}
EXACT = {"pow": mpmath.power, "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x))}
# The bounds that docs/guide/numerics.md states.
ULPS = {
    ("exp", "f64"): 1, ("log", "f64"): 0.51, ("tanh", "f64"): 3, ("sigmoid", "f64"): 2.5,
    ("erf", "f64"): 2, ("pow", "f64"): 1, ("sin", "f64"): 1.5, ("cos", "f64"): 1.5,
    ("atan", "f64"): 2.5, ("pow", "f32"): 0.51, ("sin", "f32"): 2, ("cos", "f32"): 2,
    ("atan", "f32"): 2.5,
}  # fmt: skip
SPECIAL = [0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e30, -1e30, math.inf, -math.inf, math.nan]


def expanded(name, dtype, count, lanes):
    buffer, tile = f"!loop.buffer<{dtype}[{count}]>", f"vector<1x{lanes}x{dtype}>"
    ports = f"%x: {buffer}, %y: {buffer}, %z: {buffer}"
    module = parse_module(f"""
        loop.kernel @k({ports}) {{
          loop.for %i = 0 to {count // lanes} {{
            %a = loop.load %x[%i * {lanes}] : {tile}
            %b = loop.load %y[%i * {lanes}] : {tile}
            %c = scalar.{name} {", ".join(["%a", "%b"][: FUNCTIONS[name].arity])} : {tile}
            loop.store %z[%i * {lanes}], %c
          }}
        }}
        func.func @main({ports}) attributes {{outputs = ["z"]}} {{
          loop.call @k(%x, %y, %z)
          func.return
        }}""")
    set_target(module, host_target())
    ExpandMath().run(module)
    assert f"scalar.{name}" not in print_ir(module)
    return module


@cache
def compiled(name, dtype):
    return native_model(expanded(name, dtype, COUNT, 4), 1)


def run(name, dtype, x, y):
    inputs = {"x": np.resize(x, COUNT), "y": np.resize(y, COUNT)}
    return compiled(name, dtype).run(inputs)[0][: x.size]


def any_bits(random, dtype, count):
    x = np.frombuffer(random.bytes(count * np.dtype(TYPES[dtype]).itemsize), TYPES[dtype])
    return np.where(np.isfinite(x), x, 1)


def samples(name, dtype, seed=0):
    random, part = np.random.default_rng(seed), COUNT // 8
    reach = math.log(np.finfo(TYPES[dtype]).max)
    common = [random.uniform(-limit, limit, part) for limit in (0.5, 1, 2, 6, 40, reach * 1.06)]
    quarter_turns = random.integers(1, 10**6, part - 2) * (math.pi / 2)
    hardest = [math.pi, 6381956970095103 * 2.0**797 if dtype == "f64" else 16367173 * 2.0**72]
    wild = any_bits(random, dtype, part)
    wild = wild.clip(-800, 800) if name in ("exp", "sigmoid", "tanh", "erf") else wild
    x = np.concatenate([*common, quarter_turns, hardest, wild]).astype(TYPES[dtype])
    x = np.abs(x) if name in ("log", "pow") else x
    y = random.uniform(-reach, reach, COUNT) / np.log(np.abs(x).astype(float) + 1e-9)
    return x, y.astype(x.dtype)


def largest_error(name, dtype, seed=0):
    x, y = samples(name, dtype, seed)
    function, errors = EXACT.get(name) or getattr(mpmath, name), [0.0]
    with mpmath.workprec(100), np.errstate(over="ignore"):
        for *arguments, actual in zip(x, y, run(name, dtype, x, y), strict=True):
            exact = function(
                *[mpmath.mpf(float(each)) for each in arguments[: 1 + (name == "pow")]]
            )
            if np.isinf(rounded := TYPES[dtype](float(exact))):
                assert actual == rounded
            else:
                errors.append(float(abs(exact - float(actual)) / float(np.spacing(abs(rounded)))))
    return np.max(errors)


@pytest.mark.parametrize(("name", "dtype"), ULPS)
def test_error_over_all_magnitudes(name, dtype):
    assert largest_error(name, dtype) <= ULPS[name, dtype]


@pytest.mark.parametrize(("name", "dtype"), [*ULPS, ("rem", "f32"), ("rem", "f64")])
def test_special_values_are_those_of_c(name, dtype):
    x, y = np.array(list(itertools.product(SPECIAL, SPECIAL)), TYPES[dtype]).T
    expected = FUNCTIONS[name].evaluate(*[x, y][: FUNCTIONS[name].arity])
    actual, numbers = run(name, dtype, x, y), ~np.isnan(expected)
    np.testing.assert_allclose(actual, expected, 2 * np.finfo(x.dtype).eps)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("dtype", TYPES)
def test_logaddexp_keeps_tiny_terms_and_infinities(dtype):
    x, y = np.array(list(itertools.product([*SPECIAL, -40], repeat=2)), TYPES[dtype]).T
    expected = FUNCTIONS["logaddexp"].evaluate(x, y)
    np.testing.assert_allclose(run("logaddexp", dtype, x, y), expected, 8 * np.finfo(x.dtype).eps)


@pytest.mark.parametrize("dtype", TYPES)
def test_the_remainder_is_exact(dtype):
    random, info = np.random.default_rng(0), np.finfo(TYPES[dtype])
    x, y = any_bits(random, dtype, COUNT), any_bits(random, dtype, COUNT)
    x[0], y[:2] = info.max, info.smallest_subnormal * 7
    x[512:], y[512:] = random.normal(0, 9, 512), random.normal(0, 2, 512)
    np.testing.assert_array_equal(run("rem", dtype, x, y), np.fmod(x, y))


@pytest.mark.parametrize("dtype", TYPES)
def test_a_power_that_is_a_float_is_exact(dtype):
    top = 2 ** (np.finfo(TYPES[dtype]).nmant + 1)
    cases = [
        (x, n, x**n) for x in range(-40, 41) for n in range(53) if abs(x**n) < top and x * x > 1
    ]
    x, y, expected = np.array(cases[:COUNT], TYPES[dtype]).T
    np.testing.assert_array_equal(run("pow", dtype, x, y), expected)


@pytest.mark.parametrize("name", ["pow", "sin"])
def test_the_evaluator_rounds_an_f64_fma_once(name):
    x, y = samples(name, "f64")
    actual = evaluate(expanded(name, "f64", COUNT, COUNT), {"x": x, "y": y})[0]
    np.testing.assert_array_max_ulp(actual, run(name, "f64", x, y), 1)
