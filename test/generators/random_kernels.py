"""Seeded te kernels of a few stages each, of the kinds that schedules treat differently.

All stages are matrices over the axes i and j. Values stay within a few units.
"""

import math
import random

import numpy as np
from support.programs import kernel_module

from braze.dialects.core.types.spec import Spec
from braze.dialects.dtypes import DType
from braze.dialects.expr import maximum, minimum, symbol, variable
from braze.dialects.scalar import terms
from braze.dialects.te import Kernel, Merge, Output, Stage

EXTENTS = (1, 2, 3, 5, 8, 12, 16, 19, 33)
i, j, k = map(variable, "ijk")


def random_kernel(seed):
    """A module with one kernel that has no schedule, and a dict of arrays for its inputs."""
    maker = _Maker(seed)
    x = maker.argument(maker.rows, maker.extent())
    for _ in range(maker.random.randint(1, 3)):
        x = maker.random.choice(_STEPS)(maker, x)
    matrices = [stage.results[0] for stage in maker.stages[:-1] if len(stage.axes) == 2]
    kept = [each for each in matrices if maker.random.random() < 0.1]
    outputs = [Output(source, n, (i, j)) for n, source in enumerate([x, *kept])]
    results = [output.source.spec for output in outputs]
    kernel = Kernel("k", maker.arguments, results, maker.stages, outputs)
    return kernel_module(kernel), maker.inputs


class _Maker:
    def __init__(self, seed):
        self.random, self.draw = random.Random(seed), np.random.default_rng(seed)
        self.arguments, self.stages, self.inputs = [], [], {}
        self.height = self.extent()
        self.rows = symbol("n") if seed % 4 == 0 else self.height

    def extent(self):
        return self.random.choice(EXTENTS)

    def argument(self, *shape):
        name = f"x{len(self.arguments)}"
        sizes = [self.height if size == self.rows else size for size in shape]
        self.inputs[name] = self.draw.uniform(-1, 1, sizes).astype(np.float32)
        self.arguments.append(terms.Source(Spec(shape, DType.F32), name))
        return self.arguments[-1]

    def stage(self, shape, *values, combiner=None, depth=None):
        stage = Stage.of(dict(zip("ij", shape, strict=False)), values, f"s{len(self.stages)}_")
        stage.combiner, stage.reduced = combiner, {"k": depth} if combiner else {}
        self.stages.append(stage)
        return stage.results


def _map(maker, x):
    return maker.stage(x.shape, terms.apply("tanh", x[i, j] + maker.argument(x.shape[1])[j]))[0]


def _matmul(maker, x):
    (rows, depth), columns = x.shape, maker.extent()
    if maker.random.getrandbits(1):
        weight = maker.argument(depth, columns)[k, j]
    else:
        weight = maker.argument(columns, depth)[j, k]
    return maker.stage((rows, columns), x[i, k] * weight, combiner="add", depth=depth)[0]


def _window(maker, x):
    """Down the rows, with the edge repeated, or along them, where the result is shorter."""
    rows, columns = x.shape
    if columns > 2 and maker.random.getrandbits(1):
        return maker.stage((rows, columns - 2), x[i, j + k], combiner="max", depth=3)[0]
    above = x[minimum(maximum(i + k - 1, 0), rows - 1), j]
    return maker.stage(x.shape, above * 0.25, combiner="add", depth=3)[0]


def _stencil(maker, x):
    rows, columns = x.shape
    if not isinstance(rows, int) or rows < 3:
        return maker.stage(x.shape, x[i, j] - x[maximum(i - 1, 0), j])[0]
    return maker.stage((rows - 2, columns), x[i, j] - x[i + 2, columns - 1 - j] * 0.5)[0]


def _resample(maker, x):
    rows, columns = x.shape
    if columns > 8:
        return maker.stage((rows, columns // 2), x[i, j * 2] - x[i, j * 2 + 1])[0]
    return maker.stage((rows, columns * 3), -x[i, j // 3])[0]


def _normalise(maker, x):
    """With a reduction of two states: the maximum, and the sum of the powers below it."""

    def merge(a, b):
        peak = terms.apply("max", a[0], b[0])
        scales = [terms.apply("exp", each[0] - peak) for each in (a, b)]
        return peak, a[1] * scales[0] + b[1] * scales[1]

    lowest, zero, one = (terms.constant(n, DType.F32) for n in (-(2.0**100), 0, 1))
    combiner = Merge.of([lowest, zero], merge)
    peak, total = maker.stage(x.shape[:1], x[i, k], one, combiner=combiner, depth=x.shape[1])
    return maker.stage(x.shape, terms.apply("exp", x[i, j] - peak[i]) / total[i] * math.e)[0]


_STEPS = (_map, _matmul, _matmul, _window, _window, _stencil, _resample, _normalise)
