"""Calls of functions. test/lit/passes/graph/inline.mlir shows what becomes of them."""

import numpy as np
import pytest

import braze

TEXT = """
func.func private @twice(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = graph.add %x, %x : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
func.func @main(%a: tensor<2xf32>) -> tensor<2xf32> {
  %y = graph.scan 3 carry(%h = %a) -> tensor<2xf32> {
    %next = func.call @twice(%h) : (tensor<2xf32>) -> tensor<2xf32>
    graph.yield %next
  }
  func.return %y : tensor<2xf32>
}
"""


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_loop_can_call_a_function(target):
    (y,) = braze.compile(TEXT, target=target, cache=False).run({"a": np.float32([1, -2])})
    assert y.tolist() == [8, -16]
