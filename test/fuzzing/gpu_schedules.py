"""Any schedule for a GPU that the verifier accepts gives the right numbers, and has no race."""

import math
import random
from collections import Counter

import numpy as np
from fuzzing.gpu_products import TOLERANCES, any_tiles, assert_within
from fuzzing.primitives import try_primitives
from generators.random_gpu_schedules import randomly_scheduled, vary
from support.gpu_target import ARCHITECTURES, TARGET, running
from support.programs import module_of

import braze
from braze.dialects import expr, te
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.core.types.dtypes import DType
from braze.dialects.graph.attention import AttentionOp
from braze.dialects.scalar import terms
from braze.driver.targets import choose_target
from braze.passes.schedule import kernel_pass

# The simulator takes as long for one thread as for thousands. A slower schedule is only compiled.
MOST_STEPS = 20_000


def check_schedule(seed):
    module, inputs, want = randomly_scheduled(seed)
    _check(module, TARGET, inputs, want, 1e-4)


def check_varied(seed):
    """Braze's own schedule of a matmul or of attention, changed by primitives or word by word."""
    rng, counts = random.Random(seed), Counter()
    architecture, precision = rng.choice(ARCHITECTURES), rng.choice(["f32", "tf32", "bf16", "bf16"])
    body, inputs = (_attention if seed % 3 == 0 else _matmul)(rng, np.random.default_rng(seed))
    module = module_of(body, **inputs)
    want = braze.evaluate(module, inputs)
    choose_target(module, architecture)
    with any_tiles(rng, most_results=64 * 64):
        pipeline = braze.Pipeline.default(precision=precision)
        braze.Pipeline(*list(pipeline)[: pipeline.names.index("schedule") + 1]).run(module)

    @kernel_pass("at-random", scheduled=True)
    def at_random(s):
        counts.update(try_primitives(s, rng, 16))

    if seed % 2:
        braze.Pipeline(at_random).run(module)
    else:
        for op in [op for op in module.ops if isinstance(op, te.KernelOp)]:
            vary(rng, kernel := op.read(), 4)
            op.write(kernel)
    tolerance = TOLERANCES[precision if body is _attend else "sums"]
    _check(module, running(architecture), inputs, want, tolerance)
    return counts


def _check(module, target, inputs, want, tolerance):
    try:
        model = braze.compile(parse_module(print_ir(module)), target=target, cache=False)
    except braze.BrazeError as error:  # Two limits are known only when buffers are laid out.
        if "bytes of shared memory" in str(error) or "cannot read it" in str(error):
            return
        raise
    kernels = [op.read() for op in module.ops if isinstance(op, te.KernelOp) and op.is_scheduled]
    if sum(map(_steps_of_a_thread, kernels)) <= MOST_STEPS:
        assert_within(model.run(inputs), want, tolerance)


def _steps_of_a_thread(kernel):
    """Roughly, with an open size as 8."""
    total = 0
    for stage, path in te.placements(kernel.schedule):
        steps, spans = terms.cost(stage.values) + 4, {}
        for loop in path:
            extent = te.extent_of(loop)
            span = spans.get(loop.axis, 8 if expr.symbols(extent) else extent)
            trips = 1 if loop.parallel else math.ceil(span / loop.step / loop.threads)
            steps, spans[loop.axis] = steps * trips * (loop.kind == "by" or loop.step), loop.step
        total += steps / (32 if "mma" in str(stage.instruction) else 1)
    return total


def _numbers(draw, *shape):
    """No precision needs to round them."""
    return draw.standard_normal(shape).astype(DType.BF16.numpy).astype(np.float32)


def _matmul(rng, draw):
    m, k, n = rng.choice([16, 40, 64]), rng.choice([32, 100, 192]), rng.choice([16, 40, 64])
    w, is_constant = _numbers(draw, k, n) / 8, rng.random() < 0.5

    def body(b, x, given):
        return b.relu(x @ (b.constant(w) if is_constant else given))

    return body, {"x": _numbers(draw, m, k), "w": w}


def _attend(b, q, k, v):
    return b.build(AttentionOp, q, k, v, after=0 if q.shape == k.shape else None)


def _attention(rng, draw):
    queries, keys, depth = rng.choice([32, 100]), rng.choice([32, 100]), rng.choice([16, 64])
    lengths = {"q": queries, "k": keys, "v": keys}
    return _attend, {name: _numbers(draw, 1, n, depth) for name, n in lengths.items()}
