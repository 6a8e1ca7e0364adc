"""Each batching rule and each rewrite, judged by evaluating a scan before and after."""

import numpy as np
import pytest
from models.oracle import assert_agree
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

import braze
from braze.dialects.core import program
from braze.dialects.core.sizes import expr
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type
from braze.dialects.core.verification.verify import verify_module
from braze.dialects.graph import Builder, ConvOp, MatMulOp, ReduceOp, ScanOp, scan
from braze.passes.graph.hoist_from_scan import HoistFromScan


def normal(*shape):
    return np.random.default_rng(shape).normal(0, 0.5, shape).astype(np.float32)


def weights(b, *shape):
    return b.constant(normal(*shape))


def indices(b, x):
    return b.cast(b.abs(b.tanh(x)) * 2.9, DType.I32)


def scanning(step, steps):
    """A module that scans `step(b, h, x)`, for a [2, 4] state and [2, 3] slices."""
    shapes = [(2, 4), (steps, 2, 3)]
    block = Block(arg_types=[tensor_type(Spec(shape, DType.F32)) for shape in shapes])
    b = Builder(block)
    h0, xs = map(b.tensor, block.args)
    results = scan(b, steps, [h0], [xs], lambda inner, hs, slices: step(inner, *hs, *slices))
    block.add_op(end := ReturnOp(*[each.value for each in results]))
    main = FuncOp("main", (block.arg_types, end.operand_types), Region(block))
    program.set_port_names(main, ["h0", "xs"], [f"y{n}" for n in range(len(results))])
    return program.new_module(main)


def heavy_operations_left(step):
    """Hoist, compare the results, and count the products and reductions that a step still has."""
    for steps, count in ((5, 5), (expr.symbol("steps"), 3), (expr.symbol("steps"), 0)):
        module, inputs = scanning(step, steps), {"h0": normal(2, 4), "xs": normal(count, 2, 3)}
        expected = braze.evaluate(module, inputs)
        HoistFromScan().run(module)
        verify_module(module)
        assert_agree(braze.evaluate(module, inputs), expected)
    (loop,) = [op for op in module.walk() if isinstance(op, ScanOp)]
    return sum(isinstance(op, MatMulOp | ConvOp | ReduceOp) for op in loop.block.ops)


BATCHED = {
    "elementwise": lambda b, x: b.select(x > 0, x * weights(b, 5, 1, 3), 1),
    "ranks differ": lambda b, x: b.reshape(x, [6, 1, 1]) - x,
    "cast": lambda b, x: b.cast(b.cast(x, DType.F16), DType.F32),
    "transpose": lambda b, x: b.transpose(b.reshape(x, [1, 2, 3]), [2, 0, 1]),
    "slice": lambda b, x: b.slice(x, [1, 2], [1, 2], [1, -2]),
    "split": lambda b, x: b.split(x, [1, 2], 1)[1],
    "concat": lambda b, x: b.concat([x, weights(b, 1, 3), -x], 0),
    "broadcast": lambda b, x: b.broadcast(x, [5, 2, 3]),
    "pad": lambda b, x: b.pad(x, [1, 0], [0, 2], 7),
    "reduce": lambda b, x: b.reduce("max", x, [0]),
    "reduce, keeping axes": lambda b, x: b.reduce("add", x, [1], keepdims=True),
    "gather from a slice": lambda b, x: b.gather(x, b.constant([[2, 0]], DType.I64), 1),
    "gather by a slice": lambda b, x: b.gather(weights(b, 4, 3, 2), indices(b, x), 1),
    "weights on the left": lambda b, x: weights(b, 5, 2) @ x,
    "a batch of weights": lambda b, x: x @ weights(b, 5, 3, 2),
    "two slices": lambda b, x: x @ b.transpose(x, [1, 0]),
    "conv": lambda b, x: b.conv(b.reshape(x, [2, 3, 1]), weights(b, 2, 1, 4)),
}


@pytest.mark.parametrize("name", BATCHED)
def test_what_a_product_needs_is_batched(name):
    def step(b, h, x):
        y = BATCHED[name](b, x)
        product = b.reshape(y, [y.spec.size]) @ weights(b, y.spec.size, 4)
        return [b.tanh(h + product), y]

    assert heavy_operations_left(step) == 0


CELLS = {
    "state first": lambda b, h, x: b.concat([h, x], 1) @ weights(b, 7, 4) + weights(b, 4),
    "mixed pieces": lambda b, h, x: b.concat([x, weights(b, 2, 1), h, x], 1) @ weights(b, 11, 4),
    "a vector": lambda b, h, x: b.reshape(
        b.concat([b.reshape(x, [6]), b.reshape(h, [8])], 0) @ weights(b, 14, 8), [2, 4]
    ),
    "a column": lambda b, h, x: b.reshape(
        weights(b, 8, 14) @ b.concat([b.reshape(x, [6]), b.reshape(h, [8])], 0), [2, 4]
    ),
    "another axis": lambda b, h, x: b.split(
        b.concat([b.pad(x, [0, 0], [0, 1]), h], 0) @ weights(b, 4, 4), [2, 2], 0
    )[1],
    "a long sum": lambda b, h, x: (
        (weights(b, 4) + h @ weights(b, 4, 4)) + (x @ weights(b, 3, 4) + h) + weights(b, 2, 1)
    ),
}


@pytest.mark.parametrize("name", CELLS)
def test_a_step_keeps_only_the_product_of_its_state(name):
    assert heavy_operations_left(lambda b, h, x: [b.tanh(CELLS[name](b, h, x))]) == 1


def test_a_value_may_be_both_carried_and_stacked():
    assert heavy_operations_left(lambda b, h, x: [x @ weights(b, 3, 4)] * 2 + [h]) == 0


def test_a_gather_of_a_slice_by_a_slice_stays():
    def step(b, h, x):
        picked = b.gather(x, indices(b, x), 1)
        return [h + b.reshape(picked, [12]) @ weights(b, 12, 4)]

    assert heavy_operations_left(step) == 1
