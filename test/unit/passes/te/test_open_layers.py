"""Layers with an open axis: their values at awkward sizes, and the schedules that they get."""

import re

import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import braze
from braze.passes.graph.typical_sizes import TypicalSizes

SIZES = (1, 2, 5, 16, 23, 131)


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32)


def conv(shape, w, stride=1):
    """Padded to keep its size, with `n` open."""
    rank, sizes = w.ndim - 2, ",".join(map(str, shape))
    options = f"pads = {[n // 2 for n in w.shape[2:]] * 2}, strides = {[stride] * rank}"
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 17]>
        g (float[{sizes}] x) => (y) {{ y = Conv <{options}> (x, w) }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    return model


def convolved(x, w, stride):
    axes = list(range(2, x.ndim))
    x = np.pad(x.astype(float), [(0, 0)] * 2 + [(n // 2, n // 2) for n in w.shape[2:]])
    windows = sliding_window_view(x, w.shape[2:], axes)[:, :, *[slice(0, None, stride)] * len(axes)]
    inner = [1, *range(x.ndim, windows.ndim)]
    return np.moveaxis(np.tensordot(windows, w, (inner, [1, *axes])), -1, 1)


def scheduled(model, *first):
    passes = braze.Pipeline(*first, *braze.Pipeline.default().up_to("te"))
    return str(passes(model, target="x86-64-v4"))


@pytest.mark.parametrize(
    ("shape", "weights", "stride"),
    [
        ((1, 20, "n"), (40, 20, 3), 2),  # transposes with an open end, in and out
        ((1, 8, "n"), (4, 8, 5), 1),  # lanes along the open axis
        ((1, 48, "n", 10), (48, 48, 3, 3), 1),  # Winograd
    ],
)
def test_a_convolution_is_right_at_every_size(shape, weights, stride):
    w = normal(*weights)
    model = braze.compile(conv(shape, w, stride), threads=2, cache=False)
    for size in SIZES:
        x = normal(*[size if n == "n" else n for n in shape])
        np.testing.assert_allclose(model(x), convolved(x, w, stride), atol=2e-3)


def test_lanes_do_not_run_along_an_open_batch():
    text = scheduled(conv(("n", 8, 60, 200), normal(8, 8, 3, 25)))
    (batch,) = set(re.findall(r"\((\w+) < @n\b", text))
    assert " lanes " in text
    assert f"te.for {batch} lanes" not in text.partition("reduce add")[2].partition("te.kernel")[0]


def test_a_long_open_axis_is_cut_into_blocks_around_the_panels():
    text = scheduled(conv((1, 512, "n"), normal(512, 512, 1), 2))
    loops = re.findall(r"te\.for (\w+ \w+)", text.partition("reduce add")[2])
    assert loops[:2] == ["i by", "j lanes"]


def test_winograd_follows_the_typical_size_and_forgets_it():
    model = conv((1, 64, "n", "n"), normal(64, 64, 3, 3))
    assert "tensor<36x" not in scheduled(model, TypicalSizes.of({"n": (1, 2)}))
    assert "tensor<36x" in scheduled(model)


def test_a_length_that_many_strides_divide_is_right():
    """Its expression is nested deeper than any table of atoms recurses."""
    layers = [f"x{i + 1} = Conv<strides=[2]>(x{i}, w)" for i in range(9)]
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 17]>
        g (float[1,1,n] x0) => (x9) <float[1,1,3] w = {{1,-1,1}}> {{ {" ".join(layers)} }}""")
    compiled = braze.compile(model, cache=False)
    for size in (1023, 5000):
        expected = x = normal(1, 1, size)
        for _ in layers:
            expected = sliding_window_view(expected, 3, 2)[:, :, ::2] @ [1, -1, 1]
        np.testing.assert_allclose(compiled(x), expected, atol=1e-3)
