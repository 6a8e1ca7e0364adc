"""Expressions and their simplifier, against Python's own integers."""

import itertools
import json
import operator
import random

import pytest
from xdsl.context import Context
from xdsl.parser import Parser

from braze import BrazeError
from braze.dialects.core.sizes import expr
from braze.dialects.core.sizes.bounds import Bounds, flatten, unflatten
from braze.dialects.core.sizes.capacity import upper_bound
from braze.dialects.core.sizes.divisibility import known_divisor
from braze.dialects.core.sizes.expr_syntax import parse_size
from braze.runtime.formats.header import read_sizes, sizes_data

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


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


SIGNED = [
    *[(each, each) for each in (operator.add, operator.sub, operator.mul)],
    *[(expr.floordiv, operator.floordiv), (expr.mod, operator.mod)] * 2,
    (expr.ceildiv, lambda a, b: -(-a // b)),
    (expr.truncdiv, truncated),
    (expr.truncmod, lambda a, b: a - b * truncated(a, b)),
    (expr.minimum, min),
    (expr.maximum, max),
]


def signed_expression(rng, depth):
    """As `random_expression`, but anything may be a divisor."""
    if not depth:
        place, number = rng.randrange(6), rng.choice([-6, -3, -2, -1, 1, 2, 3, 4])

        def leaves(i, j, n):
            return (i, j, n, number, n + number, number * n)[place]

        return leaves(i, j, n), leaves
    left, of_left = signed_expression(rng, depth - 1)
    right, of_right = signed_expression(rng, rng.randrange(depth))
    if right == 0:
        return left, of_left
    ours, plain = rng.choice(SIGNED)
    return ours(left, right), lambda *values: plain(of_left(*values), of_right(*values))


@pytest.mark.parametrize("seed", range(4))
def test_division_is_pythons_for_divisors_of_any_sign(seed):
    rng, compared = random.Random(seed), 0
    for _ in range(60):
        value, compute = signed_expression(rng, 3)
        bounds = Bounds({"i": 5, "j": rng.choice([2, n])})
        simplified, (low, high) = bounds.simplify(value), bounds.range(value)
        assert parse_size(Parser(Context(), str(value))) == value
        for size in (1, 2, 5):
            fixed = expr.substitute(value, {"n": size}, of_symbols=True)
            extents = [expr.evaluate(extent, {"n": size}) for extent in bounds.extents.values()]
            for at in itertools.product(*map(range, extents)):
                try:
                    want = compute(*at, size)
                except ZeroDivisionError:
                    continue
                known, compared = ({"n": size}, dict(zip("ij", at, strict=True))), compared + 1
                assert {expr.evaluate(each, *known) for each in (value, simplified, fixed)} == {
                    want
                }
                assert want >= 0 or not expr.is_nonnegative(value)
                assert low is None or expr.evaluate(low, *known) <= want
                assert high is None or want <= expr.evaluate(high, *known)
    assert compared > 1000


@pytest.mark.parametrize("divide", [expr.floordiv, expr.mod, expr.ceildiv, expr.truncdiv])
def test_a_divisor_of_0_is_an_error_or_breaks_a_slack(divide):
    with pytest.raises(BrazeError, match="divided by 0"):
        divide(n, 0)
    slacks = expr.divisor_slacks(divide(100, 3 - n))
    broken = [size for size in range(6) if any(expr.evaluate(m, {"n": size}) < 0 for m in slacks)]
    assert broken == [3]


def test_an_extent_of_unknown_sign_keeps_its_simple_form_in_text():
    index = unflatten(i, (4, n - 2))
    assert str(index) == "((i floordiv extent(@n - 2)), (i mod extent(@n - 2)))"
    assert tuple(parse_size(Parser(Context(), str(each))) for each in index) == index
    assert Bounds({"i": 4 * (n - 2)}).flatten(index, (4, n - 2)) == i


def test_let_and_extent_can_still_name_variables():
    value = parse_size(Parser(Context(), "let floordiv extent + let(#a = 2, #a * #a)"))
    assert expr.evaluate(value, {}, {"let": 7, "extent": -2}) == 0


def tangled(start, depth, least=expr.minimum, most=expr.maximum):
    """Each step has the one before it three times, so written out it has 3 ** depth atoms."""
    value = start
    for step in range(depth):
        value = most(least(value + step, value // 2 + 40), value % 7 - 3)
    return value


def test_whatever_walks_a_deep_expression_visits_each_atom_once():
    depth = 400  # and so too deep for recursion
    value, want = tangled(n, depth), tangled(77, depth, min, max)
    assert expr.evaluate(value, {"n": 77}) == want
    assert expr.hint(value) == tangled(expr.OPEN_SIZE_HINT, depth, min, max)
    assert expr.substitute(value, {"n": 77}, of_symbols=True) == want
    assert len(list(expr.atoms_of(value))) <= 4 * depth + 1
    assert expr.evaluate(upper_bound(value, ["n"]), {"n.capacity": 77}) >= want
    assert known_divisor(value) == 1
    text, data = str(value), json.dumps(sizes_data([value]))
    assert len(text) < 500 * depth
    assert len(data) < 1000 * depth
    assert parse_size(Parser(Context(), text)) == value
    assert read_sizes(json.loads(data)) == (value,)


def test_a_deep_index_has_a_range_and_simplifies():
    value, bounds = tangled(i, 60), Bounds({"i": 9})
    simplified, (low, high) = bounds.simplify(value), bounds.range(value)
    for at in range(9):
        assert low <= expr.evaluate(simplified, {}, {"i": at}) == tangled(at, 60, min, max) <= high


def test_a_long_expression_may_be_written_out():
    text = "@n"
    for step in range(4):
        text = f"max(min({text} + {step}, {text} floordiv 2 + 40), {text} mod 7 - 3)"
    assert parse_size(Parser(Context(), text)) == tangled(n, 4)
