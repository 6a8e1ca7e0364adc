import math
import pickle
import threading

import numpy as np
import onnx
import pytest
from models.oracle import assert_agree, model_from_text, random_inputs, run_onnxruntime
from support.gpu_target import TARGET

import braze
from braze.runtime import dlpack
from braze.tools import cli

LAYER = """g (float[n, 8] x, float[8, 5] w, int64[3] at) => (float[n, 3] y, float[n, 8] z)
  <float[8] scale = {1, 2, 3, 4, 5, 6, 7, 8}> {
  z = Mul(x, scale)  p = MatMul(z, w)  s = Softmax(p)  y = Gather<axis=1>(s, at)
}"""

SCAN = """g (float[5] start, float[t, 5] xs) => (float[5] last, float[t, 5] all) {
  last, all = Scan<num_scan_inputs=1, body=step (float[5] h, float[5] x) => (next, out) {
    sum = Add(h, x)  next = Tanh(sum)  out = Neg(next)
  }>(start, xs)
}"""


def layer_inputs(n):
    return {**random_inputs(model_from_text(LAYER), n=n), "at": np.array([4, -1, 0])}


@pytest.fixture(scope="module")
def layer():
    return braze.compile(model_from_text(LAYER), target=TARGET)


def check_layer(model, n):
    inputs = layer_inputs(n)
    assert_agree(model.run(inputs), run_onnxruntime(model_from_text(LAYER), inputs))


@pytest.mark.parametrize("n", [7, 0, 1, 70, 7])
def test_sizes_are_parameters(layer, n):
    check_layer(layer, n)


@pytest.mark.parametrize("steps", [1, 6])
def test_the_host_drives_a_scan(steps):
    source = model_from_text(SCAN)
    inputs = random_inputs(source, t=steps)
    assert_agree(braze.compile(source, target=TARGET).run(inputs), run_onnxruntime(source, inputs))


def test_an_index_out_of_range_leaves_the_model_usable(layer):
    with pytest.raises(braze.BrazeError, match="out of range"):
        layer.run({**layer_inputs(2), "at": np.array([0, 5, 1])})
    check_layer(layer, 2)


def test_several_threads_take_turns(layer):
    results = {}

    def call(n):
        results[n] = layer.run(layer_inputs(n))

    threads = [threading.Thread(target=call, args=(n,)) for n in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for n in range(1, 5):
        assert_agree(results[n], layer.run(layer_inputs(n)), rtol=0, atol=0)


class Described:
    """Another library's view of memory on the GPU."""

    def __init__(self, array, skipped_bytes=0, **changes):
        self.owner, interface = array, array.__cuda_array_interface__
        data = interface["data"][0] + skipped_bytes, False
        self.__cuda_array_interface__ = {**interface, "data": data, **changes}


def test_results_stay_on_the_device_and_go_back_in(layer):
    inputs = layer_inputs(4)
    _, z = layer.run_on_device(inputs)
    on_host = z.numpy()
    assert_agree([on_host], layer.run(inputs)[1:])
    assert_agree(layer.run({**inputs, "x": z}), layer.run({**inputs, "x": on_host}))
    unaligned = Described(z, skipped_bytes=32, shape=(3, 8), strides=(32, 4))
    assert_agree(layer.run({**inputs, "x": unaligned}), layer.run({**inputs, "x": on_host[1:]}))


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"typestr": "<i4"}, "must have the type float32, not int32"),
        ({"shape": (8, 4)}, r"must have the shape \[@n, 8\], not \[8, 4\]"),
        ({"shape": (32,)}, "must have the shape"),
        ({"strides": (4, 16)}, "must be contiguous"),
        ({"typestr": ">f4"}, "must be little-endian"),
        ({"data": None}, "no valid __cuda_array_interface__"),
    ],
)
def test_an_unfit_device_array_is_refused(layer, changes, message):
    inputs = layer_inputs(4)
    _, z = layer.run_on_device(inputs)
    with pytest.raises(braze.BrazeError, match=f"input 'x' .*{message}"):
        layer.run({**inputs, "x": Described(z, **changes)})


@pytest.mark.parametrize("text, sizes", [(LAYER, {"n": 3}), (SCAN, {"t": 3})])
def test_a_saved_model_gives_the_same_bits(tmp_path, text, sizes):
    source = model_from_text(text)
    inputs = layer_inputs(3) if text is LAYER else random_inputs(source, **sizes)
    model = braze.compile(source, target=TARGET)
    model.save(tmp_path / "gpu.braze")
    assert_agree(braze.load(tmp_path / "gpu.braze").run(inputs), model.run(inputs), rtol=0, atol=0)


def test_a_model_that_is_compiled_at_the_call_is_a_gpu_model_too():
    source = model_from_text("g (float[2, 3] x, int64[1] axes) => (y) { y = ReduceSum(x, axes) }")
    model, x = braze.compile(source, target="cuda-sim"), np.ones((2, 3), np.float32)
    (counts,) = model.count({"x": x, "axes": [0]}).values()
    assert counts.store_bytes == 3 * 4
    negate = model_from_text(
        "g (float[2, 3] x, int64[1] axes) => (y, z) { y = Neg(x) z = Abs(axes) }"
    )
    on_device, axes = braze.compile(negate, target="cuda-sim").run_on_device({"x": x, "axes": [1]})
    (total,) = model.run_on_device({"x": on_device, "axes": [1]})
    assert total.numpy().tolist() == model(on_device, [1]).tolist() == [[-3], [-3]]
    with pytest.raises(braze.BrazeError, match="'axes' decides a shape, so it cannot be on"):
        model(x, axes)


def test_bench_shows_the_simulators_counts(capsys):
    assert cli.main(["bench", "examples/lstm_cell.mlir", "--target", "cuda-sim"]) == 0
    header, *rows = capsys.readouterr().out.splitlines()
    assert header.split()[:2] == ["kernel", "launches"]
    assert rows[-1].split()[1] == "1"


@pytest.mark.parametrize("gpu", ["sm_80", "sm_90", "sm_90a"])
def test_every_gpu_can_be_simulated(gpu):
    model = braze.compile(model_from_text(LAYER), target=f"{gpu}-sim")
    check_layer(model, 3)
    assert model.count(layer_inputs(3))
    assert f".target {gpu}\n".encode() in pickle.dumps(model)


@pytest.mark.parametrize("type_", ["float", "bfloat16", "int64", "uint8", "bool"])
@pytest.mark.parametrize("shape", [(), (2, 3), (0, 2)])
def test_pytorch_takes_a_result_by_dlpack(type_, shape):
    torch = pytest.importorskip("torch")
    number = getattr(onnx.TensorProto, type_.upper())
    sizes = list(shape) if shape else ""
    source = model_from_text(f"g (float{sizes} x) => (y) {{ y = Cast<to={number}>(x) }}")
    x = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    tensor = torch.from_dlpack(braze.compile(source, target=TARGET).run_on_device({"x": x})[0])
    expected = torch.from_numpy(x).to(getattr(torch, type_))
    assert tensor.dtype == expected.dtype and torch.equal(tensor.cpu(), expected)


def test_pytorchs_capsules_are_read():
    torch = pytest.importorskip("torch")

    class Producer:
        def __init__(self, tensor, **version):
            self.__dlpack__ = lambda **_: tensor.__dlpack__(**version)

    view = torch.zeros(4, 6, dtype=torch.bfloat16)[1:, 2:]
    for version in {}, {"max_version": (1, 0)}:
        found = dlpack.import_array(Producer(view, **version))
        assert found[1:5] == (view.data_ptr(), "bfloat16", (3, 4), (6, 1))
