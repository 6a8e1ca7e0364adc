import random

import numpy as np
import pytest
from support.programs import module_of, operation_names

from braze.backends.reference import evaluate
from braze.dialects.core.program import main_function
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.values import spec_of
from braze.dialects.core.verification.verify import verify_module
from braze.dialects.graph.gathers import GatheringOp
from braze.passes.analysis.ranges import Ranges
from braze.passes.graph.hoist_constants import HoistConstants
from braze.passes.graph.narrow_indices import NarrowIndices

LANES = 64
BINARY = ["add", "sub", "mul", "min", "max", "div", "rem", "and", "shr", "xor"]
# Around the limits of i32 and i64, where a wrong range turns into a wrong number.
EDGES = [0, 1, 2, 3, 7, 31, 33, -1, -5, 2**15, 2**30, 2**31 - 1, 2**31, -(2**31), 2**62, -(2**63)]


def random_integers(seed):
    """Inputs, and a body that returns every value of a random DAG over i64."""
    choose, arrays = random.Random(seed), np.random.default_rng(seed)
    inputs = {
        "flag": arrays.random(LANES) < 0.5,
        "byte": arrays.choice(np.array([-128, -3, 0, 1, 127], np.int8), LANES),
    }

    def body(b, flag, byte):
        values = [b.cast(flag, DType.I64), b.cast(byte, DType.I64), b.iota(LANES)]

        def step(x, y):
            table = b.constant(choose.choices(EDGES[: choose.randint(5, 16)], k=4), DType.I64)
            match choose.randrange(8):
                case 0:
                    return b.apply(choose.choice(["neg", "abs", "relu"]), x)
                case 1:
                    return b.select(flag, x, y)
                case 2:
                    return b.cast(b.cast(x, choose.choice([DType.U8, DType.I32])), DType.I64)
                case 3:
                    return b.gather(table, choose.choice([values[0], b.rem(x, 4), x & 3]))
                case 4:
                    return x - b.reduce(choose.choice(["add", "min", "max"]), y, [0])
                case 5:
                    return b.apply(choose.choice(BINARY), x, y)
            return b.apply(choose.choice(BINARY), x, choose.choice(EDGES))

        for _ in range(25):
            values.append(step(*choose.choices(values, k=2)))
        return values

    return inputs, body


@pytest.mark.parametrize("seed", range(60))
def test_ranges_hold_every_value(seed):
    inputs, body = random_integers(seed)
    module, ranges = module_of(body, **inputs), Ranges()
    returned = main_function(module).body.block.last_op.operands
    for value, array in zip(returned, evaluate(module, inputs), strict=True):
        low, high = ranges.of(value)
        assert low <= int(array.min()) and int(array.max()) <= high


def check_kept(module, inputs):
    expected = evaluate(module, inputs)
    for kind in (NarrowIndices, NarrowIndices, HoistConstants):
        kind().run(module)
        verify_module(module)
        for have, want in zip(evaluate(module, inputs), expected, strict=True):
            np.testing.assert_array_equal(have, want, strict=True)


@pytest.mark.parametrize("seed", range(40))
def test_narrowed_arithmetic_keeps_results(seed):
    inputs, integers = random_integers(seed)

    def body(b, *arguments):
        values, table = integers(b, *arguments), b.constant(np.arange(7, dtype=np.float32))
        return values + [b.gather(table, b.rem(value, 7)) for value in values]

    check_kept(module_of(body, **inputs), inputs)


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.float32])
@pytest.mark.parametrize("nodes", [40, 70_000], ids=["children_fit_one_word", "children_do_not"])
def test_a_tree_walk_needs_few_gathers_and_no_checks(dtype, nodes):
    depth, rows, trees, columns = 3, 5, 2, 2**15
    arrays = np.random.default_rng(0)
    inputs = {"x": arrays.random((rows, columns), np.float32)}

    def body(b, x):
        lefts, rights, features = (
            b.constant(arrays.integers(0, limit, trees * nodes).astype(dtype))
            for limit in (nodes, nodes, columns)
        )
        thresholds = b.constant(arrays.random(trees * nodes, np.float32))
        roots = b.constant(np.arange(trees)[None] * nodes)
        node = b.broadcast(roots, [rows, trees])

        def look_up(table):
            return b.reshape(b.gather(table, b.reshape(node, [rows * trees])), [rows, trees])

        for _ in range(depth):
            feature = b.gather_elements(x, b.cast(look_up(features), DType.I64), axis=1)
            child = b.select(feature <= look_up(thresholds), look_up(lefts), look_up(rights))
            node = b.cast(child, DType.I64) + roots
        return look_up(thresholds)

    check_kept(module := module_of(body, **inputs), inputs)
    main = main_function(module)
    gathers = [op for op in main.walk() if isinstance(op, GatheringOp)]
    assert all(op.options["in_bounds"] for op in gathers)
    assert all(spec_of(op.indices).dtype is DType.I32 for op in gathers)
    # The first level's tables are read in @init, and the leaves take one more.
    assert len(gathers) == 1 + (depth - 1) * (3 if nodes == 40 else 4) + 1
    assert "reshape" not in operation_names(main) or nodes != 40
