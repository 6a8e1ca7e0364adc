"""Seeded random programs of nested scans, each with a plain numpy loop that computes the same."""

import random

import numpy as np
from support.programs import returning
from xdsl.ir import Block

from braze.dialects.core.sizes import expr
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type
from braze.dialects.graph import Builder, scan

MAX_NESTING = 2
# Less than a vector, a ragged one, and enough for the kernels to take threads.
WIDTHS = (1, 3, 17, 40, 200)


class RandomScans:
    """A state is a `[batch, width]` tensor, and a sequence is a stack of states."""

    def __init__(self, seed, widths=WIDTHS):
        self.random, self.arrays = random.Random(seed), np.random.default_rng(seed)
        batch = self.random.choice([1, 2, 9, expr.symbol("batch")])
        self.shape = (batch, self.random.choice(widths))
        self.lengths = [self.random.choice([0, 1, 2, 5]), expr.symbol("steps")]
        shapes = [self.shape] * 2 + [(length, *self.shape) for length in self.lengths]
        self.block = Block(arg_types=[tensor_type(Spec(shape, DType.F32)) for shape in shapes])
        self.shapes = {f"x{number}": shape for number, shape in enumerate(shapes)}
        self.scope = _Scope(self, Builder(self.block), self.block.args, 0)
        for _ in range(self.random.randint(1, 2)):
            self.scope.grow(self.random.randint(0, 2))
            self.scope.scan()
        self.results = self.random.choices(self.scope.values[len(shapes) :], k=3)
        self.results.append(self.scope.values[-1])
        self.module = returning(self.block, self.shapes, self.results)

    def example(self, **sizes):
        """Inputs, and the results that they should give."""
        inputs = {name: self.array(shape, sizes) for name, shape in self.shapes.items()}
        known = {**sizes, **dict(zip(self.block.args, inputs.values(), strict=True))}
        self.scope.run(known)
        return inputs, [known[value] for value in self.results]

    def array(self, shape, sizes):
        return self.arrays.uniform(-1, 1, _bound(shape, sizes)).astype(np.float32)


class _Scope:
    """A block being built, and the numpy steps that mirror it. They add to a dict of values."""

    def __init__(self, program, b, visible, depth):
        self.program, self.random, self.b = program, program.random, b
        self.values, self.depth, self.steps = list(visible), depth, []

    def run(self, known):
        for step in self.steps:
            step(known)

    def pick(self, shape=None):
        """Recent values are likelier, so that most work reaches a result."""
        shape = shape or self.program.shape
        fits = [value for value in self.values if self.b.tensor(value).shape == shape]
        return self.b.tensor(self.random.choice(fits + fits[-3:] * 2))

    def define(self, tensor, function, *operands):
        def step(known):
            known[tensor.value] = function(*(known[operand.value] for operand in operands))

        self.steps.append(step)
        self.values.append(tensor.value)

    def grow(self, count):
        kinds = [self.mix, self.mix, self.project, self.fill, self.center, self.flip, self.total]
        for _ in range(count):
            self.random.choice(kinds + [self.scan] * (0 < self.depth < MAX_NESTING) * 2)()

    def mix(self):
        x, y = self.pick(), self.pick()
        self.define(self.b.tanh(x * 0.5 + y), lambda x, y: np.tanh(x * 0.5 + y), x, y)

    def project(self):
        x, width = self.pick(), self.program.shape[1]
        w = self.program.array((width, width), {}) / np.float32(width**0.5)
        product = self.b.matmul(x, self.b.transpose(self.b.constant(w), [1, 0]))
        self.define(self.b.tanh(product), lambda x: np.tanh(x @ w.T), x)

    def fill(self):
        like = self.pick()
        self.define(self.b.constant(0.25, shape=like.shape), lambda x: np.full_like(x, 0.25), like)

    def center(self):
        x = self.pick()
        peak = self.b.reduce("max", x, [1], keepdims=True)
        self.define((x - peak) * 0.5, lambda x: (x - x.max(1, keepdims=True)) * 0.5, x)

    def flip(self):
        """A result that is a view of what a kernel stores."""
        x = self.pick()
        flat = self.b.neg(self.b.reshape(x, [x.spec.size]))
        self.define(self.b.reshape(flat, x.shape), np.negative, x)

    def total(self):
        xs = self.pick((self.random.choice(self.program.lengths), *self.program.shape))
        self.define(self.b.tanh(self.b.reduce("add", xs, [0])), lambda xs: np.tanh(xs.sum(0)), xs)

    def scan(self):
        rng, shape = self.random, self.program.shape
        length, reverse = rng.choice(self.program.lengths), rng.random() < 0.3
        initial = [self.pick() for _ in range(rng.randint(0, 3))]
        scanned = [self.pick((length, *shape)) for _ in range(rng.randint(0, 2))]
        inner, arguments, yielded = _Scope(self.program, None, self.values, self.depth + 1), [], []

        def build_body(b, carried, slices):
            arguments.extend(x.value for x in carried + slices)
            inner.b = b
            inner.values += arguments
            inner.grow(rng.randint(0, 4))
            count = len(carried) + rng.randint(0 if carried else 1, 2)
            yielded.extend(inner.pick() for _ in range(count))
            return yielded

        results = scan(self.b, length, initial, scanned, build_body, reverse)

        def loop(known):
            carried = [known[x.value] for x in initial]
            stacks = [np.empty(_bound(y.shape, known), np.float32) for y in results[len(initial) :]]
            for t in range(expr.evaluate(length, known))[:: -1 if reverse else 1]:
                slices = [known[xs.value][t] for xs in scanned]
                known.update(zip(arguments, carried + slices, strict=True))
                inner.run(known)
                values = [known[y.value] for y in yielded]
                carried = values[: len(initial)]
                for stack, part in zip(stacks, values[len(initial) :], strict=True):
                    stack[t] = part
            known.update(zip([y.value for y in results], carried + stacks, strict=True))

        self.steps.append(loop)
        self.values += [y.value for y in results]


def _bound(shape, sizes):
    return [expr.evaluate(size, sizes) for size in shape]
