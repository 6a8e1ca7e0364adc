"""Running models in which the data gives sizes: room, errors, files and threads."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from generators.control_models import DATA_SIZES, model_of, step

import braze
from braze.dialects.core.sizes import expr
from braze.dialects.core.sizes.capacity import upper_bound
from braze.runtime.capacities import Capacities, OutOfMemory, check_fit

TARGETS = ["cpu", "reference"]


def assert_finds(model, rows):
    x = np.random.default_rng(rows).standard_normal((rows, 4)).astype(np.float32)
    places, values = model(x)
    np.testing.assert_array_equal(places, np.nonzero(x > 0), strict=True)
    np.testing.assert_array_equal(values, x[x > 0], strict=True)


def test_a_saved_model_grows_under_concurrent_callers(tmp_path):
    braze.compile(DATA_SIZES["nonzero"]).save(tmp_path / "model.braze")
    model = braze.load(tmp_path / "model.braze")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: assert_finds(model, rows), [0, 3000, 1, 40, 20_000, 7] * 8))


def test_room_is_remembered_and_given_up_when_it_is_too_much():
    capacities, runs = Capacities(["a", "b"]), []

    def run(**found):
        def attempt(room):
            runs.append(room)
            if room["a.capacity"] * room["b.capacity"] > 1_000_000:
                raise OutOfMemory
            check_fit(found, room)

        runs.clear()
        capacities.run(attempt)
        return len(runs)

    assert [run(a=10_000, b=1), run(a=9_000, b=2)] == [2, 1]
    assert run(a=1, b=10_000) > 2


@pytest.mark.parametrize("target", TARGETS)
def test_a_bad_size_is_an_error_and_the_model_stays_usable(target):
    nodes = "n = ReduceSum(x)  shape = Concat<axis=0>(n, l2)  [fill] y = ConstantOfShape(shape)"
    model = braze.compile(model_of("y", nodes, "int64[2] x"), target=target)
    with pytest.raises(braze.BrazeError, match=r"fill: .* is negative"):
        model([-4, 1])
    for size in (2**50, 2**62) if target == "cpu" else ():
        with pytest.raises(braze.BrazeError, match="cannot get them"):
            model([size, 0])
    assert model([2, 1]).shape == (3, 2)


@pytest.mark.parametrize("target", TARGETS)
def test_what_is_assumed_of_a_size_from_the_data_is_checked(target):
    nodes = "m = Greater(x, zero)  k = Compress(x, m)  y = Add(k, x)"
    model = braze.compile(model_of("y", nodes, "float[3] x"), target=target)
    assert model([1, 2, 3]).tolist() == [2, 4, 6]
    assert model([-1, 2, -3]).tolist() == [1, 4, -1]  # one element broadcasts
    with pytest.raises(braze.BrazeError, match="the model needs"):
        model([1, 2, -3])


@pytest.mark.parametrize("target", TARGETS)
def test_a_search_that_runs_off_the_end_fails_rather_than_hangs(target):
    body = step(
        "int64 at", "at = Identity(i)  e = Gather(x, i)  again = Greater(e, zero)", "int64 h"
    )
    model = braze.compile(
        model_of("y", f'y = Loop<{body}>("", yes, i0)', "float[3] x"), target=target
    )
    assert model([1, -1, 1]) == 1
    with pytest.raises(braze.BrazeError, match="out of range"):
        model([1, 1, 1])


@pytest.mark.parametrize("target", TARGETS)
def test_slices_of_different_shapes_cannot_be_stacked(target):
    nodes = "next = Neg(h)  m = Greater(h, zero)  o = Compress(h, m)  again = Identity(c)"
    body = step("float[2] next, float[?] o", nodes, "float[2] h")
    model = braze.compile(
        model_of("y, all", f"y, all = Loop<{body}>(i5, yes, x)", "float[2] x"), target=target
    )
    assert model([1, -2])[1].tolist() == [[1], [2], [1], [2], [1]]
    with pytest.raises(braze.BrazeError, match="outputs of different shapes"):
        model([1, 2])


def test_no_size_within_capacity_exceeds_the_bound():
    rng = random.Random(0)

    def size(depth):
        if not depth:
            return rng.choice([rng.randint(-4, 4), *map(expr.symbol, "abn")])
        a, b = size(depth - 1), size(depth - 1)
        divisor = expr.maximum(b, 0)
        quotients = [expr.floordiv_extent(a, divisor), expr.mod_extent(a, divisor)]
        quotients += [a // b, a % b] if b != 0 else []
        return rng.choice([a + b, a - b, a * b, *quotients, expr.minimum(a, b), expr.maximum(a, b)])

    for value in [size(2) for _ in range(150)]:
        bound = expr.evaluate(upper_bound(value, "ab"), {"a.capacity": 4, "b.capacity": 2, "n": 3})
        for a, b in itertools.product(range(5), range(3)):
            assert expr.evaluate(value, {"a": a, "b": b, "n": 3}) <= bound, value
