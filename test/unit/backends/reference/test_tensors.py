"""The evaluators of the graph and te levels."""

import tracemalloc

import numpy as np
import pytest

from braze.backends.reference import evaluate
from braze.dialects.core.text import parse_module
from braze.errors import BrazeError

X = np.float32([1, 2, 3, 4])


def run(text, **inputs):
    return evaluate(parse_module(text, "in.mlir"), inputs)


def run_stage(body, at="i", ids=(0, 1, 2, 3)):
    """Run one stage over `i < 4`, whose body defines %v."""
    text = f"""te.kernel @k(%x: tensor<4xf32>, %ids: tensor<4xi32>) -> tensor<4xf32> {{
      %y = te.compute (i < 4) -> tensor<4xf32> {{
        {body}
        te.yield %v
      }}
      te.output %y -> 0[{at}]
    }}
    func.func @main(%x: tensor<4xf32>, %ids: tensor<4xi32>) -> tensor<4xf32> {{
      %y = graph.call @k(%x, %ids) : tensor<4xf32>
      func.return %y : tensor<4xf32>
    }}"""
    return run(text, x=X, ids=np.int32(ids))[0].tolist()


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_globals_groups_and_kernels():
    text = """
    graph.kernel @negate(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = graph.neg %x : tensor<4xf32>
      graph.yield %y
    }
    func.func @init() {
      %w = graph.constant f32 [10, 20, 30, 40] : tensor<4xf32>
      %n = graph.call @negate(%w) : tensor<4xf32>
      graph.set_global %n, @w0
      func.return
    }
    func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
      %w = graph.global @w0 : tensor<4xf32>
      %a, %b = graph.fusion -> tensor<4xf32>, tensor<4xf32> {
        %0 = graph.add %x, %w : tensor<4xf32>
        %1 = graph.mul %0, %x : tensor<4xf32>
        graph.yield %0, %1
      }
      func.return %b, %a : tensor<4xf32>, tensor<4xf32>
    }"""
    np.testing.assert_array_equal(run(text, x=X), [-9 * X * X, -9 * X])


def test_outputs_are_new_contiguous_arrays():
    text = """func.func @main(%x: tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
      %t = graph.transpose %x, perm = [1, 0] : tensor<2x2xf32>
      func.return %x, %t : tensor<2x2xf32>, tensor<2x2xf32>
    }"""
    for output in run(text, x=X.reshape(2, 2)):
        assert output.flags.c_contiguous and output.flags.owndata and output.flags.writeable


def test_values_are_freed_at_their_last_use():
    x, tensor = np.ones(250_000, np.float32), "tensor<250000xf32>"
    steps = "\n".join(f"%v{n + 1} = graph.neg %v{n} : {tensor}" for n in range(50))
    text = f"func.func @main(%v0: {tensor}) -> {tensor} {{ {steps} func.return %v50 : {tensor} }}"
    assert peak_bytes(lambda: run(text, v0=x)) < 5 * x.nbytes


def test_a_graph_error_names_its_operation():
    text = """func.func @main(%x: tensor<4xf32>, %ids: tensor<1xi32>) -> tensor<1xf32> {
      %y = graph.gather %x, %ids, axis = 0 : tensor<1xf32>
      func.return %y : tensor<1xf32>
    }"""
    with pytest.raises(BrazeError, match=r"in.mlir:2:.*graph.gather: the index 4 is out of range"):
        run(text, x=X, ids=np.int32([4]))


@pytest.mark.parametrize(("rows", "depth"), [(3, 5), (0, 5), (3, 0), (300, 301)])
def test_a_reduction_of_any_size_in_bounded_memory(rows, depth):
    matrix = "tensor<?x?xf32, #braze.sizes<[@rows, @depth]>>"
    square = "tensor<?x?xf32, #braze.sizes<[@rows, @rows]>>"
    text = f"""te.kernel @k(%a: {matrix}, %b: {matrix}) -> {square} {{
      %y = te.compute (i < @rows, j < @rows) reduce add (k < @depth) -> {square} {{
        %0 = te.load %a[i, k] : f32
        %1 = te.load %b[j, k] : f32
        %2 = scalar.mul %0, %1 : f32
        te.yield %2
      }}
      te.output %y -> 0[j, i]
    }}
    func.func @main(%a: {matrix}, %b: {matrix}) -> {square} {{
      %y = graph.call @k(%a, %b) : {square}
      func.return %y : {square}
    }}"""
    a, b = np.random.default_rng(0).integers(-9, 9, (2, rows, depth)).astype(np.float32)
    assert peak_bytes(lambda: np.testing.assert_array_equal(run(text, a=a, b=b)[0], b @ a.T)) < 2e7


def test_indices_guards_and_store_maps():
    body = """%i = te.index i * 10 : i64
              %f = scalar.cast %i : f32
              %early = te.guard i < 2 : i1
              %e = te.load %x[min(i, 1)] : f32
              %v = scalar.select %early, %e, %f : f32"""
    assert run_stage(body, at="3 - i") == [30, 20, 2, 1]


def test_a_checked_index_counts_from_the_end_or_fails():
    body = """%raw = te.load %ids[i] : i32
              %id = te.check %raw, size = 4 : i32
              %v = te.load %x[%id] : f32"""
    assert run_stage(body, ids=[-1, 0, -4, 2]) == [4, 1, 1, 3]
    with pytest.raises(BrazeError, match="the index -5 is out of range"):
        run_stage(body, ids=[0, -5, 0, 0])


@pytest.mark.parametrize("bad", [-1, 4])
def test_an_unchecked_index_out_of_range_is_an_error(bad):
    body = "%id = te.load %ids[i] : i32 %v = te.load %x[%id] : f32"
    with pytest.raises(BrazeError, match=f"in.mlir:2:.* is {bad}, out of range for a size of 4"):
        run_stage(body, ids=[0, bad, 0, 0])


def test_each_element_must_be_written_once():
    with pytest.raises(BrazeError, match="writes element 0 of result 0 2 times"):
        run_stage("%v = te.load %x[i] : f32", at="i floordiv 2")
    with pytest.raises(BrazeError, match="writes element 2 of result 0 0 times"):
        run_stage("%v = te.load %x[i floordiv 2] : f32", at="i floordiv 2")
