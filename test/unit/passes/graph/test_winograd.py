"""Winograd's convolution agrees with the direct one, and is three kernels."""

import random

import numpy as np
import pytest
from support.programs import module_of, operation_names

import braze
from braze.dialects.core import program
from braze.dialects.core.verification.verify import verify_module
from braze.dialects.graph import ConvGradientOp, ConvOp
from braze.passes.graph.ungroup import ungroup
from braze.passes.graph.winograd import Winograd


def always(max_tile):
    return Winograd(max_tile=max_tile, min_channels=1, weight_cost=0, decode_cost=0, min_gain=0)


def layer(seed, shape, filters, low, high, fill=0):
    """A convolution with a bias, a residual and a relu, and its inputs."""
    rng = np.random.default_rng(seed)
    w = rng.standard_normal((3, 3, shape[-1], filters), np.float32)
    space = [n + before + after - 2 for n, before, after in zip(shape[1:], low, high, strict=False)]
    shapes = {"x": shape, "residual": (shape[0], *space, filters)}
    inputs = {name: rng.standard_normal(each, np.float32) for name, each in shapes.items()}

    def body(b, x, residual):
        y = b.conv(b.pad(x, [0, *low, 0], [0, *high, 0], fill), b.constant(w))
        return b.relu(residual - (y + b.constant(w[0, 0, 0].copy())))

    return module_of(body, **inputs), inputs


def assert_close(have, want):
    np.testing.assert_allclose(have, want, rtol=0, atol=2e-5 * max(np.abs(want).max(), 1))


@pytest.mark.parametrize("seed", range(24))
def test_any_size_and_padding(seed):
    rng = random.Random(seed)
    low, high = rng.choices(range(4), k=2), rng.choices(range(4), k=2)
    space = [rng.randint(max(3 - a - b, 1), 11) for a, b in zip(low, high, strict=True)]
    module, inputs = layer(seed, (rng.randint(1, 2), *space, 3), 2, low, high, fill=seed % 5 == 0)
    (expected,) = braze.evaluate(module, inputs)
    always(max_tile=rng.choice([2, 4, 4])).run(module)
    verify_module(module)
    assert "conv" not in operation_names(module)
    assert_close(braze.evaluate(module, inputs)[0], expected)


@pytest.mark.parametrize(("max_tile", "height"), [(2, 5), (4, 8), (4, 7)])
def test_weights_that_are_inputs_and_their_gradient(max_tile, height):
    rng = np.random.default_rng(0)
    shapes = {"x": (2, height, 11, 3), "w": (4, 3, 3, 3), "g": (2, height, 11, 4)}
    inputs = {name: rng.standard_normal(each, np.float32) for name, each in shapes.items()}

    def body(b, x, w, g):
        x, steps = b.pad(x, [0, 1, 1, 0], [0, 1, 1, 0]), {"strides": (1, 1), "dilations": (1, 1)}
        of_w = b.build(ConvGradientOp, x, g, window=(3, 3), groups=1, **steps)
        return b.conv(x, w.transpose(2, 3, 1, 0)), of_w

    module = module_of(body, **inputs)
    expected = braze.evaluate(module, inputs)
    always(max_tile).run(module)
    assert {"conv", "conv_gradient"}.isdisjoint(operation_names(module))
    for have, want in zip(braze.evaluate(module, inputs), expected, strict=True):
        assert_close(have, want)


@pytest.mark.parametrize(("left", "right"), [("f2", "f2"), ("f4", "i1")])
def test_narrow_weights_are_transformed_in_each_run(left, right):
    rng = np.random.default_rng(0)
    x = rng.integers(-3, 3, (1, 30, 30, 32)).astype(left)
    w = rng.integers(-3, 3, (3, 3, 32, 32)).astype(right)

    def body(b, x):
        steps = {"strides": (1, 1), "dilations": (1, 1), "groups": 1}
        return b.relu(b.build(ConvOp, x, b.constant(w), widen=left != right or None, **steps))

    module = module_of(body, x=x)
    (expected,) = braze.evaluate(module, {"x": x})
    braze.Pipeline(always(max_tile=4), "hoist-constants").run(module)
    assert "conv" not in operation_names(module) and not program.init_function(module)
    np.testing.assert_allclose(braze.compile(module)(x), expected, rtol=0, atol=0.01, strict=True)


@pytest.mark.parametrize("max_tile", [2, 4])
def test_three_kernels_with_the_epilogue_in_the_last(max_tile):
    module, inputs = layer(0, (1, 16, 12, 24), 20, [1, 1], [1, 1])
    (expected,) = braze.evaluate(module, inputs)
    pipeline = braze.Pipeline.default().replace("winograd", always(max_tile))
    model = braze.compile(module, pipeline=pipeline, cache=False)
    assert model.stats.kernels == 3
    assert_close(model.run(inputs)[0], expected)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_kernels_for_tiles_that_stick_out(is_grouped):
    """Outside their groups, fusion may put the transforms where only their elements serve."""
    module, inputs = layer(1, (2, 5, 3, 3), 2, [1, 0], [2, 1])
    (expected,) = braze.evaluate(module, inputs)
    always(max_tile=2).run(module)
    if not is_grouped:
        ungroup(module, lambda op: True)
    braze.Pipeline("fuse-ops", "outline-kernels", "lower-to-te").run(module, verify=True)
    assert_close(braze.evaluate(module, inputs)[0], expected)


def test_a_limit_on_fusion_keeps_convolutions_direct():
    assert "winograd" in braze.Pipeline.default().names
    assert "winograd" not in braze.Pipeline.default(fuse=False).names
    assert "winograd" not in braze.Pipeline.default(max_depth=8).names
