"""A schedule that the verifier accepts gives the right numbers."""

import random

import numpy as np
import pytest
from generators.random_graphs import random_module
from support.programs import module_of, nested

import braze
from braze.backends.cpu import host_target
from braze.dialects.core.verification.verify import verify_module
from braze.dialects.graph import SoftmaxOp
from braze.dialects.targets.target import set_target
from braze.dialects.te import Loop
from braze.passes.analysis.nests import find_nests, shared_axes
from braze.passes.rewriting.kernels import transform_kernels
from braze.passes.schedule.search import apply_recipes
from braze.passes.schedule.search.recipes import subjects
from braze.passes.schedule.search.variations import default_recipe, vary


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
        for loop in [loop for loop in kept if loop.kind in ("rows", "lanes")]:
            loop.tails = tuple(size for size in range(1, loop.step) if rng.random() < 0.3)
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


def schedule_from_nothing(rng, module):
    transform_kernels(module, lambda kernel: random_schedule(rng, kernel))


def wander_from_default(rng, module):
    """The tuner's moves reach what the above does not: packing, epilogue loops and balancing."""
    recipes = {}
    set_target(module, host_target())
    for subject in subjects(module):
        recipe = default_recipe(subject)
        for _ in range(6):
            recipe = vary(subject, recipe, rng) or recipe
        recipes[subject.key()] = recipe
    assert apply_recipes(module, recipes) == recipes.keys()


def random_layer(seed):
    """Contractions with several tiles and a tail on every axis, which small graphs lack."""
    rng = np.random.default_rng(seed)
    m, k, n = rng.integers(9, 70, 3).tolist()

    def draw(*shape):
        return rng.uniform(-0.5, 0.5, shape).astype(np.float32)

    def gates(b, x):
        return b.tanh(x @ b.constant(draw(k, n))) * b.sigmoid(x @ b.constant(draw(k, n)))

    def attention(b, x, y):
        return b.build(SoftmaxOp, x @ b.transpose(y, (0, 2, 1)), axis=2) @ y

    def convolution(b, x):
        return b.conv(b.pad(x, (0, 1, 1, 0), (0, 1, 1, 0)), b.constant(draw(3, 3, 5, n)))

    body, inputs = [
        (lambda _, x, y: x @ y, {"x": draw(m, k), "y": draw(k, n)}),
        (gates, {"x": draw(m if seed % 8 < 4 else 1, k)}),
        (attention, {"x": draw(2, m, k), "y": draw(2, n, k)}),
        (convolution, {"x": draw(1, 7, m // 3, 5)}),
    ][seed % 4]
    return module_of(body, **inputs), inputs


def check(module, inputs, schedule, seed):
    want = braze.evaluate(module, inputs)
    names = braze.Pipeline.default().names
    braze.Pipeline(*names[: names.index("schedule")]).run(module)
    schedule(random.Random(seed), module)
    verify_module(module)
    got = braze.compile(module, threads=3, cache=False).run(inputs)
    for actual, expected in zip(got, want, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("schedule", "seed"),
    [
        *((schedule_from_nothing, seed) for seed in range(60)),
        *((wander_from_default, seed) for seed in range(60, 72)),
    ],
)
def test_random_graphs(schedule, seed):
    check(*random_module(seed, operations=8, open_sizes=seed % 3 == 0), schedule, seed)


@pytest.mark.parametrize("seed", range(16))
def test_random_layers(seed):
    check(*random_layer(seed), wander_from_default, seed)
