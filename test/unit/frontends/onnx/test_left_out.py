"""An input or an output with no name is left out, and changes none of the others."""

import itertools

import numpy as np
import onnx
import pytest
from models.oracle import assert_agree, model_from_text, random_inputs, run_onnxruntime
from onnx import defs

import braze
from braze.frontends.onnx.table import NEWEST_OPSET, definition

RECURRENT = "float[3,2,4] a, float[1,{0},4] b, float[1,{0},2] c"
NORMALIZED = "float[3,2] a, float[2] b, float[2] c, float[2] d, float[2] e"
STEP = "t = Add(s, e)  u = Neg(t)  v = Abs(t)"

# Each operator's attributes, its inputs, and how many outputs it can give with them.
OPERATORS = {
    "Attention": ("", "float[1,2,3,4] a, float[1,2,3,4] b, float[1,2,3,4] c", 4),
    "BatchNormalization": ("<training_mode=1>", NORMALIZED, 3),
    "Dropout": ("", "float[3] a", 2),
    "GRU": ("<hidden_size=2>", RECURRENT.format(6), 2),
    "LSTM": ("<hidden_size=2>", RECURRENT.format(8), 3),
    "LayerNormalization": ("", "float[2,3] a, float[3] b", 3),
    "MaxPool": ("<kernel_shape=[2]>", "float[1,2,5] a", 2),
    "RNN": ("<hidden_size=2>", RECURRENT.format(2), 2),
    "SoftmaxCrossEntropyLoss": ("", "float[2,10] a, int64[2] b", 2),
    "Unique": ("", "int64[9] a", 4),
    "Split": ("<num_outputs=3>", "float[8] a", 3),
    "If": (
        """<then_branch = t () => (float[2] p, float[2] q) { p = Neg(b)  q = Abs(b) },
        else_branch = e () => (float[2] r, float[2] s) { r = Exp(b)  s = Sin(b) }>""",
        "bool a, float[2] b",
        2,
    ),
    "Scan": (
        f"""<num_scan_inputs=1, body = step (float[2] s, float[2] e)
        => (float[2] t, float[2] u, float[2] v) {{ {STEP} }}>""",
        "float[2] a, float[3,2] b",
        3,
    ),
    "Loop": (
        f"""<body = step (int64 i, bool on, float[2] s)
        => (bool go, float[2] t, float[2] u, float[2] v)
        {{ go = Identity(on)  e = Cast<to=1>(i)  {STEP} }}>""",
        "int64 a, bool b, float[2] c",
        3,
    ),
}


def model_of(operator, attributes, inputs, outputs, spare=0, opset=23):
    model = model_from_text(f"g ({inputs}) => (y) {{ y = {operator}{attributes}() }}", opset)
    (node,) = model.graph.node
    node.input[:] = [info.name for info in model.graph.input][: 1 if operator == "If" else None]
    node.input.extend([""] * spare)
    node.output[:] = outputs
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs if name)
    return model


def test_every_operator_with_optional_outputs_is_here():
    optional = defs.OpSchema.FormalParameterOption.Optional
    schemas = [s for s in defs.get_all_schemas() if definition(s.name, NEWEST_OPSET, s.domain)]
    names = {s.name for s in schemas if any(each.option == optional for each in s.outputs)}
    assert names - OPERATORS.keys() == {"LinearAttention"}  # It is a function, as the loss is.


@pytest.mark.parametrize("operator", OPERATORS)
def test_any_outputs_may_be_left_out(operator):
    attributes, declared, count = OPERATORS[operator]
    names = [f"y{position}" for position in range(count)]
    whole = model_of(operator, attributes, declared, names)
    inputs = {  # A Loop takes some steps, and a label is in range.
        name: np.array(True) if x.dtype == bool else np.asarray(abs(x))
        for name, x in random_inputs(whole).items()
    }
    expected = braze.evaluate(whole, inputs)
    schema = defs.get_schema(operator, 23)
    spare = schema.max_input - len(inputs) if schema.max_input < 99 and operator != "If" else 0
    for kept in list(itertools.product([True, False], repeat=count))[:-1]:
        outputs = [name * is_kept for name, is_kept in zip(names, kept, strict=True)]
        model = model_of(operator, attributes, declared, outputs, spare)
        assert_agree(braze.evaluate(model, inputs), list(itertools.compress(expected, kept)))


@pytest.mark.parametrize(("opset", "blanks"), [(7, 4), (9, 4), (15, 2)])
def test_batch_normalization_does_not_train_for_outputs_with_no_name(opset, blanks):
    plain = model_of("BatchNormalization", "", NORMALIZED, ["y"], opset=opset)
    model = model_of("BatchNormalization", "", NORMALIZED, ["y"] + [""] * blanks, opset=opset)
    inputs = {name: abs(x) for name, x in random_inputs(plain).items()}
    assert_agree(braze.evaluate(model, inputs), run_onnxruntime(plain, inputs))


def test_more_blanks_than_an_operator_has_places():
    model = model_of("Neg", "", "float[2] a", ["y", ""], spare=2)
    assert braze.evaluate(model, {"a": np.float32([1, -2])})[0].tolist() == [-1, 2]


def test_a_call_of_the_model_s_function():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 20, "my": 1]>
        g (float[3] x) => (float[3] y) { "", y, "" = my.Three(x, "") }
        <domain: "my", opset_import: ["": 20]>
        Three (a, low) => (p, q, r) { p = Neg(a)  q = Clip(p, low, "")  r = Exp(q) }""")
    inputs = random_inputs(model)
    assert_agree(braze.evaluate(model, inputs), run_onnxruntime(model, inputs))
