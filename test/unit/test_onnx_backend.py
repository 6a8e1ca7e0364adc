import numpy as np
import onnx
import pytest
from models.oracle import assert_agree, model_from_text

from braze import BrazeError, onnx_backend

X = np.float32([[1, 2], [3, 4]])
MODEL = model_from_text("g (float[2,2] x) => (y, z) { y = Neg(x)  z = Transpose(x) }")


@pytest.mark.parametrize("inputs", [X, [X], {"x": X}])
def test_inputs_in_each_form_and_outputs_by_name(inputs):
    outputs = onnx_backend.prepare(MODEL, target="reference").run(inputs)
    np.testing.assert_array_equal(outputs, [-X, X.T])
    assert outputs["z"] is outputs[1]


def test_one_node_in_the_newest_or_a_named_opset():
    node = onnx.helper.make_node("Reshape", ["x", "shape"], ["y"])
    assert onnx_backend.run_node(node, [X, np.int64([4])])[0].tolist() == [1, 2, 3, 4]
    node = onnx.helper.make_node("ReduceSum", ["x"], ["y"], axes=[0])
    assert onnx_backend.run_node(node, [X], opset_version=11)[0].tolist() == [[4, 6]]


def test_what_it_supports():
    assert onnx_backend.is_compatible(MODEL)
    assert onnx_backend.is_compatible(
        model_from_text("g (int64[1] n) => (y) {y=ConstantOfShape(n)}")
    )
    assert not onnx_backend.is_compatible(model_from_text("g (float x) => (y) { y = my.Magic(x) }"))
    assert not onnx_backend.supports_device("TPU")
    with pytest.raises(BrazeError, match="the device 'TPU' is unknown"):
        onnx_backend.prepare(MODEL, "TPU")
    with pytest.raises(BrazeError, match="2 inputs given"):
        onnx_backend.run_model(MODEL, [X, X], target="reference")


@pytest.mark.parametrize("x", [X, X[:1], X[0, 0]], ids=["two rows", "one row", "no axes"])
def test_a_bare_array_is_one_input(x):
    negate, add = onnx.helper.make_node("Neg", "x", "y"), onnx.helper.make_node("Add", "ab", "y")
    assert_agree(onnx_backend.run_node(negate, x, target="reference"), [-x])
    with pytest.raises(BrazeError, match="1 inputs given, but the model takes 2"):
        onnx_backend.run_node(add, x, target="reference")


def test_the_rows_of_a_bare_array_are_not_a_model_s_inputs():
    model = model_from_text("g (float[2] a, float[2] b) => (y) { y = Add(a, b) }")
    with pytest.raises(BrazeError, match="1 inputs given, but the model takes 2"):
        onnx_backend.run_model(model, X, target="reference")
