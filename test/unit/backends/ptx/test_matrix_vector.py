"""A matrix times a few vectors on a GPU: its results, and its traffic by the simulator's counts."""

import numpy as np
import pytest
from onnx import numpy_helper
from support.gpu_target import TARGET

import braze
from benchmarks.workloads import graphs
from braze.dialects.core.program import main_function
from braze.dialects.core.types.values import spec_of
from braze.dialects.graph import ConstantOp, GlobalOp
from braze.dialects.targets.target import GPU_TARGETS, set_target

SECTOR_BYTES = 32


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def layer(vectors, depth, columns):
    text = f"layer (float[{vectors},{depth}] x) => (y) {{ p = MatMul(x, w) y = Relu(p) }}"
    model = graphs.model_from_text(text)
    model.graph.initializer.append(numpy_helper.from_array(normal(depth, columns), "w"))
    return model


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("sizes", [(1, 256, 40), (1, 301, 37), (3, 18, 5), (7, 132, 67)], ids=str)
@pytest.mark.parametrize("is_hoisted", [True, False])
def test_any_extents(sizes, is_hoisted):
    default = braze.Pipeline.default()
    pipeline = default if is_hoisted else default.remove("hoist-packing")
    model = braze.compile(layer(*sizes), target=TARGET, pipeline=pipeline, cache=False)
    x = normal(*sizes[:2])
    assert_close(model(x), np.maximum(x @ normal(*sizes[1:]), 0))


@pytest.mark.parametrize(("weights", "bits"), [(None, 32), ("bf16", 16), ("int8", 8), ("int4", 4)])
@pytest.mark.parametrize("vectors", [1, 3])
def test_narrow_weights_stay_narrow(weights, bits, vectors):
    source, inputs = layer(vectors, 256, 128), {"x": normal(vectors, 256)}
    model = braze.compile(source, target=TARGET, weights=weights, cache=False)
    module = braze.parse(source)
    set_target(module, GPU_TARGETS["sm_80"])
    braze.Pipeline.default(weights=weights).up_to("graph").run(module)
    assert_close(model.run(inputs)[0], braze.evaluate(module, inputs)[0])
    braze.Pipeline.default().remaining(module).up_to("te").run(module)
    read = [op for op in main_function(module).walk() if isinstance(op, GlobalOp | ConstantOp)]
    largest = max(spec_of(op.results[0]).nbytes for op in read)
    assert largest == 256 * 128 * bits // 8


def test_each_sector_of_the_weights_is_fetched_once():
    model = braze.compile(layer(1, 1024, 64), target="cuda-sim", cache=False)
    (counts,) = model.count({"x": normal(1, 1024)}).values()
    # Each group of threads also reads the vector.
    assert counts.load_transactions <= 2 * 1024 * 64 * 4 / SECTOR_BYTES


@pytest.mark.parametrize("batch", [1, 5, 16])
def test_the_gates_of_a_cell_stay_in_one_kernel(batch):
    source = graphs.lstm_cell(batch, 32)
    model = braze.compile(source, target=TARGET, cache=False)
    inputs = {"x": normal(batch, 32), "state": normal(1, 2, batch, 32)}
    for got, want in zip(
        model.run(inputs), braze.evaluate(braze.parse(source), inputs), strict=True
    ):
        assert_close(got, want)
    assert model.stats.kernels == 1
