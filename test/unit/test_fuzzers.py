"""A few seeds of each fuzzer. `make fuzz` runs as many as you like."""

import faulthandler
import multiprocessing
import signal

import numpy as np
import pytest
from fuzzing.differential import check_graph
from fuzzing.guards import guarded_model
from fuzzing.mutation import check_mlir, check_onnx
from fuzzing.narrow import check_contraction, check_narrow_graph
from fuzzing.windows import check_window
from support.gpu_target import TARGET


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs_agree_with_onnx_runtime(seed):
    check_graph(seed)


@pytest.mark.parametrize("seed", range(25, 40))
def test_with_open_sizes(seed):
    check_graph(seed, open_sizes=True)


def test_open_sizes_again_after_a_variant():
    with pytest.warns(UserWarning, match="compiles again"):
        check_graph(5470, open_sizes=True)


@pytest.mark.parametrize("seed", range(40, 46))
def test_on_the_gpu(seed):
    check_graph(seed, open_sizes=seed % 3 == 0, target=TARGET)


@pytest.mark.parametrize("seed", range(20))
def test_convolutions_and_pools_of_any_proportions(seed):
    check_window(seed)


@pytest.mark.parametrize("check", [check_narrow_graph, check_contraction])
@pytest.mark.parametrize("seed", range(6))
def test_narrow_types_stay_within_their_bounds(check, seed):
    check(seed)


@pytest.mark.parametrize("check", [check_onnx, check_mlir])
def test_a_damaged_file_gives_a_result_or_an_error(check):
    for seed in range(0, 90, 3):
        check(seed)


UNCHECKED = """
func.func @main(%x: tensor<5xf32>, %at: tensor<1xi64>) -> tensor<1xf32> {
  %negated = graph.neg %x : tensor<5xf32>
  %y = graph.gather %negated, %at, axis = 0, in_bounds = true : tensor<1xf32>
  func.return %y : tensor<1xf32>
}
"""


def read_a_temporary(path, at, at_end):
    faulthandler.disable()
    guarded_model(path, at_end, fuse=False)({"x": np.ones(5, np.float32), "at": np.array([at])})


@pytest.mark.parametrize(
    "at, at_end, status",
    [(4, True, 0), (5, True, -signal.SIGSEGV), (0, False, 0), (-1, False, -signal.SIGSEGV)],
)
def test_the_guards_catch_a_stray_read(tmp_path, at, at_end, status):
    (path := tmp_path / "unchecked.mlir").write_text(UNCHECKED)
    child = multiprocessing.get_context("fork").Process(
        None, read_a_temporary, args=(path, at, at_end)
    )
    child.start()
    child.join()
    assert child.exitcode == status
