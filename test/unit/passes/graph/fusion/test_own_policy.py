"""What a first policy is likely to do."""

import pytest

from braze import BrazeError
from braze.dialects.core.text import parse_module
from braze.passes.graph.fusion import Partition
from braze.passes.graph.fusion.dataflow import nodes_of
from braze.passes.graph.fusion.partition import Limits

TEXT = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = graph.exp %x : tensor<4xf32>
  %y = graph.add %a, %x : tensor<4xf32>
  func.return %y : tensor<4xf32>
}"""


def test_merging_along_every_edge_is_safe_even_without_a_producer():
    (main,) = parse_module(TEXT).ops
    partition = Partition(nodes_of(main.body.block), Limits())
    edges = [edge for node in partition.nodes for edge in node.inputs]
    assert "an input" in partition.obstacle(edges[0].producer, edges[0].consumer)
    merged = [partition.merge(edge.producer, edge.consumer) for edge in edges]
    assert merged == [False, True, False, False]


def test_an_edge_into_what_cannot_fuse_says_why_it_has_no_read():
    (main,) = parse_module(TEXT).ops
    with pytest.raises(BrazeError, match=r"func\.return has no read"):
        _ = nodes_of(main.body.block)[-1].inputs[0].read
