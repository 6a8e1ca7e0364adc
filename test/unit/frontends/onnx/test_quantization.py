"""Quantised operators against ONNX Runtime, and packed formats against ONNX's reference."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from models.oracle import assert_agree, model_from_text, run_onnxruntime
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

import braze

random = np.random.default_rng(0)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(*shape):
    return np.asarray(random.uniform(0.01, 0.05, shape), np.float32)


def model_of(nodes, x, opset=21, **weights):
    kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)).lower()
    model = model_from_text(f"g ({kind}{list(x.shape)} x) => (y) {{ {nodes} }}", **weights)
    model.opset_import[0].version = opset
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


REALS = 4 * random.standard_normal((3, 10, 5), np.float32)
TIES = np.array([-np.inf, -1e30, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 1e30, np.inf], np.float32)
IMAGE = integers("u1", 1, 16, 12, 12)

# fmt: off
CASES = {
    "ties and saturation": ("y = QuantizeLinear(x, s, z)", TIES,
                            {"s": np.float32(1), "z": np.int8(3)}),
    "no zero point": ("y = QuantizeLinear<output_dtype=5>(x, s)", REALS, {"s": scales()}),
    "by axis": ("y = QuantizeLinear(x, s, z)", REALS, {"s": scales(10), "z": integers("u1", 10)}),
    "a short last block": (
        "q = QuantizeLinear<block_size=4>(x, s, z)  y = DequantizeLinear<block_size=4>(q, s, z)",
        REALS, {"s": scales(3, 3, 5), "z": integers("i1", 3, 3, 5)}),
    "a bias": ("y = DequantizeLinear<axis=0>(x, s)", integers("i4", 7), {"s": scales(7)}),
    "dynamic": ("q, s, z = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, z)", REALS, {}),
    "a sum beyond f32": ("y = MatMulInteger(x, w)", integers("u1", 2, 3, 2000),
                         {"w": integers("u1", 2000, 19)}),
    "a zero point a column": (
        "y = MatMulInteger(x, w, a, b)", integers("u1", 5, 5),
        {"w": integers("u1", 5, 5), "a": integers("u1"), "b": integers("u1", 5)}),
    "linear matmul": (
        "y = QLinearMatMul(x, s, a, w, t, b, u, a)", integers("u1", 4, 9),
        {"w": integers("u1", 9, 6), "s": scales(), "t": scales(6), "u": np.float32(0.3),
         "a": integers("u1"), "b": integers("u1", 6)}),
    "padding is the zero point": (
        "y = ConvInteger<pads=[1,1,1,1]>(x, w, a, b)", IMAGE,
        {"w": integers("u1", 32, 16, 3, 3), "a": integers("u1"), "b": integers("u1")}),
    "linear convolution": (
        "y = QLinearConv<group=2, strides=[2,1]>(x, s, a, w, t, b, u, a, c)", IMAGE,
        {"w": integers("u1", 6, 8, 3, 2), "s": scales(), "t": scales(6), "u": np.float32(1),
         "a": np.uint8(120), "b": np.full(6, 130, "u1"), "c": integers("i2", 6).astype("i4")}),
    "a choice": (
        "y = com.microsoft.QLinearWhere(p, x, s, a, w, s, b, s, b)", integers("u1", 4, 9),
        {"p": np.arange(9) % 2 == 0, "w": integers("u1", 4, 9), "s": scales(),
         "a": np.uint8(9), "b": np.uint8(70)}),
    "channels last": (
        "y = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(x, s, a, t, a)",
        integers("u1", 2, 3, 5, 4), {"s": scales(), "t": scales(), "a": np.uint8(100)}),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnxruntime(name):
    nodes, x, weights = CASES[name]
    model = model_of(nodes, x, **weights)
    assert_agree(braze.compile(model).run({"x": x}), run_onnxruntime(model, {"x": x}))


@pytest.mark.parametrize("kind", ["int4", "uint4", "int2", "uint2"])
def test_narrow_weights_in_a_file(kind, tmp_path):
    limits = ml_dtypes.iinfo(kind)
    w, z = (random.integers(limits.min, limits.max + 1, (n, 33)) for n in (41, 3))
    x, s = np.eye(41, dtype=np.float32), scales(3, 33)
    nodes = "d = DequantizeLinear<axis=0, block_size=16>(w, s, z)  y = MatMul(x, d)"
    onnx.save(model_of(nodes, x, 25, w=w.astype(kind), s=s, z=z.astype(kind)), tmp_path / "m.onnx")
    block = np.arange(41) // 16
    expected = (w - z[block]).astype(np.float32) * s[block]
    assert_agree(braze.compile(tmp_path / "m.onnx").run({"x": x}), [expected])


@pytest.mark.parametrize("kind", ["int4", "uint4", "int2", "uint2"])
def test_narrow_weights_reach_subgraphs_and_functions(kind):
    model = onnx.parser.parse_model("""<ir_version: 11, opset_import: ["": 25, "my": 1]>
        g (float[2,3] x, bool c) => (a, b, d, e, f, h) <float s = {0.5}, int64 two = {2}> {
            a = If(c) <then_branch = t () => (p) { p = DequantizeLinear(w, s) },
                else_branch = u () => (q) { q = Neg(x) }>
            b = Loop(two, "", x) <body = l (i, on, old) => (on, new) {
                m = DequantizeLinear(w, s)  new = Add(old, m) }>
            d = Scan(x) <num_scan_inputs=1, body = r (row) => (o) { o = DequantizeLinear(w, s) }>
            e = my.Real(w, s)
            k = Constant<value=float {0}>()  turned = Transpose(k)  f = DequantizeLinear(turned, s)
            h = Cast<to=1>(w) }
        <domain: "my", opset_import: ["": 25]>
        Real (n, scale) => (y) { same = Identity(n)  y = DequantizeLinear(same, scale) }""")
    limits, x = ml_dtypes.iinfo(kind), np.ones((2, 3), np.float32)
    w = np.float32([[limits.min, 1, 0], [1, limits.max, limits.min + 1]])
    stored = onnx.numpy_helper.from_array(w.astype(int).astype(kind), "w")
    model.graph.initializer.append(stored)
    model.graph.node[4].attribute[0].t.CopyFrom(stored)
    expected = [w / 2, x + w, np.stack([w / 2] * 2), w / 2, w.T / 2, w]
    assert_agree(braze.compile(model)(x, True), expected)


def test_nothing_is_quantised_to_four_bits():
    model = model_of("y = QuantizeLinear(x, s, z)", REALS, s=scales(), z=np.zeros((), "int4"))
    with pytest.raises(braze.BrazeError, match="int4 is not supported"):
        braze.parse(model)


def test_a_scale_must_fit_its_axis():
    with pytest.raises(braze.BrazeError, match=r"needs parameters of shape \[10\]"):
        braze.parse(model_of("y = QuantizeLinear(x, s)", REALS, s=scales(5)))


FORMATS = "q4_0 q4_1 q5_0 q5_1 q8_0 q8_1 q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs mxfp4"


@pytest.mark.parametrize("name", FORMATS.split())
def test_packed_formats(name):
    elements, length = GGUF_BLOCK_SIZES[GGUF_FORMATS[f"gguf:{name}"]]
    x = integers("u1", 6 * length)
    node = f'y = DequantizePacked<format="gguf:{name}", shape=[3,{2 * elements}]>(x)'
    model = model_of(node, x, opset=29)
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(model).run(None, {"x": x})
    assert_agree(braze.evaluate(braze.parse(model), {"x": x}), expected, rtol=0, atol=0)
