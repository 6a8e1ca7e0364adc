"""`braze.analyze`. The figures are worked out by hand, and ranges are checked with numpy."""

import numpy as np
import pytest
from generators.random_graphs import random_module
from support.programs import module_of

import braze
from braze import BrazeError, Pipeline
from braze.dialects.core import program
from braze.dialects.core.text import parse_module
from braze.passes.analysis.intervals import intervals

LAYER = """
!x = tensor<?x16xf32, #braze.sizes<[@n]>>
func.func @main(%x: !x, %w: tensor<16x16xf32>) -> !x {
  %a = graph.matmul %x, %w : !x
  %b = graph.relu %a : !x
  %c = graph.tanh %b : !x
  %y = graph.add %c, %a : !x
  func.return %y : !x
}"""
SHAPES, X, W = {"x": (4, 16)}, 4 * 16 * 4, 16 * 16 * 4


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_each_operation_has_its_work_its_life_and_its_range():
    rows = braze.analyze(LAYER, shapes=SHAPES, ranges={"x": (0, 1), "w": (-0.5, 0.25)})
    assert columns(rows, "operation", "flops", "bytes_read", "bytes_written") == [
        ("matmul", 2 * 4 * 16 * 16, X + W, X),
        ("relu", 64, X, X),
        ("tanh", 64, X, X),
        ("add", 64, 2 * X, X),
    ]
    assert columns(rows, "last_use", "live_bytes") == [(3, X), (2, 2 * X), (3, 3 * X), (4, 3 * X)]
    top = np.tanh(4)
    assert columns(rows, "low", "high") == [(-8, 4), (0, 4), (0, top), (-8, 4 + top)]


@pytest.mark.parametrize("level", ["graph", "te"])
def test_fusion_saves_traffic_and_no_work(level):
    rows = braze.analyze(LAYER, shapes=SHAPES, pipeline=Pipeline.default().up_to(level))
    assert columns(rows, "flops", "bytes_read", "bytes_written") == [(2048 + 3 * 64, X + W, X)]


def test_a_scan_counts_each_step_and_a_gather_only_its_rows():
    scan, gather = braze.analyze("""
    func.func @main(%h0: tensor<8xf32>, %table: tensor<1000x8xf32>, %i: tensor<2xi64>)
        -> (tensor<8xf32>, tensor<2x8xf32>) {
      %last = graph.scan 5 carry(%h = %h0) -> tensor<8xf32> {
        %next = graph.tanh %h : tensor<8xf32>
        graph.yield %next
      }
      %rows = graph.gather %table, %i, axis = 0 : tensor<2x8xf32>
      func.return %last, %rows : tensor<8xf32>, tensor<2x8xf32>
    }""")
    # The carried value is also copied once.
    assert (scan["flops"], scan["bytes_read"], gather["bytes_read"]) == (40, 6 * 32, 64 + 16)


def test_a_view_keeps_its_tensor_alive_and_a_concat_is_no_arithmetic():
    def body(b, x):
        view = b.reshape(b.exp(x), (2, 4))
        return b.concat([view, view], axis=0)

    rows = braze.analyze(module_of(body, x=np.ones(8, np.float32)))
    assert columns(rows, "flops", "last_use", "live_bytes") == [(8, 2, 32), (0, 2, 32), (0, 3, 96)]


def test_no_element_leaves_its_range():
    finite = 0
    for seed in range(25):
        module, inputs = random_module(seed, 6)
        main = program.main_function(module)
        block, arrays = main.body.block, inputs.values()
        given = {
            value: (x.min().item(), x.max().item())
            for value, x in zip(block.args, arrays, strict=True)
        }
        found = intervals(block, given)
        for value, y in zip(block.last_op.operands, braze.evaluate(module, inputs), strict=True):
            (low, high), y = found[value], y.astype(np.float64)
            slack = 1e-4 * (1 + np.abs(np.nan_to_num(y)))
            assert not ((y < low - slack) | (y > high + slack)).any(), seed
            finite += np.isfinite(high - low)
    assert finite > 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": None}, "the input 'x' is .*: give its shape"),
        ({"ranges": {"z": (0, 1)}}, r"ranges must map inputs, of \['x', 'w'\]"),
        ({"ranges": {"x": (1, 0)}}, "ranges must map inputs"),
        ({"pipeline": "cse"}, "pipeline must be a braze.Pipeline"),
        ({"pipeline": Pipeline.default()}, "an analysis needs tensors"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(BrazeError, match=message):
        braze.analyze(parse_module(LAYER), **{"shapes": SHAPES, **options})
