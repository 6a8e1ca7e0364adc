"""Seeded programs around large contractions: matmuls, convolutions, attention, groups and scans.

A program can be built for any element type, and is the same for each. So its copy in f64 is the
oracle. Weights are scaled so that every sum is about 1, which lets one bound serve for all.
"""

import math
import random

import numpy as np
from support.programs import returning
from xdsl.ir import Block, Region

from braze.dialects import graph
from braze.dialects.core.sizes import expr
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type
from braze.dialects.graph.attention import AttentionOp
from braze.dialects.graph.control import scan


class Program:
    """`kind` builds it. Its numbers are those that `grid`, a float type, can hold."""

    def __init__(self, kind, seed, dtype, grid):
        self.rng, self.dtype, self.grid = random.Random(f"{kind.__name__} {seed}"), dtype, grid
        self.block, self.scales, self.open = Block(), {}, {}
        self.b, self.draw = graph.Builder(self.block), np.random.default_rng(seed)
        self.rounds_once = False
        """Whether the only operands that a precision may round are inputs and weights."""
        results = kind(self)
        self.module = returning(self.block, list(self.scales), [y.value for y in results])

    def calls(self):
        """Inputs, for each of the sizes to try."""
        shapes = [self.b.tensor(each).shape for each in self.block.args]
        for turn in range(3 if self.open else 1):
            sizes = {name: tried[turn] for name, tried in self.open.items()}
            yield {
                name: self._numbers([int(expr.evaluate(n, sizes)) for n in shape], scale)
                for (name, scale), shape in zip(self.scales.items(), shapes, strict=True)
            }

    def input(self, *shape, scale=1.0):
        self.scales[f"x{len(self.scales)}"] = scale
        type_ = tensor_type(Spec(shape, self.dtype))
        return self.b.tensor(self.block.insert_arg(type_, len(self.block.args)))

    def weights(self, *shape, scale=1.0):
        """Mostly a constant."""
        if self.chance(0.3) or expr.symbols(*shape):
            return self.input(*shape, scale=scale)
        return self.b.constant(self._numbers(shape, scale))

    def size(self, *sizes, may_be_open=0.0, may_be_empty=True):
        """An open one is also tried with a size around a tile's, and with almost nothing."""
        size = self.choice(*sizes)
        if not self.chance(may_be_open):
            return size
        least = self.choice(0, 1, 2) if may_be_empty else 1
        self.open[name := f"n{len(self.open)}"] = (size, self.choice(7, 32, 64, 65), least)
        return expr.symbol(name)

    def choice(self, *options):
        return self.rng.choice(options)

    def chance(self, share):
        return self.rng.random() < share

    def _numbers(self, shape, scale):
        if not self.grid.is_float:
            return self.draw.integers(-100, 100, shape).astype(self.dtype.numpy)
        drawn = self.draw.standard_normal(shape) * scale
        return drawn.astype(self.grid.numpy).astype(self.dtype.numpy)


def _per_term(*depth):
    return max(math.prod(map(expr.hint, depth)), 1) ** -0.5


def _swapped(x):
    return x.builder.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def _operand(p, make, shape, scale=1.0):
    """A view of a tensor that lies in another way."""
    b, (*batch, rows, columns) = p.b, shape
    match p.choice("plain", "plain", "plain", "transposed", "transposed", "sliced", "heads"):
        case "transposed":
            return _swapped(make(*batch, columns, rows, scale=scale))
        case "sliced":
            starts, steps = [p.choice(0, 1, 8) for _ in range(2)], [p.choice(1, 1, 2), 1]
            p.rng.shuffle(steps)
            ends = [a + n * step for a, n, step in zip(starts, (rows, columns), steps, strict=True)]
            whole = make(*batch, *ends, scale=scale)
            return b.slice(whole, [0] * len(batch) + starts, shape, [1] * len(batch) + steps)
        case "heads" if len(batch) == 1:
            return b.transpose(make(rows, *batch, columns, scale=scale), [1, 0, 2])
    return make(*shape, scale=scale)


def _epilogue(p, z):
    """One or several outputs."""
    b, kind = p.b, p.choice("none", "bias", "residual", "gelu", "long", "two", "turned", "rows")
    if kind == "none":
        return [z]
    y = z + p.weights(z.shape[-1])
    if not p.grid.is_float:
        return [z, y] if kind == "two" else [_swapped(y) if kind == "turned" else y]
    match kind:
        case "residual":
            return [b.relu(y + p.input(*z.shape))]
        case "gelu":
            return [y * (b.erf(y * 0.75) + 1) * 0.5]
        case "long":
            for function in ("tanh", "sigmoid", "exp", "erf") * 3:
                y = b.apply(function, y) - z * 0.25
            return [b.tanh(y)]
        case "two":
            return [z, b.sigmoid(y)]
        case "turned":
            return [_swapped(y)]
        case "rows":
            return [y - b.reduce("max", y, [-1], keepdims=True)]
    return [y]


def matmul(p):
    m = p.size(1, 8, 9, 16, 17, 33, 49, 64, 100, 128, 197, may_be_open=0.25)
    n = p.size(1, 8, 10, 24, 32, 48, 64, 67, 96, 130, 192, may_be_open=0.1)
    is_small = expr.hint(m * n) <= 64 * 64
    depths = [0, 3, 8, 16, 24, 31, 32, 64, 65, 100, 128, 200, *[768, 1000, 2049] * is_small]
    k = p.size(*depths, may_be_open=0.1)
    batches = p.choice(*[([], [])] * 4, ([3], []), ([], [2]), ([3], [3]), ([2, 1], [1, 3]))
    left, right = (p.weights, p.input) if p.chance(0.15) else (p.input, p.weights)
    x = _operand(p, left, [*batches[0], m, k])
    w = _operand(p, right, [*batches[1], k, n], _per_term(k))
    p.rounds_once = not p.chance(0.15)
    return _epilogue(p, (x if p.rounds_once else p.b.abs(x - p.input(k))) @ w)


def convolution(p):
    b, rank = p.b, p.choice(1, 2, 2, 2, 2, 3)
    window = [p.choice(1, 3, 3, 2, 5 if rank < 3 else 1) for _ in range(rank)]
    strides, dilations = ([p.choice(1, 1, 1, 2) for _ in window] for _ in range(2))
    ins, outs = p.choice(3, 4, 8, 16, 20, 32, 64), p.choice(8, 12, 16, 32, 40, 64)
    groups, lengths = p.choice(1, 1, 1, 2, 3), [(40, 64, 101), (7, 8, 11, 14), (3, 4, 5)][rank - 1]
    pads = [(n - 1) * d for n, d in zip(window, dilations, strict=True)]
    is_padded = p.chance(0.7)
    space = [p.size(*lengths, may_be_open=0.08 * (rank < 3), may_be_empty=False) for _ in window]
    space = [n + pad * (not is_padded) for n, pad in zip(space, pads, strict=True)]
    batch = p.size(1, 1, 2, may_be_open=0.15 * (rank == 1))
    if p.chance(0.4):
        x = b.transpose(p.input(batch, groups * ins, *space), [0, *range(2, rank + 2), 1])
    else:
        x = p.input(batch, *space, groups * ins)
    if is_padded and any(pads):
        low, high = [n // 2 for n in pads], [n - n // 2 for n in pads]
        x = b.pad(x, [0, *low, 0], [0, *high, 0], p.choice(0, 0, 0, 1))
    w = p.weights(*window, ins, groups * outs, scale=_per_term(*window, ins))
    results, p.rounds_once = _epilogue(p, b.conv(x, w, strides, dilations, groups)), True
    is_first = p.chance(0.4)
    return [b.transpose(y, [0, rank + 1, *range(1, rank + 1)]) if is_first else y for y in results]


def attention(p):
    b, heads, groups = p.b, p.choice(1, 2), p.choice(1, 1, 3)
    queries = p.size(1, 5, 17, 32, 64, 70, 128, 150, may_be_open=0.2)
    is_square = p.chance(0.4)
    lengths = (5, 16, 32, 64, 70, 128, 200)
    keys = queries if is_square else p.size(*lengths, may_be_open=0.3, may_be_empty=False)
    depth = p.choice(8, 16, 20, 32, 64, 64, 64, 80, 96, 128, 256)
    width = p.choice(8, 24, 64) if p.chance(0.15) else depth
    q = _operand(p, p.input, [heads * groups, queries, depth])
    k, v = (_operand(p, p.input, [heads, keys, n]) for n in (depth, width))
    given = {"mask": p.input(p.choice(1, queries), keys)} if p.chance(0.3) else {}
    if p.chance(0.25) and groups == 1:
        scores = q @ _swapped(k) * 2.0 ** round(math.log2(depth**-0.5))
        y = b.build(graph.SoftmaxOp, scores + given["mask"] if given else scores, axis=2) @ v
    else:
        given |= {"mask": given["mask"] > -0.5} if given and p.chance(0.5) else {}
        given |= {"sink": p.input(heads * groups, 1, 1)} if p.chance(0.15) else {}
        window = p.choice({}, {}, {"after": 0}, {"after": 0}, {"after": 0, "before": 40})
        options = window | {"offset": keys - queries if window else None, "safe": True}
        options |= {"softcap": p.choice(None, None, 4.0), "given": tuple(given) or None}
        y = b.build(AttentionOp, q, k, v, *given.values(), **options)
    merged = b.reshape(b.transpose(y, [1, 0, 2]), (queries, heads * groups * width))
    return [merged if p.chance(0.5) else y]


def group(p):
    """Two contractions that are to be one kernel."""
    m = p.size(9, 32, 70, 128, 260, may_be_open=0.2)
    k, n, last = (p.choice(16, 24, 64, 100, 128) for _ in range(3))
    x, w = p.input(m, k), p.weights(k, n, scale=_per_term(k))
    kind = p.choice("chain", "chain", "gated", "sum", "apart", "normed")
    other = p.input(m, last)
    shape = {"chain": (n, last), "gated": (k, n), "sum": (last, n)}.get(kind, (k, last))
    shape = (n, last) if kind == "normed" else shape
    second = p.weights(*shape, scale=_per_term(shape[0]))
    b = graph.Builder(block := Block())
    x, w, other, second = (b.tensor(each.value) for each in (x, w, other, second))
    z = x @ w
    results = {
        "chain": lambda: [b.relu(z) @ second, *[z] * p.chance(0.3)],
        "normed": lambda: [(z - b.reduce("max", z, [1], keepdims=True)) * 0.5 @ second],
        "gated": lambda: [b.sigmoid(z) * (x @ second)],
        "sum": lambda: [b.tanh(z + other @ second)],
        "apart": lambda: [z, x @ second],
    }[kind]()
    b.insert(graph.YieldOp.make([y.value for y in results]))
    return p.b.insert(graph.FusionOp.make([], [y.value.type for y in results], [Region(block)]))


def recurrence(p):
    steps, batch, width = p.choice(2, 3), p.size(8, 20, 64, may_be_open=0.2), p.choice(32, 50, 96)
    w, u = (p.weights(width, width, scale=0.5 * _per_term(width)) for _ in range(2))
    is_deep = p.chance(0.4)

    def step(b, carried, slices):
        h = b.tanh(carried[0] @ w + slices[0] @ u)
        return [b.tanh(h @ u) if is_deep else h, h]

    return scan(p.b, steps, [p.input(batch, width)], [p.input(steps, batch, width)], step)


KINDS = (matmul, convolution, attention, matmul, group, attention, matmul, convolution, recurrence)
INTEGER_KINDS = (matmul, convolution)
# An element type, and the precision that it is compiled with.
NUMBERS = (
    *[(DType.F32, precision) for precision in ("f32", "tf32", "tf32x3", "bf16")] * 2,
    *[(dtype, "f32") for dtype in (DType.F16, DType.BF16, DType.F64, DType.I32)],
    (DType.F16, "bf16"),
)
