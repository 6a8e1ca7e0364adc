"""A shuffle that LLVM 22 miscompiles for AVX-512, unless it is hidden."""

import numpy as np

import braze

# An average pool whose last windows hold four elements of one row.
POOL = """
func.func @main(%x: tensor<6x5x6xf32>) -> tensor<4x3x3xf32> {
  %zero = graph.constant f32 0.0 : tensor<f32>
  %ones = graph.constant f32 1.0 : tensor<10x9x10xf32>
  %padded = graph.pad %x, %zero, low = [2, 2, 2], high = [3, 4, 3] : tensor<11x11x11xf32>
  %marks = graph.pad %ones, %zero, low = [0, 0, 0], high = [1, 2, 1] : tensor<11x11x11xf32>
  %sums = graph.pool %padded, WINDOW : tensor<4x3x3xf32>
  %counts = graph.pool %marks, WINDOW : tensor<4x3x3xf32>
  %means = graph.div %sums, %counts : tensor<4x3x3xf32>
  func.return %means : tensor<4x3x3xf32>
}
""".replace(
    "WINDOW", "combiner = add, window = [4, 5, 6], strides = [2, 3, 2], dilations = [1, 1, 1]"
)


def test_a_window_that_is_mostly_padding():
    x = np.random.default_rng(0).normal(size=(6, 5, 6)).astype(np.float32)
    expected = braze.compile(POOL, target="reference")(x)
    np.testing.assert_allclose(braze.compile(POOL, threads=1)(x), expected, atol=1e-6)
