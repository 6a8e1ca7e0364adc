"""However many threads there are, a large kernel gives each about the same work."""

import itertools
import math

import numpy as np
import pytest

import braze
from braze.dialects import te
from braze.dialects.core.text import parse_module
from braze.dialects.targets.target import NAMED_TARGETS, set_target
from braze.dialects.te.legality import extent_of


def task_sizes(kernel):
    """The share of the work in each iteration of the parallel loops, in order."""
    parts, body = [], kernel.schedule
    while isinstance(loop := body[-1], te.Loop) and loop.parallel:
        extent = extent_of(loop)
        parts.append([min(loop.step, extent - start) for start in range(0, extent, loop.step)])
        body = loop.body
    return np.array([math.prod(sizes) for sizes in itertools.product(*parts)])


@pytest.mark.parametrize("target", NAMED_TARGETS)
@pytest.mark.parametrize(
    ("shape", "other"),
    [
        ("1x1x1x1000003", "1x1x1x1000003"),
        ("333337x3", "333337x3"),
        ("333337x3", "3"),
        ("1x2048x7x7", "1x2048x7x7"),
        ("1x2048x7x7", "2048x1x1"),
    ],
)
def test_no_thread_gets_a_quarter_more_than_the_mean(shape, other, target):
    x, y = f"tensor<{shape}xf32>", f"tensor<{other}xf32>"
    module = parse_module(f"""
        func.func @main(%x: {x}, %y: {y}) -> {x} {{
          %product = graph.mul %x, %y : {x}
          %z = graph.sigmoid %product : {x}
          func.return %z : {x}
        }}""")
    set_target(module, NAMED_TARGETS[target])
    braze.Pipeline.default().up_to("te").run(module)
    (kernel,) = (op.read() for op in module.ops if isinstance(op, te.KernelOp))
    sizes = task_sizes(kernel)
    for threads in (3, 18, 64):
        starts = [math.ceil(len(sizes) * thread / threads) for thread in range(threads + 1)]
        shares = [sizes[start:stop].sum() for start, stop in itertools.pairwise(starts)]
        assert max(shares) <= 1.25 * sizes.sum() / threads
