"""Whole models as C libraries, on this processor and on Arm's, against ONNX Runtime."""

import pytest
from generators.control_models import CONTROL_FLOW, DATA_SIZES, examples
from models.oracle import assert_agree, model_from_text, random_inputs, run_onnxruntime
from models.workloads import tree_walk
from support.c_programs import ARM, NATIVE, Server

from benchmarks.workloads.graphs import conv, normal

ENCODER = model_from_text(
    """g (float[batch,length,40] x) => (y) {
        q = MatMul(x, w)  k = Transpose<perm=[0,2,1]>(x)  scores = MatMul(q, k)
        p = Softmax(scores)  mixed = MatMul(p, x)  g = Gelu(mixed)  y = LayerNormalization(g, gain)
    }""",
    w=normal(40, 40, scale=0.05),
    gain=normal(40),
)
LSTM = model_from_text(
    "g (float[length,batch,24] x) => (y, h) { y, h = LSTM<hidden_size=64>(x, w, r) }",
    w=normal(1, 256, 24, scale=0.1),
    r=normal(1, 256, 64, scale=0.1),
)
NARROW_TYPES = model_from_text("""
    g (float16[length,batch] a, double[length,batch] b, int8[batch] c)
    => (half, brain, wave, ints) {
        half = Add(a, a)  rounded = Cast<to=16>(b)  brain = Cast<to=1>(rounded)
        wave = Sin(b)  square = Mul(c, c)  ints = Cast<to=10>(square)
    }""")
WITH_SIZES = {
    "encoder": ENCODER,
    "lstm": LSTM,
    "narrow types": NARROW_TYPES,
    "convolution": conv(17, 16, 24, 3, 1, 1),
    "forest": tree_walk("length", 12, 3),
}
SIZES = [{"batch": 1, "length": 1}, {"batch": 5, "length": 131}, {"batch": 2, "length": 7}]


@pytest.mark.parametrize(
    ("name", "toolchain"),
    [*((name, ARM) for name in WITH_SIZES), ("encoder", NATIVE), ("narrow types", NATIVE)],
    ids=lambda value: getattr(value, "target", value),
)
def test_open_sizes_and_threads(name, toolchain, tmp_path):
    model = WITH_SIZES[name]
    cases = [random_inputs(model, **sizes) for sizes in SIZES]
    for case, outputs in zip(cases, Server(model, tmp_path, toolchain).run(*cases), strict=True):
        assert_agree(outputs, run_onnxruntime(model, case))


@pytest.mark.parametrize("toolchain", [NATIVE, ARM], ids=lambda toolchain: toolchain.target)
@pytest.mark.parametrize("name", [next(iter(CONTROL_FLOW)), *list(DATA_SIZES)[:2]])
def test_paths_and_sizes_from_the_data(name, toolchain, tmp_path):
    model = (CONTROL_FLOW | DATA_SIZES)[name]
    cases = list(examples(model))
    for case, outputs in zip(cases, Server(model, tmp_path, toolchain).run(*cases), strict=True):
        assert_agree(outputs, run_onnxruntime(model, case))
