"""Fuse an LSTM cell, compile it, check it against numpy, and time it. Run by `make demo`."""

import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import braze

CELL = Path(__file__).with_name("lstm_cell.mlir")
SHAPES = {"x": (1, 128), "state": (1, 2, 1, 128), "w": (256, 512), "b": (512,)}
CALLS = 200

print(f"{CELL.name} after --fuse-ops:\n")
module = braze.parse(CELL)
braze.Pipeline("fuse-ops").run(module)
print(module, end="\n\n")

random = np.random.default_rng(0)
inputs = {name: 0.2 * random.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
expected = braze.evaluate(module, inputs)

for label, fuse in (("fused", True), ("unfused", False)):
    start = time.perf_counter()
    model = braze.compile(CELL, fuse=fuse, cache=False)
    compile_seconds = time.perf_counter() - start

    for result, reference in zip(model.run(inputs), expected, strict=True):
        np.testing.assert_allclose(result, reference, rtol=1e-5, atol=1e-6)

    seconds = np.median(timeit.repeat(partial(model.run, inputs), number=CALLS, repeat=9)) / CALLS
    print(
        f"{label:8} kernels: {model.stats.kernels:2}   compiled in {compile_seconds:.2f} s   "
        f"agrees with numpy   {seconds * 1e6:.1f} us a call"
    )
