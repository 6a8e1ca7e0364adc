"""Small networks in the style of ResNet, MobileNet and ViT, against ONNX Runtime."""

import numpy as np
import pytest
from models.oracle import model_from_text, random_inputs, run_onnxruntime
from support.programs import operation_names

import braze
from braze.dialects.core.program import main_function

WEIGHTS = {
    "stem": (16, 3, 3, 3), "dense": (16, 16, 3, 3), "point": (16, 16, 1, 1), "depth": (16, 1, 3, 3),
    "a": (16,), "b": (16,), "c": (16,), "q": (16, 16), "k": (16, 16), "v": (16, 16),
}  # fmt: skip
STEM = """s = Conv<pads=[1,1,1,1]>(x, stem)
    variance = Exp(c)  n = BatchNormalization(s, a, b, c, variance)  r = Relu(n)"""
NETWORKS = {
    "residual": """p = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(r)
        d = Conv<pads=[1,1,1,1]>(p, dense, a)  e = Relu(d)  f = Conv(e, point)
        shortcut = Conv<strides=[2,2]>(r, point, b)  g = Add(f, shortcut)
        h = GlobalAveragePool(g)  y = Flatten(h)""",
    "mobile": """d = Conv<group=16, pads=[1,1,1,1], strides=[2,2]>(r, depth)  e = HardSwish(d)
        squeezed = GlobalAveragePool(e)  f = Conv(squeezed, point, a)  gate = HardSigmoid(f)
        g = Mul(e, gate)  h = Conv(g, point)  y = GlobalMaxPool(h)""",
    "attention": """p = AveragePool<kernel_shape=[2,2], strides=[2,2]>(r)
        shape = Constant<value_ints=[0,0,-1]>()  flat = Reshape(p, shape)
        t = Transpose<perm=[0,2,1]>(flat)  tq = MatMul(t, q)  queries = Add(tq, a)
        keys = MatMul(t, k)  values = MatMul(t, v)  kt = Transpose<perm=[0,2,1]>(keys)
        scale = Constant<value_float=0.3>()  scaled = Mul(kt, scale)
        scores = MatMul(queries, scaled)  shares = Softmax(scores)  y = MatMul(shares, values)""",
}


def network(name, shape):
    rng = np.random.default_rng(0)
    weights = {key: rng.standard_normal(each, np.float32) / 4 for key, each in WEIGHTS.items()}
    return model_from_text(f"g (float[{shape}] x) => (y) {{ {STEM} {NETWORKS[name]} }}", **weights)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("shape", ["1,3,24,22", "n,3,h,w"])
def test_agrees_with_onnxruntime(name, shape):
    model = network(name, shape)
    inputs = random_inputs(network(name, "1,3,24,22"))
    (have,) = braze.compile(model, cache=False).run(inputs)
    (want,) = run_onnxruntime(model, inputs)
    np.testing.assert_allclose(have, want, rtol=0, atol=2e-5 * np.abs(want).max())


@pytest.mark.parametrize("name", NETWORKS)
def test_only_the_input_and_the_keys_are_transposed(name):
    module = braze.parse(network(name, "2,3,24,22"))
    braze.Pipeline.default().remove("winograd").up_to("graph").run(module)
    names = operation_names(main_function(module))
    assert names.count("transpose") == 1 + (name == "attention")
    assert names.count("stop_fusion") == (name == "attention")
    assert names[names.index("conv") :][:3] == ["conv", "add", "relu"]
