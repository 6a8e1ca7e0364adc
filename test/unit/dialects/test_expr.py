"""Expressions and their simplifier, against Python's own integers."""

import itertools
import operator
import random

import pytest
from xdsl.context import Context
from xdsl.parser import Parser

from braze.dialects import expr
from braze.dialects.bounds import Bounds, flatten, unflatten
from braze.dialects.expr_syntax import parse_size

i, j, n = expr.variable("i"), expr.variable("j"), expr.symbol("n")


def random_expression(rng, depth):
    """An expression, and a function that computes it from i, j and n."""
    if not depth:
        place = rng.randrange(4)
        number = rng.randint(-6, 9)
        return (i, j, n, number)[place], lambda *values: (*values, number)[place]
    left, of_left = random_expression(rng, depth - 1)
    right, of_right = random_expression(rng, rng.randrange(depth))
    if rng.random() < 0.5:
        factor, with_n = rng.choice([1, 2, 3, 4, 6, 8]), rng.random() < 0.3
        right, of_right = factor * (n if with_n else 1), lambda *v: factor * (v[2] if with_n else 1)
        ours = plain = rng.choice([operator.floordiv, operator.mod, operator.mul])
    else:
        pairs = [(operator.add,) * 2, (operator.sub,) * 2, (expr.minimum, min), (expr.maximum, max)]
        ours, plain = rng.choice(pairs)
    return ours(left, right), lambda *values: plain(of_left(*values), of_right(*values))


@pytest.mark.parametrize("seed", range(10))
def test_simplifying_keeps_the_value_and_ranges_hold(seed):
    rng = random.Random(seed)
    for _ in range(100):
        value, compute = random_expression(rng, 4)
        bounds = Bounds({"i": rng.choice([1, 4, 12]), "j": rng.choice([3, n, 2 * n])})
        simplified, (low, high) = bounds.simplify(value), bounds.range(value)
        assert parse_size(Parser(Context(), str(value))) == value
        for size in (1, 3):
            extents = [expr.evaluate(extent, {"n": size}) for extent in bounds.extents.values()]
            for at in itertools.product(*map(range, extents)):
                want, known = compute(*at, size), ({"n": size}, dict(zip("ij", at, strict=True)))
                assert expr.evaluate(value, *known) == expr.evaluate(simplified, *known) == want
                assert low is None or expr.evaluate(low, *known) <= want
                assert high is None or want <= expr.evaluate(high, *known)


@pytest.mark.parametrize("shape", [(5, 7, 7), (n, 3, 4), (2, n, 4), (3, 1, n)])
def test_a_reshape_and_its_inverse_cancel(shape):
    bounds = Bounds({"i": expr.product(shape)})
    assert bounds.flatten(unflatten(i, shape), shape) == i
    axes = dict(zip("abc", shape, strict=True))
    index = tuple(0 if size == 1 else expr.variable(name) for name, size in axes.items())
    assert tuple(map(Bounds(axes).simplify, unflatten(flatten(index, shape), shape))) == index


def test_any_text_names_a_symbol():
    value = expr.symbol('batch "size"\\ ✓') * 2 + expr.symbol("past + 1")
    assert parse_size(Parser(Context(), str(value))) == value
