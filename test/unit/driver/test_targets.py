"""One network for every named target: its code has vector FMAs, and is right where it can run."""

import re

import numpy as np
import pytest
from support.programs import module_of

import braze
from braze.backends.cpu import assembly
from braze.dialects.targets.target import NAMED_TARGETS, set_target, target_of
from braze.driver.targets import choose_target
from braze.runtime.cpu.processors import Processor

VECTOR_FMA = {
    "x86-64-v3": r"vfmadd\d+ps.*%ymm",
    "x86-64-v4": r"vfmadd\d+ps.*%zmm",
    "aarch64": r"fmla.*4s",
}
RUNNABLE = [
    name
    for name, target in NAMED_TARGETS.items()
    if Processor.named(target.arch, target.cpu, target.features).runs_here
]
X = np.random.default_rng(0).standard_normal((2, 11, 9, 19), np.float32)


def weights(b, *shape):
    return b.constant(np.random.default_rng(shape).standard_normal(shape, np.float32) / 8)


LAYERS = {
    "conv": lambda b, x: b.conv(x, weights(b, 3, 2, 19, 37), strides=[2, 1]),
    "depthwise": lambda b, x: b.conv(x, weights(b, 3, 3, 1, 19), groups=19),
    "matmul": lambda b, x: x @ weights(b, 19, 53),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("target", NAMED_TARGETS)
def test_products_use_vector_fmas(target, layer):
    module = module_of(LAYERS[layer], x=X)
    set_target(module, NAMED_TARGETS[target])
    braze.Pipeline.default().run(module)
    assert re.search(VECTOR_FMA[target], assembly(module))


@pytest.mark.parametrize(
    ("name", "feature", "bits", "registers"),
    [
        ("znver4", "avx512bf16", 512, 32),
        ("alderlake", "avxvnni", 256, 16),
        ("nehalem", "sse4.2", 128, 16),
        ("apple-m2", "i8mm", 128, 32),
    ],
)
def test_a_processor_is_a_target(name, feature, bits, registers):
    module = module_of(LAYERS["matmul"], x=X)
    choose_target(module, name)
    target = target_of(module)
    assert (target.cpu, target.vector_bits, target.registers) == (name, bits, registers)
    assert target.has(feature)


def test_a_misspelt_processor_gets_a_suggestion():
    with pytest.raises(braze.BrazeError, match="did you mean cascadelake"):
        braze.compile(module_of(LAYERS["matmul"], x=X), target="cascade-lake")


@pytest.mark.parametrize("target", ["cpu", *RUNNABLE])
def test_results_on_the_targets_that_this_processor_can_run(target):
    def network(b, x):
        outputs = [b.apply("tanh", layer(b, x)) for layer in LAYERS.values()]
        return [*outputs, outputs[-1] @ b.transpose(outputs[-1], [0, 1, 3, 2])]

    module = module_of(network, x=X)
    results = braze.compile(module, target=target)(X)
    for have, want in zip(results, braze.evaluate(module, {"x": X}), strict=True):
        np.testing.assert_allclose(have, want, rtol=1e-4, atol=1e-4)
