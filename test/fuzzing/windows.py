"""One convolution or pool of any proportions, on any target, beside ONNX Runtime.

A random graph has small windows over small tensors. The tiles that transpose, that span two axes or
that belong to a kernel's versions need larger ones, and rows both far shorter and longer than them.
"""

import math
import random

import numpy as np
from fuzzing.narrow import compiled
from models.oracle import assert_agree, model_from_text, onnxruntime_session, random_inputs

from braze.driver.sources import load_module

CHANNELS = (1, 2, 3, 4, 5, 8, 12, 20, 32, 40)
SIDES = (1, 1, 2, 3, 7, 9, 12, 16, 17, 33, 70)
CALLS = 4


def check_window(seed):
    r = random.Random(seed)
    rank, channels = r.choice([1, 2, 2]), r.choice(CHANNELS)
    window = [r.choice([1, 2, 3, 3, 5, 5, 7, 9]) for _ in range(rank)]
    pads = [r.choice([0, size // 2]) for size in window]
    least = {f"side{n}": window[n] - 2 * pads[n] for n in range(rank)}

    def sizes():
        sides = {name: max(size, 1) + r.choice(SIDES) - 1 for name, size in least.items()}
        return {"batch": r.choice([1, 1, 2, 5]), **sides}

    batch, *sides = (r.choice([size, size, name]) for name, size in sizes().items())
    strides = [r.choice([1, 1, 1, 2]) for _ in window]
    options = f"kernel_shape={window}, pads={pads * 2}, strides={strides}"
    layer, weights = _layer(r, channels, window, options)
    shape, last = [batch, channels, *sides], list(range(2, rank + 2))
    first = "i = Identity(x)"
    if r.random() < 0.3:
        shape, first = [batch, *sides, channels], _transpose("i", "x", np.argsort([0, *last, 1]))
    end = _transpose("y", "c", [0, *last, 1]) if r.random() < 0.3 else "y = Relu(c)"
    text = f"g (float[{','.join(map(str, shape))}] x) => (y) {{ {first} {layer} {end} }}"
    model = model_from_text(text, **weights)
    run, oracle = compiled(load_module(model, None), seed), onnxruntime_session(model)
    for call in range(CALLS):
        inputs = random_inputs(model, call, **sizes())
        assert_agree(run(inputs), oracle.run(None, inputs), atol=1e-4)


def _layer(r, channels, window, options):
    if r.random() < 0.2:
        return f"c = {r.choice(['MaxPool', 'AveragePool'])}<{options}>(i)", {}
    groups = r.choice([1, 1, 1, channels, math.gcd(channels, 2)])
    filters = groups * (r.choice([1, 1, 2]) if groups > 2 else r.choice([1, *CHANNELS]))
    shape = [filters, channels // groups, *window]
    w = np.random.default_rng(0).standard_normal(shape, np.float32) / math.prod(shape[1:]) ** 0.5
    return f"c = Conv<{options}, group={groups}>(i, w)", {"w": w}


def _transpose(result, x, perm):
    return f"{result} = Transpose<perm={list(map(int, perm))}>({x})"
