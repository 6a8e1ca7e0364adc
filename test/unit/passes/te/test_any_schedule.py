"""A schedule that the verifier accepts gives the right numbers."""

import random

import numpy as np
import pytest
from random_graphs import random_module

import braze
from braze.dialects.te import Loop
from braze.dialects.verify import verify_module
from braze.passes.kernels import transform_kernels
from braze.passes.te.nests import find_nests, shared_axes
from braze.passes.te.schedule.tiling import nested


def random_loops(rng, axes, steps, tiles):
    """Walk `axes` in any order. `steps` has the blocks around, and `tiles` the kinds still free."""
    blocks, loops = [], []
    for axis in rng.sample(list(axes), len(axes)):
        if steps.get(axis) == 1:
            continue
        kind = rng.choice(["each", *tiles, *tiles])
        sizes = [n for n in (2, 3, 4, 8) if steps.get(axis, n) % n == 0] or [1]
        loops.append(Loop(axis, kind, 1 if kind == "each" else rng.choice(sizes)))
        if axis not in steps:
            if rng.random() < 0.3:
                blocks.append(Loop(axis, "by", loops[-1].step * rng.choice([1, 2, 5])))
            outermost = blocks[-1] if blocks and blocks[-1].axis == axis else loops[-1]
            if isinstance(axes[axis], int) and axes[axis] > 1 and rng.random() < 0.25:
                outermost.peel = (rng.randrange(1, axes[axis]),)
    return blocks + loops


def random_schedule(rng, kernel):
    nests = find_nests(kernel)
    shared = {axis: rng.choice([1, 4, 6]) for axis in shared_axes(nests) if rng.random() < 0.7}
    body = []
    for nest in nests:
        kept = random_loops(rng, nest.axes, shared, ["rows", "lanes"])
        free = sorted({"rows", "lanes"} - {loop.kind for loop in kept})
        inner = [
            node
            for stage in nest.stages
            for node in nested(random_loops(rng, stage.reduced, {}, free), [stage])
        ]
        body += nested(kept, inner)
    outer = [Loop(axis) if step == 1 else Loop(axis, "by", step) for axis, step in shared.items()]
    kernel.schedule = level = nested(outer, body)
    unwalked = set(shared_axes(nests))
    while len(level) == 1 and getattr(level[0], "axis", None) in unwalked and rng.random() < 0.7:
        unwalked.remove(level[0].axis)
        level[0].parallel = True
        level = level[0].body


@pytest.mark.parametrize("seed", range(60))
def test_random_schedules(seed):
    rng = random.Random(seed)
    module, inputs = random_module(seed, operations=8, open_sizes=seed % 3 == 0)
    want = braze.evaluate(module, inputs)
    names = braze.Pipeline.default().names
    braze.Pipeline(*names[: names.index("schedule")]).run(module)
    transform_kernels(module, lambda kernel: random_schedule(rng, kernel))
    verify_module(module)
    got = braze.compile(module, threads=3, cache=False).run(inputs)
    for actual, expected in zip(got, want, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, strict=True)
