"""Index expressions, loops and conditions, against Python's arithmetic."""

import random

import numpy as np
import pytest
from support.loop_programs import RUNNABLE, one_kernel, tile

from braze.dialects.core.sizes import expr
from braze.driver.model import native_model

N = expr.symbol("n")
LEAVES = [N, *map(expr.variable, ["I", "row", "lane", "lane"]), -7, 3, 5_000_000_000]


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice(LEAVES)
    a, b = (random_expression(rng, rng.randrange(depth)) for _ in range(2))
    divisor = rng.choice([2, 3, 8, 21, N, N + 1])
    small = rng.choice(LEAVES[:-1])
    options = [a + b, a - b, a * small, expr.minimum(a, b), expr.maximum(a, b)]
    return rng.choice([*options, *[expr.floordiv(a + b, divisor), expr.mod(a - b, divisor)] * 2])


@pytest.mark.parametrize("seed", range(12))
def test_random_expressions(seed):
    rng = random.Random(seed)
    values = [random_expression(rng, 4) for _ in range(12)]
    rows, lanes = [(1, 1), (2, 1), (2, 11)][seed % 3]
    dtype, size = ["i32", "i64"][seed % 2], rows * lanes
    steps = " ".join(
        f"%v{n} = loop.index {str(value).replace('I', '%i')} : {tile(rows, lanes, dtype)} "
        f"loop.store %y[{n * 9 * size} + (%i + 4) * {size} + row * {lanes}], %v{n}"
        for n, value in enumerate(values)
    )
    outputs = {"y": f"{dtype}[12, 9, {rows}, {lanes}]"}
    body = f"loop.for %i = -4 to 5 {{ {steps} }}"
    model = native_model(one_kernel({"x": "i8[@n]"}, outputs, body, RUNNABLE["256"]), 1)
    places = dict(zip(["I", "row", "lane"], np.ogrid[-4:5, :rows, :lanes], strict=True))
    for n in (0, 1, 6):
        for value, actual in zip(values, model(np.zeros(n, np.int8)), strict=True):
            expected = np.broadcast_to(expr.evaluate(value, {"n": n}, places), actual.shape)
            np.testing.assert_array_equal(actual, expected.astype(actual.dtype), str(value))


def test_loops_and_conditions_carry_values():
    body = """
        %zero = scalar.constant i64 0 : i64
        %never = loop.for %j = 3 to 3 carry(%kept = %zero) -> i64 { loop.yield %j }
        %a, %b = loop.for %i = 2 to @n carry(%p = %never, %q = %zero) -> i64, i64 {
          %more = loop.if %i mod 3 < 1 carry(%old = %p) -> i64 {
            %new = loop.index %old + %i : i64
            loop.yield %new
          }
          loop.yield %q, %more
        }
        loop.store %y[0], %a
        loop.store %y[1], %b"""
    model = native_model(one_kernel({"x": "i8[@n]"}, {"y": "i64[2]"}, body), 1)
    for n in range(12):
        p = q = 0
        for i in range(2, n):
            p, q = q, p + i * (i % 3 == 0)
        assert model(np.zeros(n, np.int8)).tolist() == [p, q]
