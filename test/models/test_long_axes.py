"""Indices along axes that are longer than their type holds.

The inputs are zeros that are never touched, so they take no memory.
"""

import numpy as np
import pytest
from models.oracle import assert_agree, model_from_text, run_onnxruntime

import braze
from braze.dialects.core.text import parse_module

LONG = 2**32 + 10
INDICES = np.int32([-5, 3, -(2**31), 2**31 - 1] * 5)


@pytest.fixture(scope="module")
def x():
    array = np.zeros(LONG, np.int8)
    array[INDICES[:4].astype(np.int64)] = [1, 2, 3, 4]
    return array


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("size", [LONG, "n"])
@pytest.mark.parametrize("kind", ["Gather", "GatherElements"])
def test_an_i32_index_counts_from_the_end(kind, size, target, x):
    model = model_from_text(f"g (int8[{size}] x, int32[20] i) => (y) {{ y = {kind}(x, i) }}")
    assert braze.compile(model, target=target)(x, INDICES).tolist() == [1, 2, 3, 4] * 5


@pytest.mark.parametrize("size", [LONG, "n"])
def test_each_part_of_an_index_is_checked_without_a_table(size, x):
    text = f"g (int8[1,{size}] x, int64[1,2] i) => (y) {{ y = GatherND(x, i) }}"
    model = braze.compile(model_from_text(text))
    assert model(x[None], np.array([[-1, -5]])).tolist() == [1]
    assert model.stats.scratch_bytes < 2**20
    for outside in (LONG, -LONG - 1):
        with pytest.raises(braze.BrazeError, match="out of range"):
            model(x[None], np.array([[0, outside]]))


def test_an_index_along_a_long_broadcast_axis():
    model = braze.compile(
        parse_module(f"""func.func @main(%x: tensor<3x1xi8>, %i: tensor<20xi32>) -> tensor<20xi8> {{
      %wide = graph.broadcast %x : tensor<3x{LONG}xi8>
      %flat = graph.reshape %wide : tensor<{3 * LONG}xi8>
      %y = graph.gather %flat, %i, axis = 0 : tensor<20xi8>
      func.return %y : tensor<20xi8>
    }}""")
    )
    assert model(np.int8([[1], [2], [3]]), INDICES).tolist() == [3, 1, 3, 1] * 5


def test_an_index_into_a_reversed_view_rounds_down():
    model = model_from_text("""g (float[3,4] x, int32[24] i) => (y)
        <int64[1] last = {-1}, int64[1] far = {-99}, int64[1] axes = {0}> {
        t = Transpose(x)  flat = Reshape(t, last)  back = Slice(flat, last, far, axes, last)
        y = Gather(back, i) }""")
    inputs = {"x": np.arange(12, dtype="f").reshape(3, 4), "i": np.arange(-12, 12, dtype=np.int32)}
    assert_agree(braze.compile(model).run(inputs), run_onnxruntime(model, inputs))
