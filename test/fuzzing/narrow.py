"""Compiled code on narrow types beside numpy, for targets with every kind of instruction."""

import random
from dataclasses import dataclass, replace

import numpy as np
from fuzzing.guards import guarded_model
from generators.random_contractions import random_contraction
from generators.random_quantized import random_chain
from xdsl.passes import ModulePass

import braze
from braze.backends.cpu import host_target
from braze.dialects.targets.target import NAMED_TARGETS, set_target, target_of
from braze.driver.targets import runs_here

AVX2, AVX512, NEON = (NAMED_TARGETS[name] for name in ("x86-64-v3", "x86-64-v4", "aarch64"))
OTHER_TARGETS = (
    AVX2,
    replace(AVX2, cpu="alderlake"),  # AVX-VNNI
    AVX512,
    replace(AVX512, cpu="cascadelake"),  # AVX512-VNNI
    replace(AVX512, cpu="znver5"),  # both, and BF16
    NEON,
    replace(NEON, cpu="neoverse-n1"),  # sdot
    replace(NEON, cpu="neoverse-v1"),  # also smmla and bfdot
)


@dataclass(frozen=True)
class ToHost(ModulePass):
    name = "to-host"

    def apply(self, ctx, op):
        set_target(op, host_target())


def target_for(seed):
    chooser = random.Random(f"target {seed}")
    return host_target() if chooser.random() < 0.35 else chooser.choice(OTHER_TARGETS)


def compiled(module, seed):
    """A target that cannot run here keeps its schedules, and has its instructions expanded."""
    set_target(module, target := target_for(seed))
    pipeline = braze.Pipeline.default(fuse=seed % 8 < 7)
    if not runs_here(target, target.instructions):
        pipeline = pipeline.insert_after("lower-to-loop", "expand-instructions", ToHost())
    return guarded_model(module, at_end=seed % 4 > 0, pipeline=pipeline)


def check_narrow_graph(seed, compiled=compiled):
    chain = random_chain(seed)
    run = compiled(module := braze.parse(chain.model()), seed)
    for inputs in chain.feeds:
        results, values = iter(run(inputs)), {"x": inputs["x"].astype(np.float64)}
        for (name, dtype, *_), bounds_from, is_output in chain.layers:
            bounds = bounds_from(values)
            result = next(results) if is_output else bounds.low.astype(dtype)
            assert result.dtype == dtype
            bounds.check(result, f"{name} for {target_of(module).cpu}")
            values[name] = result.astype(np.float64)


def check_contraction(seed, compiled=compiled):
    module, cases = random_contraction(seed)
    run = compiled(module, seed)
    for inputs, bounds in cases:
        (result,) = run(inputs)
        bounds.check(result, f"the result for {target_of(module).cpu}")
