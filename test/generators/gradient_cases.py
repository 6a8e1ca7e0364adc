"""Programs that use every operation with a gradient, and a check by finite differences."""

import numpy as np
from support.programs import returning
from xdsl.ir import Block, Region

import braze
from braze.dialects import graph
from braze.dialects.core import program
from braze.dialects.core.sizes import expr
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type
from braze.dialects.scalar.functions import COMBINERS

N, M = expr.symbol("n"), expr.symbol("m")
SIZES = {"n": 7, "m": 3}
CASES = {}
"""By name: a function of a builder and tensors, and the shapes of those."""


def case(name, body, *shapes):
    CASES[name] = body, shapes


def module_of(body, shapes, dtype=DType.F64):
    block = Block(arg_types=[tensor_type(Spec(shape, dtype)) for shape in shapes])
    b = graph.Builder(block)
    results = body(b, *map(b.tensor, block.args))
    results = [results] if isinstance(results, graph.Tensor) else results
    return returning(block, [f"x{n}" for n in range(len(shapes))], [y.value for y in results])


def random_inputs(module, rng, sizes=SIZES):
    return {
        name: rng.normal(size=[expr.evaluate(n, sizes) for n in spec.shape]).astype(
            spec.dtype.numpy
        )
        for name, spec in program.signature(program.main_function(module))[0]
    }


def assert_matches_differences(module, sizes=SIZES, step=1e-6, tolerance=2e-6):
    """Along a random direction of each input, with random cotangents. Returns the gradient."""
    rng, backward = np.random.default_rng(0), braze.grad(module)
    ports, outputs = program.signature(program.main_function(module))
    given = random_inputs(backward, rng, sizes)
    inputs = {name: given[name] for name, _ in ports}
    results, values = braze.evaluate(backward, given), braze.evaluate(module, inputs)
    for have, want in zip(results, values, strict=False):
        np.testing.assert_allclose(have, want, rtol=1e-6, atol=1e-6, strict=True)
    added = iter([array for name, array in given.items() if name not in inputs])
    weights = [
        0 if not spec.dtype.is_float else 1 if spec.size == 1 else next(added)
        for _, spec in outputs
    ]

    def total(name, change):
        moved = inputs | {name: (inputs[name] + change).astype(inputs[name].dtype)}
        pairs = zip(braze.evaluate(module, moved), weights, strict=True)
        return sum(np.sum(y.astype(np.float64) * weight) for y, weight in pairs)

    for (name, x), gradient in zip(inputs.items(), results[len(outputs) :], strict=True):
        assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)
        direction = rng.normal(size=x.shape)
        want = (total(name, direction * step) - total(name, direction * -step)) / (2 * step)
        have = np.sum(gradient * direction)
        np.testing.assert_allclose(have, want, tolerance, tolerance, equal_nan=False, err_msg=name)
    return backward


def ints(b, values):
    return b.constant(np.array(values, np.int64))


def branch(b, condition, *bodies):
    regions = []
    for body in bodies:
        inner = graph.Builder(block := Block())
        inner.insert(graph.YieldOp.make([y.value for y in body(inner)]))
        regions.append(Region(block))
    return b.insert(graph.IfOp.make([condition.value], block.last_op.operand_types, regions))


for name in [
    "neg",
    "abs",
    "relu",
    "floor",
    "ceil",
    "round",
    "exp",
    "tanh",
    "sigmoid",
    "erf",
    "sin",
    "cos",
    "atan",
]:
    case(name, lambda b, x, name=name: b.apply(name, x), (3, 5))
for name in ["add", "sub", "mul", "div", "rem", "min", "max", "logaddexp"]:
    case(name, lambda b, x, y, name=name: b.apply(name, x, y), (N, 1, 4), (3, 1))
case("sqrt", lambda b, x: b.sqrt(x * x + 0.1), (5,))
case("log", lambda b, x: b.log(x * x + 0.1), (5,))
case("pow", lambda b, x, y: [b.exp(x) ** y, x**3, x**0], (2, 3), (3,))
case("fma", lambda b, *xs: b.fma(*xs), (2, 3), (3,), ())
case("select", lambda b, x, y: b.select(x < y, x * y, y), (4, 3), (3,))
case("through integers", lambda b, x: x * b.cast(b.cast(x * 3, DType.I32) + 1, DType.F64), (9,))
case("stop_fusion", lambda b, x: b.build(graph.StopFusionOp, x * x), (3,))
case("unused", lambda b, x, y: [x, x, b.reduce("add", x * x, [0])], (3,), (2,))

case("reshape", lambda b, x: b.reshape(x, (2, N, 3)), (N, 6))
case("transpose", lambda b, x: b.transpose(x, (2, 0, 1)), (2, 3, N))
case("broadcast", lambda b, x: b.broadcast(x, (2, N, N, 4)), (N, 1, 4))
case("slice", lambda b, x: b.slice(x, (1, 7, 2), (3, 3, 2), (2, -3, 1)), (6, 9, 5))
case("open slice", lambda b, x: b.slice(x, (N - 1, 1), (N, M // 2), (-1, 2)), (N, M))
case("view", lambda b, x: b.build(graph.ViewOp, x, offset=1, strides=(2, 1), shape=(4, 3)), (3, 4))
case("split", lambda b, x: b.split(x, (2, N, 0, 1), 1)[1::2], (2, N + 3))
case("concat", lambda b, x, y: b.concat([x, y, x], 0), (N, 2), (3, 2))
case("pad", lambda b, x, fill: b.pad(x, (1, 0), (M, 2), fill), (M, 3), ())
case("gather", lambda b, x: b.gather(x, ints(b, [[0, -1], [3, 0]]), 1), (N, 4, 2))
case("gather one", lambda b, x: b.gather(x, ints(b, 2)), (4, 2))
case("gather_elements", lambda b, x: b.gather_elements(x, ints(b, [[1, 1, -1]] * 2), 1), (3, 4))
case("sort", lambda b, x: b.sort(x, 0), (N, 3))
case("top", lambda b, x: b.sort(x, 1, descending=True, count=2)[0], (2, 6))
case("update", lambda b, x, box: b.update_slice(x, box, (1, N - 2)), (4, N), (2, 2))
case("moving update", lambda b, x, box: b.update_slice(x, box, (ints(b, 2), 1)), (5, 4), (2, 2))

for how in COMBINERS:
    case(f"reduce {how}", lambda b, x, how=how: b.reduce(how, x, (0, 2)), (M, 2, 4))
    case(
        f"pool {how}",
        lambda b, x, how=how: b.pool(how, x, (3, 2, 1), (2, 1, 1), (1, 2, 1)),
        (N, 5, 2),
    )
case("tiled pool", lambda b, x: b.pool("max", x, (2, 3, 2), (2, 3, 3)), (N, 7, 6))
case("tied max", lambda b, x: b.reduce("max", b.concat([x, x], 1), [1], True), (2, 3))
for how in (*COMBINERS, "logaddexp"):
    case(
        f"cumulative {how}",
        lambda b, x, how=how: [
            b.cumulative(how, x, 1),
            b.slice(b.cumulative(how, x, 0, reverse=True, exclusive=True), (0, 0), (2, N)),
        ],
        (3, N),
    )
for how in (None, *COMBINERS):
    case(
        f"scatter {how}",
        lambda b, x, new, how=how: b.scatter(x, ints(b, [[2], [0], [-2], [2]]), new, 0, how),
        *((4, 5), (4, 3)),
    )

case("matmul", lambda b, x, w: x @ w, (2, N, 4), (4, 3))
case("batched matmul", lambda b, x, w: x @ w, (2, 1, 3, N), (M, N, 2))
case("conv", lambda b, x, w: b.conv(x, w), (M, 5, 4, 2), (3, 2, 2, 3))
case("dilated conv", lambda b, x, w: b.conv(x, w, (), (2, 1), 2), (2, N, 4, 4), (3, 2, 2, 6))
case("strided conv", lambda b, x, w: b.conv(x, w, (2, 3), (1, 2), 2), (2, N, 9, 4), (3, 2, 2, 6))
case("depthwise conv", lambda b, x, w: b.conv(x, w, (2,), (), 3), (1, 9, 3), (2, 1, 3))
_WINDOW = {"window": (3,), "strides": (2,), "dilations": (1,), "groups": 2}
case(
    "conv gradient",
    lambda b, *xs: b.build(graph.ConvGradientOp, *xs, **_WINDOW),
    (M, 8, 4),
    (M, 3, 6),
)
case("3d conv", lambda b, x, w: b.conv(x, w, (1, 2, 2)), (1, 3, 4, 5, 2), (2, 1, 3, 2, 2))

case("softmax", lambda b, x: b.build(graph.SoftmaxOp, x, axis=0), (N, 3))
case("log_softmax", lambda b, x: b.build(graph.LogSoftmaxOp, x, axis=1), (N, 3))
case("gelu", lambda b, x: [b.build(graph.GeluOp, x, approximate=f) for f in (None, True)], (5,))
case(
    "layer_norm",
    lambda b, *xs: b.build(graph.LayerNormOp, *xs, axis=1, epsilon=1e-5),
    *((N, 4), (4,), (4,)),
)
case(
    "attention",  # Its first query sees no key.
    lambda b, *xs: b.build(graph.AttentionOp, *xs, offset=-1, after=0, safe=True, softcap=4.0),
    *((4, 3, 2), (2, N, 2), (2, N, 3)),
)
case(
    "lstm",
    lambda b, *xs: b.build_many(graph.LstmOp, *xs, given=("bias", "h0")),
    *((N, M, 2), (12, 2), (12, 3), (12,), (M, 3)),
)
case(
    "gru",
    lambda b, *xs: b.build_many(graph.GruOp, *xs, reverse=True, reset_first=True)[1],
    *((4, 2, 2), (9, 2), (9, 3)),
)


def _scan(b, h, xs, w):
    """It has a counter, values that swap places, and one that is not finite and not needed."""

    def step(b, carried, slices):
        (count, h, before, junk), (x,) = carried, slices
        new = b.tanh(h @ w + x * before) * b.cast(count, h.dtype)
        return [count + 1, new, h, junk + b.sqrt(h * 0), new * x, b.tensor(w.value), h]

    zeros = b.constant(0, h.dtype, h.shape)
    results = graph.scan(b, N, [ints(b, 1), h, zeros, zeros], [xs], step)
    return [results[2], *results[4:]]


def _nested_scans(b, h, xs, w):
    def inner(b, carried, slices):
        return [b.sin(carried[0] @ w + slices[0])]

    def outer(b, carried, slices):
        (h,) = graph.scan(b, 2, carried, slices, inner, reverse=True)
        return [h, h * h]

    return graph.scan(b, 3, [h], [xs], outer)


def _branches(b, h, xs, w):
    def step(b, carried, slices):
        (h,), (x,) = carried, slices
        is_up = b.reduce("add", x, [0]) > 0
        return branch(b, is_up, lambda b: [b.tanh(b.mul(h, w)), h], lambda b: [b.add(h, x), w])

    return graph.scan(b, N, [h], [xs], step)


def _while(b, x, w):
    start = [b.constant(True), x]
    inner = graph.Builder(block := Block(arg_types=[each.value.type for each in start]))
    grown = inner.tensor(block.args[1]) * (inner.abs(w) + 1.2)
    is_small = inner.reduce("max", inner.abs(grown), [0]) < 9
    inner.insert(graph.YieldOp.make([is_small.value, grown.value]))
    loop = graph.WhileOp.make([each.value for each in start], block.arg_types, [Region(block)])
    return b.insert(loop)[1]


case("scan", _scan, (2, 3), (N, 2, 3), (3, 3))
case("nested scans", _nested_scans, (1, 3), (3, 2, 1, 3), (3, 3))
case("branches", _branches, (3,), (N, 3), (3,))
case("while", _while, (3,), (3,))
