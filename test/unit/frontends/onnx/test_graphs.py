"""The structure of a model, and the message for each thing that can be wrong with it."""

import numpy as np
import onnx
import pytest
from models.oracle import model_from_text

from braze import BrazeError
from braze.backends.reference import evaluate
from braze.dialects.core import program
from braze.frontends.onnx import import_model


def graph(body, opset=20, inputs="float[2,3] x", outputs="y"):
    return model_from_text(f"g ({inputs}) => ({outputs}) {{ {body} }}", opset)


def test_nodes_in_any_order():
    module = import_model(graph("y = Add(a, b)  b = Neg(a)  a = Abs(x)"))
    assert not evaluate(module, {"x": np.ones((2, 3), np.float32)})[0].any()


def test_a_long_chain_in_reverse_order():
    nodes = [f"v{i + 1} = Neg(v{i})" for i in reversed(range(2000))]
    module = import_model(graph("\n".join(nodes), inputs="float[2] v0", outputs="v2000"))
    assert sum(op.name == "graph.neg" for op in module.walk()) == 2000


def test_an_input_with_an_initializer_is_a_constant():
    text = "g (float[2] x, float[2] w) => (y, w, x) { y = Add(x, w) }"
    module = import_model(model_from_text(text, w=np.float32([1, 2])))
    results = evaluate(module, {"x": np.float32([5, 5])})
    assert [each.tolist() for each in results] == [[6, 7], [1, 2], [5, 5]]


def test_names_are_kept_as_text():
    model = graph("y = Neg(x)")
    model.graph.input[0].name = model.graph.node[0].input[0] = 'entrée "0"'
    model.graph.output[0].name = model.graph.node[0].output[0] = "/out:0"
    inputs, outputs = program.signature(program.main_function(import_model(model)))
    assert [port.name for port in inputs + outputs] == ['entrée "0"', "/out:0"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (onnx.ModelProto(), "the model has no outputs"),
        (graph("y = Add(x, a)  a = Neg(y)"), "a cycle through the node"),
        (graph("y = Neg(y)"), "a cycle through the node 'y'"),
        (graph("y = Neg(ghost)"), "the node 'y' reads 'ghost', which nothing defines"),
        (graph("z = Neg(x)"), "nothing defines the output 'y'"),
        (graph("y = Neg(x)  y = Abs(x)"), "defines 'y' a second time"),
        (graph("y = Neg(x)", inputs="float x, float x"), "two inputs have the same name"),
        (
            graph("[first] a = ImageDecoder(x)  b = ImageDecoder(a)  [third] y = my.Magic(b)"),
            r"unsupported operators: ImageDecoder \(node 'first'\), my.Magic \(node 'third'\)$",
        ),
        (graph("y = Add(x, x)", opset=6), "unsupported operator: Add of opset 6"),
        (graph("y = Gelu(x)", opset=19), "unsupported operator: Gelu of opset 19"),
        (graph("y = Neg(x)", opset=999), "opset 999 is unknown"),
        (graph("y = Neg(x)", opset=0), "opset 0 is unknown"),
        (graph("[n] y = Neg<fast=1>(x)"), "^n: error: Neg: it has no attribute 'fast'"),
        (graph("y = Squeeze<axes=[0]>(x)"), "no attribute 'axes' in the model's opset"),
        (graph("y = Concat(x, x)"), "needs an attribute 'axis' of type int"),
        (graph("y = Softmax<axis=1.0>(x)"), "needs an attribute 'axis' of type int"),
        (graph("y = Add(x)"), "cannot have 1 inputs"),
        (graph("y = Where(x, , x)"), "the input X is missing"),
        (graph("y, z = Neg(x)"), "cannot have 2 outputs"),
        (graph("y = Softmax<axis=2>(x)"), "has no axis 2"),
        (graph("y = MatMul(x, x)"), r"cannot multiply f32\[2, 3\] by f32\[2, 3\]"),
        (graph("t = Transpose(x)  y = Add(x, t)"), "do not broadcast"),
        (graph("i = Cast<to=7>(x)  y = Add(x, i)"), "the element types differ"),
        (graph("y = Cast<to=17>(x)"), "the element type float8e4m3fn is not supported"),
        (graph("y = Identity(x)", inputs="string[2] x"), "the input 'x': .* string is not"),
        (graph("y = Identity(x)", inputs="seq(float) x"), "only tensors are supported"),
        (graph("y = Neg(x)", outputs="int64[2,3] y"), "declared i64 but is f32"),
        (graph("y = Constant<value=float[3] {1,2}>()"), r"does not make a f32\[3\]"),
        (graph("s = Constant<value_ints=[4,-1]>()  y = Reshape(x, s)"), "cannot reshape"),
        (graph("s = Constant<value_ints=[-2]>()  y = ConstantOfShape(s)"), "is negative"),
        (graph("t = Constant<value=bool {1}>()  y = Dropout(x, , t)"), "training is not supported"),
        (
            graph("t = Abs(s)  y = Reshape(x, t)", inputs="float[2,3] x, int64[2] s"),
            "Reshape: a shape depends on the value of the input 's';",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusal(model, message):
    with pytest.raises(BrazeError, match=message):
        import_model(model)
