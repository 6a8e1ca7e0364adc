"""Moving transposes keeps results, and never moves more data."""

import math
import random
from itertools import pairwise

import numpy as np
import pytest
from generators.random_graphs import random_module
from support.programs import module_of, operation_names

from braze.backends.reference import evaluate
from braze.dialects.core.text import print_ir
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.verification.verify import verify_module
from braze.dialects.graph import TransposeOp
from braze.passes.graph.canonicalize import Canonicalize
from braze.passes.graph.choose_layouts import ChooseLayouts
from braze.passes.graph.cse import Cse
from braze.passes.graph.dce import Dce
from braze.passes.graph.weights import Weights


def random_step(rng, b, values):
    x, axis = rng.choice(values[-4:]), rng.randrange(3)
    size = x.shape[axis]

    def along(value, other):
        return [value if each == axis else other for each in range(3)]

    steps = [
        *[lambda: b.transpose(x, rng.sample(range(3), 3))] * 4,
        *[lambda: x + rng.choice([each for each in values if each.shape == x.shape])] * 2,
        lambda: x * b.constant(np.arange(x.shape[-1], dtype=np.float32)),
        lambda: x - b.reduce("max", x, [axis], keepdims=True),
        lambda: b.reshape(b.reduce("min", x, [axis]), [*x.shape[:axis], *x.shape[axis + 1 :], 1]),
        lambda: b.cast(b.cast(x, DType.I32), DType.F32),
        lambda: b.pad(x, along(1, 0), along(2, 0), 3),
        lambda: b.pool("max", x, along(min(size, 2), 1), along(2, 1)),
        lambda: b.concat([x, -x], axis),
        lambda: b.split(x, [size // 2, size - size // 2], axis)[1],
        lambda: b.slice(x, along(size - 1, 0), x.shape, along(-1, 1)),
        lambda: b.gather(x, b.constant([0, size - 1, 0], DType.I64), axis),
        lambda: b.broadcast(x, [2 if n == 1 else n for n in x.shape]),
    ]
    return rng.choice(steps)()


def elements_transposed(module):
    weights, total = Weights(), 0
    for op in module.walk():
        if isinstance(op, TransposeOp) and op.result not in weights:
            moved = [a for a, n in zip(op.perm.data, op.spec.shape, strict=True) if n != 1]
            total += op.spec.size * (moved != sorted(moved))
    return total


def simplify(module):
    for kind in (Canonicalize, Cse, Dce):
        kind().run(module)


@pytest.mark.parametrize("seed", range(150))
def test_random_layouts(seed):
    rng = random.Random(seed)

    def body(b, x):
        values = [x]
        for _ in range(14):
            values.append(random_step(rng, b, values))
        return values[-1], rng.choice(values)

    inputs = {"x": np.random.default_rng(seed).integers(-9, 9, (3, 3, 2)).astype(np.float32)}
    module = module_of(body, **inputs)
    expected = evaluate(module, inputs)
    simplify(module)
    before = elements_transposed(module)
    ChooseLayouts().run(module)
    verify_module(module)
    simplify(module)
    assert elements_transposed(module) <= before
    for have, want in zip(evaluate(module, inputs), expected, strict=True):
        np.testing.assert_array_equal(have, want)


@pytest.mark.parametrize("seed", range(30))
def test_any_graph_keeps_its_results(seed):
    module, inputs = random_module(seed, open_sizes=seed % 3 == 0)
    expected = evaluate(module, inputs)
    ChooseLayouts().run(module)
    verify_module(module)
    once = print_ir(module)
    ChooseLayouts().run(module)
    assert print_ir(module) == once
    for have, want in zip(evaluate(module, inputs), expected, strict=True):
        np.testing.assert_allclose(have, want, rtol=1e-5, atol=1e-6)


def test_transposes_cancel_along_a_long_chain_of_diamonds():
    def body(b, x):
        y = b.transpose(x, [1, 0])
        for _ in range(1000):
            y = b.relu(y) + y
        return b.transpose(y, [1, 0])

    module = module_of(body, x=np.zeros((2, 3), np.float32))
    ChooseLayouts().run(module)
    assert "transpose" not in operation_names(module)


@pytest.mark.parametrize("seed", range(100))
def test_transposes_around_any_reshape(seed):
    rng = random.Random(seed)

    def factored():
        factors = rng.sample([2, 2, 3, 5], 4)
        cuts = [0, *sorted(rng.choices(range(5), k=rng.randint(1, 3))), 4]
        return [math.prod(factors[a:b]) for a, b in pairwise(cuts)]

    def shuffled(x):
        return x.builder.transpose(x, rng.sample(range(x.rank), x.rank))

    inputs = {"x": np.arange(60).reshape(factored())}
    module = module_of(lambda b, x: shuffled(b.reshape(shuffled(x), factored())), **inputs)
    (expected,) = evaluate(module, inputs)
    Canonicalize().run(module)
    np.testing.assert_array_equal(evaluate(module, inputs)[0], expected)
