"""Seeded random graph programs, for tests that compare a pass's output with its input.

Every value stays within a few units, and no result depends on a comparison of rounded numbers, so
any order of summing gives nearly the same results.
"""

import math
import random

import numpy as np
from support.programs import returning
from xdsl.ir import Block

from braze.dialects.core.sizes import expr
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type
from braze.dialects.graph import Builder, ConstantOp

# Ones, primes, whole vectors, and more than a register tile.
EXTENTS = (1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 32, 48, 67, 96, 130)
MAX_ELEMENTS = 10_000
MAX_RANK = 4
MAX_MAGNITUDE = 8


def random_module(seed, operations=20, open_sizes=False):
    """A module with at least that many operations, and a dict of arrays for its inputs.

    With `open_sizes`, some extents of the inputs are symbols.
    """
    graph = _RandomGraph(seed, open_sizes)
    while sum(not isinstance(op, ConstantOp) for op in graph.b.created) < operations:
        graph.grow()
    return graph.finish(), graph.inputs


class _RandomGraph:
    def __init__(self, seed, open_sizes):
        self.random = random.Random(seed)
        self.arrays = np.random.default_rng(seed)
        self.block = Block()
        self.b = Builder(self.block)
        self.inputs = {}
        self.sizes = {}
        self.magnitudes = {}
        """For each tensor that later operations may read, a bound on its elements."""
        shape = self.shape(self.random.randint(1, 3))
        if open_sizes:
            opened = {self.random.randrange(len(shape)), self.random.randrange(len(shape))}
            self.sizes = {f"n{axis}": shape[axis] for axis in opened}
            shape = [expr.symbol(f"n{i}") if i in opened else size for i, size in enumerate(shape)]
        self.magnitudes[self.input(shape)] = 1

    def grow(self):
        x = self.pick(list(self.magnitudes))
        steps = [self.unary, self.binary, self.binary, self.select, self.broadcast, self.reshape]
        if x.rank:
            steps += [self.transpose, self.slice, self.split, self.concat, self.pad]
            steps += [self.reduce, self.normalize, self.gather, self.gather_elements]
        if x.rank >= 2:
            steps += [self.matmul, self.matmul]
        self.random.choice(steps)(x, self.magnitudes[x])

    def finish(self):
        computed = [x.value for x in self.magnitudes if x.value.owner is not self.block]
        results = [v for v in computed if not v.uses or self.random.random() < 0.1]
        results = list(dict.fromkeys(results))
        return returning(self.block, self.inputs, results)

    # Choices

    def pick(self, tensors):
        """Mostly a recent one, so that graphs are deep and paths meet again."""
        return tensors[-1 - int(self.random.expovariate(0.5)) % len(tensors)]

    def shape(self, rank):
        shape = []
        for _ in range(rank):
            shape.append(self.extent(MAX_ELEMENTS // 4 // math.prod(shape)))
        self.random.shuffle(shape)
        return shape

    def extent(self, at_most):
        return self.random.choice([size for size in EXTENTS if size <= max(at_most, 1)])

    def actual(self, shape):
        return [expr.evaluate(size, self.sizes) for size in shape]

    def room(self, shape):
        """How many times this shape fits into the largest tensor allowed."""
        return MAX_ELEMENTS // math.prod(self.actual(shape))

    def fixed_axis(self, x):
        axes = [axis for axis, size in enumerate(x.shape) if isinstance(size, int)]
        return self.random.choice(axes) if axes else None

    def input(self, shape, array=None):
        if array is None:
            array = self.arrays.uniform(-1, 1, self.actual(shape)).astype(np.float32)
        spec = Spec(tuple(shape), DType.of(array.dtype))
        value = self.block.insert_arg(tensor_type(spec), len(self.inputs))
        value.name_hint = f"x{len(self.inputs)}"
        self.inputs[value.name_hint] = array
        return self.b.tensor(value)

    def partner(self, shape, fits=None):
        """An earlier tensor that fits, or else a new input or constant; and its magnitude."""
        fits = fits or (lambda other: other == tuple(shape))
        earlier = [x for x in self.magnitudes if fits(x.shape)]
        if earlier and self.random.random() < 0.75:
            chosen = self.pick(earlier)
            return chosen, self.magnitudes[chosen]
        if expr.symbols(*shape) or self.random.random() < 0.6:
            return self.input(shape), 1
        return self.b.constant(self.arrays.uniform(-1, 1, shape).astype(np.float32)), 1

    def indices(self, shape, extent):
        """From an input, at times through arithmetic or a table, as in a tree walk."""
        dtype = self.random.choice([np.int32, np.int64])
        array = self.arrays.integers(-extent, extent, self.actual(shape)).astype(dtype)
        indices = self.input(shape, array)
        if self.random.random() < 0.5:
            indices = -1 - indices
        if self.random.random() < 0.5:
            table = self.b.constant(self.arrays.integers(0, extent, extent).astype(dtype))
            indices = self.b.gather(table, indices)
        return indices

    def keep(self, x, magnitude):
        if magnitude > MAX_MAGNITUDE:
            x, magnitude = x * (1 / magnitude), 1
        self.magnitudes[x] = magnitude

    # Steps

    def unary(self, x, magnitude):
        name = self.random.choice(["neg", "abs", "relu", "tanh", "sigmoid", "erf"])
        self.keep(self.b.apply(name, x), magnitude if name in ("neg", "abs", "relu") else 1)

    def binary(self, x, magnitude):
        shape = x.shape
        if self.random.random() < 0.3:
            shape = [self.random.choice([1, size]) for size in shape[self.random.randint(0, 1) :]]
        y, other = self.partner(shape)
        name = self.random.choice(["add", "sub", "mul", "min", "max"])
        result = self.b.apply(name, *self.random.sample([x, y], 2))
        self.keep(result, magnitude * other if name == "mul" else magnitude + other)

    def select(self, x, magnitude):
        y, other = self.partner(x.shape)
        self.keep(self.b.select(self.input(x.shape) < 0.0, x, y), max(magnitude, other))

    def broadcast(self, x, magnitude):
        shape = [1, *x.shape] if x.rank < MAX_RANK and 1 not in x.shape else list(x.shape)
        if 1 in shape:
            shape[shape.index(1)] = self.extent(self.room(shape))
            self.keep(self.b.broadcast(x, shape), magnitude)

    def reshape(self, x, magnitude):
        shape, axis = list(x.shape), self.fixed_axis(x)
        if x.rank > 1 and self.random.random() < 0.6:
            at = self.random.randrange(x.rank - 1)
            shape[at : at + 2] = [shape[at] * shape[at + 1]]
            axis = self.random.choice([None, at if isinstance(shape[at], int) else None])
        if axis is not None and len(shape) < MAX_RANK:
            size = shape[axis]
            factor = self.random.choice([n for n in range(1, size + 1) if size % n == 0])
            shape[axis : axis + 1] = [factor, size // factor]
        self.keep(self.b.reshape(x, shape), magnitude)

    def transpose(self, x, magnitude):
        self.keep(self.b.transpose(x, self.random.sample(range(x.rank), x.rank)), magnitude)

    def slice(self, x, magnitude):
        if (axis := self.fixed_axis(x)) is None:
            return
        starts, steps, shape = [0] * x.rank, [1] * x.rank, list(x.shape)
        start, step = self.random.randrange(shape[axis]), self.random.choice([1, 1, 2, -1])
        count = len(range(start, shape[axis] if step > 0 else -1, step))
        starts[axis], steps[axis], shape[axis] = start, step, count
        self.keep(self.b.slice(x, starts, shape, steps), magnitude)

    def split(self, x, magnitude):
        if (axis := self.fixed_axis(x)) is None or (size := x.shape[axis]) == 1:
            return
        first = self.random.randrange(1, size)
        equal = [[size // count] * count for count in (2, 3, 4) if size % count == 0]
        for piece in self.b.split(x, self.random.choice([*equal, [first, size - first]]), axis):
            self.keep(piece, magnitude)

    def concat(self, x, magnitude):
        axis = self.random.randrange(x.rank)

        def fits(shape):
            same = shape[:axis] == x.shape[:axis] and shape[axis + 1 :] == x.shape[axis + 1 :]
            return same and len(shape) == x.rank and self.room(shape) >= 3

        if fits(x.shape):
            others = [self.partner(x.shape, fits) for _ in range(self.random.randint(1, 2))]
            pieces, bounds = zip(
                *self.random.sample([(x, magnitude), *others], len(others) + 1), strict=True
            )
            self.keep(self.b.concat(pieces, axis), max(bounds))

    def pad(self, x, magnitude):
        low, high = ([self.random.choice([0, 0, 1, 2]) for _ in x.shape] for _ in range(2))
        if self.room([sum(sizes) for sizes in zip(low, x.shape, high, strict=True)]):
            self.keep(self.b.pad(x, low, high, 0.5), max(magnitude, 1))

    def reduce(self, x, magnitude):
        axes = self.random.sample(range(x.rank), min(x.rank, self.random.choice([1, 1, 2])))
        combiner = self.random.choice(["add", "max", "min"])
        count = math.prod(self.actual([x.shape[axis] for axis in axes])) if combiner == "add" else 1
        self.keep(self.b.reduce(combiner, x, axes, self.random.random() < 0.5), magnitude * count)

    def normalize(self, x, magnitude):
        """A softmax or a centring, along any axis."""
        axes = [self.random.randrange(x.rank)]
        shifted = x - self.b.reduce("max", x, axes, keepdims=True)
        if self.random.random() < 0.5:
            self.keep(shifted, 2 * magnitude)
        else:
            weights = self.b.exp(shifted)
            self.keep(weights / self.b.reduce("add", weights, axes, keepdims=True), 1)

    def gather(self, x, magnitude):
        axis = self.random.randrange(x.rank)
        shape = [self.extent(self.room(x.shape[:axis] + x.shape[axis + 1 :]) // 2)]
        shape += self.random.choice([[], [], [2]]) if x.rank < MAX_RANK else []
        indices = self.indices(shape, self.actual(x.shape)[axis])
        self.keep(self.b.gather(x, indices, axis), magnitude)

    def gather_elements(self, x, magnitude):
        axis = self.random.randrange(x.rank)
        indices = self.indices(x.shape, self.actual(x.shape)[axis])
        self.keep(self.b.gather_elements(x, indices, axis), magnitude)

    def matmul(self, x, magnitude):
        *batch, rows, depth = x.shape
        columns = self.extent(min(self.room([*batch, rows]), self.room([*batch, depth])))

        def fits(shape):
            matches = len(shape) >= 2 and shape[-2] == depth and list(shape[:-2]) in ([], batch)
            return matches and self.room([*batch, rows, shape[-1]])

        y, other = self.partner([*self.random.choice([[], batch]), depth, columns], fits)
        self.keep(x @ y, magnitude * other * self.actual([depth])[0])
