"""What the GPU's schedules compute, and what they cost by the simulator's counts."""

import re

import numpy as np
import pytest
from support.gpu_target import TARGET
from support.programs import assert_close, module_of

import braze
from benchmarks.workloads import graphs
from braze.backends.ptx.codegen import emit_kernels
from braze.dialects.core.text import parse_module
from braze.dialects.core.types.dtypes import DType
from braze.dialects.targets.target import GPU_TARGETS, set_target

SECTOR_BYTES = 32


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def inputs_of(model):
    shapes = {each.name: each.type.tensor_type.shape.dim for each in model.graph.input}
    return {name: normal(*[size.dim_value for size in shape]) for name, shape in shapes.items()}


def check(source, inputs):
    want = braze.compile(source, target="reference").run(inputs)
    model = braze.compile(source, target=TARGET, cache=False)
    assert_close(model.run(inputs), want)
    return model


def lowered_text(model, level="loop"):
    module = braze.parse(model)
    set_target(module, GPU_TARGETS["sm_80"])
    braze.Pipeline.default().up_to(level).run(module, verify=True)
    return str(module)


def counts_of(model):
    """Those of a model that is one kernel."""
    (counts,) = (
        braze.compile(model, target="cuda-sim", cache=False).count(inputs_of(model)).values()
    )
    return counts


@pytest.mark.parametrize(
    "model",
    [
        pytest.param(graphs.lstm_cell(1, 32), id="cell of one row"),
        pytest.param(graphs.lstm_cell(9, 12), id="cell of a batch"),
        pytest.param(graphs.softmax(5, 70), id="softmax by warps"),
        pytest.param(graphs.layer_norm(2, 1500), id="layer norm by blocks"),
        pytest.param(graphs.softmax(64, 13000), id="a row beyond shared memory"),
        pytest.param(graphs.matmul(70, 19, 67), id="matmul with every tail"),
        pytest.param(graphs.matmul(1, 300, 40), id="vector times matrix"),
        pytest.param(graphs.matmul(40, 300, 1), id="matrix times vector"),
        pytest.param(graphs.transpose((37, 50), (1, 0)), id="transpose"),
    ],
)
def test_in_one_launch(model):
    assert check(model, inputs_of(model)).stats.kernels == 1


@pytest.mark.parametrize(("channels", "stride", "groups"), [(10, 1, 1), (3, 2, 1), (12, 1, 12)])
def test_convolutions(channels, stride, groups):
    model = graphs.conv(9, channels, 12, 3, stride, groups)
    check(model, inputs_of(model))


def test_a_reduction_of_an_open_length_is_shared_among_blocks():
    source = graphs.model_from_text("total (int32[n] x) => (y) { y = ReduceSum(x) }")
    model = braze.compile(parse_module(lowered_text(source, "te")), target=TARGET)
    for n in (0, 5, 256, 40_003):
        assert model(np.arange(n, dtype=np.int32)) == n * (n - 1) // 2
    assert model.stats.kernels == 2


@pytest.mark.parametrize("target", [TARGET, "cpu"])
def test_each_piece_of_a_wide_concat_has_a_parallel_loop(target):
    pieces = {f"x{number}": normal(300 + number) for number in range(20)}
    module = module_of(lambda b, *each: b.concat(each, 0), **pieces)
    set_target(module, GPU_TARGETS["sm_80"])
    braze.Pipeline.default().up_to("te").run(module)
    text = str(module)
    assert text.count("parallel") == len(pieces)
    if target == "cpu":
        text = re.sub(r" threads \d+|, braze.target = #braze.target<.*>", "", text)
    model = braze.compile(parse_module(text), target=target, cache=False)
    assert_close(model.run(pieces), [np.concatenate(list(pieces.values()))])


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_threads_combine_every_element_type(dtype):
    x = (abs(normal(2, 1100)) * 20).astype(dtype.numpy)
    x[0] = 0
    module = module_of(lambda b, x: b.reduce("max", x, [1]), x=x)
    (got,) = braze.compile(module, target=TARGET, cache=False).run({"x": x})
    np.testing.assert_array_equal(got, x.max(axis=1), strict=True)


@pytest.mark.parametrize(
    "model",
    [
        pytest.param(graphs.injective(1, 1, 1, 10_007), id="row"),
        pytest.param(graphs.injective(3337, 3), id="column"),
        pytest.param(graphs.injective(1, 128, 7, 7), id="image"),
        pytest.param(graphs.transpose((1, 16, 12, 64), (0, 2, 1, 3)), id="heads"),
        pytest.param(graphs.transpose((200, 200), (1, 0)), id="transpose"),
    ],
)
def test_injective_kernels_move_each_sector_about_once(model):
    counts, (x, y) = counts_of(model), inputs_of(model).values()
    assert counts.load_transactions <= 1.1 * (x.nbytes + y.nbytes) / SECTOR_BYTES
    assert counts.store_transactions <= 1.1 * y.nbytes / SECTOR_BYTES
    assert counts.bank_conflicts == 0


def biased(rows, width):
    text = f"biased (float[{rows},{width}] x, float[{width}] b) => (y) {{ y = Add(x, b) }}"
    return graphs.model_from_text(text)


@pytest.mark.parametrize(("rows", "width"), [(64, 200), (300, 201), (3337, 3)])
def test_rows_share_the_load_of_a_bias(rows, width):
    inputs = inputs_of(biased(rows, width))
    (counts,) = braze.compile(biased(rows, width), target="cuda-sim").count(inputs).values()
    least = (2 * rows + 1) * width * 4 / SECTOR_BYTES
    assert counts.load_transactions + counts.store_transactions <= 1.1 * least


@pytest.mark.parametrize(("rows", "tried"), [(93, [93]), ("n", [0, 7, 64, 93])])
def test_joined_rows_leave_no_element_out(rows, tried):
    model = braze.compile(parse_module(lowered_text(biased(rows, 5), "te")), target=TARGET)
    for n in tried:
        assert_close([model(normal(n, 5), normal(5))], [normal(n, 5) + normal(5)])


def test_a_long_contraction_with_few_results_is_not_left_to_one_block():
    model = graphs.matmul(16, 2048, 32)
    kernels = emit_kernels(parse_module(lowered_text(model))).kernels.values()
    assert max(kernel.blocks for kernel in kernels) >= 4
    check(model, inputs_of(model))


def test_a_matmul_uses_its_operands_again_from_shared_memory():
    counts = counts_of(graphs.matmul(768, 32, 768))
    one_thread_for_each_output = 768 * 32 * 768 * 2 * 4
    assert counts.load_bytes <= one_thread_for_each_output / 32
    assert counts.bank_conflicts == 0


@pytest.mark.parametrize(
    "model",
    [graphs.matmul(9, 11, 10), graphs.softmax(3, 37), graphs.softmax(1, 300)],
    ids=["shared tiles", "shuffles", "across warps"],
)
def test_the_loop_level_can_be_printed_and_evaluated(model, tmp_path):
    (path := tmp_path / "loop.mlir").write_text(lowered_text(model))
    got, want = (braze.evaluate(braze.parse(each), inputs_of(model)) for each in (path, model))
    assert_close(got, want)


@pytest.mark.parametrize("model", [graphs.transpose((37, 50), (1, 0)), graphs.softmax(1, 300)])
def test_a_kernel_can_be_evaluated_before_it_has_barriers(model):
    module = parse_module(lowered_text(model, "te"))
    braze.Pipeline("lower-to-loop").run(module)
    assert "loop.sync" not in str(module) and "loop.sync" in lowered_text(model)
    got, want = (braze.evaluate(each, inputs_of(model)) for each in (module, braze.parse(model)))
    assert_close(got, want)


def test_the_evaluator_misses_a_barrier(tmp_path):
    model = graphs.matmul(9, 8, 10)
    (path := tmp_path / "loop.mlir").write_text(lowered_text(model).replace("loop.sync", ""))
    with pytest.raises(braze.BrazeError, match="has not been written"):
        braze.evaluate(braze.parse(path), inputs_of(model))
