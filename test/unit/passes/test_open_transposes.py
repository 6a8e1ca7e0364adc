"""Transposed tiles that overhang an open axis, with a forbidden page beside each buffer."""

import numpy as np
import pytest
from fuzzing.guards import guarded_model

import braze
from benchmarks.workloads.graphs import model_from_text

TYPES = {"float": np.float32, "double": np.float64, "float16": np.float16, "int8": np.int8}


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("mode", ["constant", "edge"])
@pytest.mark.parametrize("name", TYPES)
def test_a_padded_transpose_needs_no_gather(name, mode, at_end):
    source = model_from_text(
        f"""g ({name}[37,n] x) => (y) {{
          padded = Pad<mode="{mode}">(x, pads)
          y = Transpose(padded)
        }}""",
        pads=np.int64([0, 2, 0, 3]),
    )
    text = str(braze.Pipeline.default()(source))
    assert "loop.transpose" in text and "loop.gather" not in text
    run = guarded_model(source, at_end)
    for size in range(1, 36):
        x = np.random.default_rng(size).integers(-100, 100, (37, size)).astype(TYPES[name])
        np.testing.assert_array_equal(run({"x": x})[0], np.pad(x, [(0, 0), (2, 3)], mode).T)


def test_a_tile_transposes_between_the_axes_that_are_consecutive():
    """A tile along the third axis would be full at any width, but would have to scatter."""
    source = model_from_text("g (float[22,45,n] x) => (y) { y = Transpose<perm=[1,2,0]>(x) }")
    padded = model_from_text(
        "g (float[22,45,n] x) => (y) { p = Pad(x, pads)  y = Transpose<perm=[1,2,0]>(p) }",
        pads=np.int64([0, 1, 1, 0, 1, 1]),
    )
    for each in (source, padded):
        text = str(braze.Pipeline.default()(each))
        assert "loop.scatter" not in text and "loop.gather" not in text
