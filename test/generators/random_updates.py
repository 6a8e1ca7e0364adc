"""Random functions that update a few tensors, read their old and new versions, loop and branch."""

import math
import random

import numpy as np
from support.programs import returning
from xdsl.ir import Block, Region

from braze.dialects import graph
from braze.dialects.core import program
from braze.dialects.core.sizes import expr
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type

MAX_DEPTH = 2


class _Writer:
    """All tensors have one shape, so any can stand for any other."""

    def __init__(self, rng, shape, at, flag, products):
        self.products = products
        self.rng, self.shape, self.at, self.flag = rng, shape, at, flag

    def pick(self, b, tensors):
        """Mostly the newest, so that runs of updates form."""
        chosen = tensors[-1] if self.rng.random() < 0.7 else self.rng.choice(tensors)
        return b.tensor(chosen.value)

    def box(self):
        sizes = [
            self.rng.choice([1, n, self.rng.randint(1, n)]) if isinstance(n, int) else n
            for n in self.shape
        ]
        return sizes, self.starts(sizes)

    def starts(self, sizes):
        pairs = zip(self.shape, sizes, strict=True)
        return [self.rng.randint(0, n - size) if isinstance(n, int) else 0 for n, size in pairs]

    def piece(self, b, tensors, sizes):
        source = b.tensor(self.rng.choice(tensors).value)
        part = b.slice(source, self.starts(sizes), sizes)
        kind = self.rng.choice(["scaled", "scaled", "plain", "product", "flat", "splat"])
        if kind == "product" and self.products:
            return part @ b.constant(np.eye(sizes[-1], dtype=np.float32)[::-1].copy()) + 1
        if kind == "flat":
            return b.reshape(b.reshape(part, [math.prod(sizes)]) - 1, sizes)
        if kind == "splat":
            return b.constant(7, DType.F32, tuple(sizes))
        return part if kind == "plain" else part * 0.5 + self.rng.randint(1, 4)

    def steps(self, b, tensors, count, depth):
        tensors = list(tensors)
        kinds = ["update"] * 4 + ["run", "moving", "scatter", "read", "reshaped", "fresh"]
        for _ in range(count):
            kind = self.rng.choice(kinds + ["scan", "while_", "if_"] * (depth < MAX_DEPTH))
            tensors += getattr(self, kind)(b, tensors, depth)
        return tensors

    def update(self, b, tensors, depth):
        sizes, starts = self.box()
        return [b.update_slice(self.pick(b, tensors), self.piece(b, tensors, sizes), starts)]

    def run(self, b, tensors, depth):
        """One kernel computes several updates, whose boxes may overlap."""
        x, (sizes, _) = self.pick(b, tensors), self.box()
        part, source = self.piece(b, tensors, sizes), b.tensor(tensors[0].value)
        is_chained = self.rng.random() < 0.5
        for _ in range(self.rng.randint(2, 5)):
            part = part * 0.5 + 1 if is_chained else b.slice(source, self.starts(sizes), sizes) * 2
            x = b.update_slice(x, part, self.starts(sizes))
        return [x]

    def moving(self, b, tensors, depth):
        sizes, starts = self.box()
        sizes[0], starts[0] = 1, b.tensor(self.at.value) + self.rng.randint(0, 1)
        return [b.update_slice(self.pick(b, tensors), self.piece(b, tensors, sizes), starts)]

    def scatter(self, b, tensors, depth):
        indices = b.reshape(b.tensor(self.at.value) - b.iota(2), (2, 1, 1))
        rows = self.piece(b, tensors, [2, *self.shape[1:]])
        return [b.scatter(self.pick(b, tensors), indices, rows, 0, self.rng.choice([None, "add"]))]

    def read(self, b, tensors, depth):
        return [self.pick(b, tensors) * 0.5 - b.tensor(self.rng.choice(tensors).value)]

    def reshaped(self, b, tensors, depth):
        x = b.reshape(self.pick(b, tensors), (self.shape[0], math.prod(self.shape[1:])))
        row = b.reshape(self.piece(b, tensors, [1, *self.shape[1:]]), (1, x.shape[1]))
        return [b.reshape(b.update_slice(x, row, [self.rng.randint(0, 2), 0]), self.shape)]

    def fresh(self, b, tensors, depth):
        if self.rng.random() < 0.5 or expr.symbols(*self.shape):
            return [b.constant(3, DType.F32, self.shape)]
        return [b.constant(np.arange(math.prod(self.shape), dtype=np.float32).reshape(self.shape))]

    def body(self, b, outside, carried, depth):
        """Each carried value mostly comes from its own old one."""
        ends = []
        for each in carried:
            others = [*outside[:2], *carried, *ends]
            ends.append(self.pick(b, self.steps(b, [*others, each], self.rng.randint(0, 2), depth)))
        return ends

    def scan(self, b, tensors, depth):
        def step(inner, carried, slices):
            ends = self.body(inner, tensors, carried, depth + 1)
            return [*ends, self.pick(inner, [*carried, *ends])]

        carried = [self.pick(b, tensors) for _ in range(self.rng.randint(1, 2))]
        *lasts, stack = graph.scan(b, self.rng.randint(1, 3), carried, [], step)
        return [b.reduce("add", stack, [0]), *lasts] if self.rng.random() < 0.3 else lasts

    def while_(self, b, tensors, depth):
        count = b.tensor(self.at.value)
        first = [count > 0, count, self.pick(b, tensors)]
        block = Block(arg_types=[each.value.type for each in first])
        inner = graph.Builder(block)
        _, left, x = map(inner.tensor, block.args)
        ends = [left > 1, left - 1, *self.body(inner, tensors, [x], depth + 1)]
        inner.insert(graph.YieldOp.make([each.value for each in ends]))
        op = graph.WhileOp.make([each.value for each in first], block.arg_types, [Region(block)])
        return b.insert(op)[2:]

    def if_(self, b, tensors, depth):
        x, regions = self.pick(b, tensors), []
        for _ in range(2):
            inner = graph.Builder(block := Block())
            (end,) = self.body(inner, tensors, [x], depth + 1)
            inner.insert(graph.YieldOp.make([end.value]))
            regions.append(Region(block))
        return b.insert(graph.IfOp.make([self.flag.value], [x.value.type], regions))


def random_updates(seed, width=None, products=True):
    """A module and its inputs. Some are donated. A product has `width` squared weights."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    extents = (rng.randint(4, 6), rng.randint(1, 4), width or rng.choice([1, 3, 8, 19]))
    shape = (extents[0], expr.symbol("n") if seed % 3 == 0 else extents[1], extents[2])
    inputs = {name: numbers.integers(-8, 8, extents).astype(np.float32) for name in "ab"}
    inputs |= {"at": np.array(rng.randint(0, 2)), "flag": np.array(rng.random() < 0.5)}
    specs = [*[Spec(shape, DType.F32)] * 2, Spec((), DType.I64), Spec((), DType.BOOL)]
    b = graph.Builder(block := Block(arg_types=list(map(tensor_type, specs))))
    *tensors, at, flag = map(b.tensor, block.args)
    writer = _Writer(rng, shape, at, flag, products)
    tensors = writer.steps(b, tensors, rng.randint(1, 6), 0)
    results = [tensors[-1], *rng.choices(tensors, k=rng.randint(0, 2))]
    module = returning(block, inputs, [each.value for each in results])
    pairs = zip(rng.sample(range(len(results)), len(results)), "ba", strict=False)
    donated = {f"y{number}": name for number, name in pairs if rng.random() < 0.6}
    program.set_donations(program.main_function(module), donated)
    return module, inputs
