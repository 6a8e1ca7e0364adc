"""Every option of LSTM, GRU and RNN, in numpy and as native code, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from models.oracle import assert_agree, model_from_text, random_inputs, run_onnxruntime

import braze
from braze import BrazeError
from braze.dialects.graph import CallOp, ScanOp

STEPS, BATCH, FEATURES, HIDDEN = 5, 4, 3, 6
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
BOTH = 'direction="bidirectional"'


def layer(kind, given="", attributes="", opset=20, sizes=(STEPS, BATCH)):
    """One node. `given` names its optional inputs; the weights are constants."""
    count, rows, given = 1 + (BOTH in attributes), GATES[kind] * HIDDEN, given.split()
    steps, batch = sizes
    is_batch_first = "layout=1" in attributes
    state = f"float[{batch},{count},6]" if is_batch_first else f"float[{count},{batch},6]"
    x = f"float[{batch},{steps},3]" if is_batch_first else f"float[{steps},{batch},3]"
    types = {"x": x, "lengths": f"int32[{batch}]", "h0": state, "c0": state}
    shapes = {"w": (rows, FEATURES), "r": (rows, HIDDEN), "b": (2 * rows,), "p": (3 * HIDDEN,)}
    optional = ["b", "lengths", "h0", "c0", "p"][: 5 if kind == "LSTM" else 3]
    operands = ["x", "w", "r", *[name if name in given else '""' for name in optional]]
    random = np.random.default_rng(1)
    weights = {
        name: random.normal(0, 0.4, (count, *shape)).astype(np.float32)
        for name, shape in shapes.items()
        if name in operands
    }
    inputs = ", ".join(f"{types[name]} {name}" for name in operands if name in types)
    outputs = "y, h, c" if kind == "LSTM" else "y, h"
    settings = ", ".join(filter(None, [f"hidden_size={HIDDEN}", attributes]))
    node = f"[cell] {outputs} = {kind}<{settings}>({', '.join(operands)})"
    return model_from_text(f"g ({inputs}) => ({outputs}) {{ {node} }}", opset, **weights)


def inputs_for(model, **sizes):
    inputs = random_inputs(model, **sizes)
    if "lengths" in inputs:
        inputs["lengths"] = np.resize(np.int32([3, 0, STEPS, 1]), inputs["lengths"].shape)
    return inputs


def check(model, inputs, expected, **tolerances):
    assert_agree(braze.evaluate(model, inputs), expected, **tolerances)
    assert_agree(braze.compile(model).run(inputs), expected, **tolerances)


def activations(*names, alpha=(), beta=()):
    lists = {"activations": names, "activation_alpha": alpha, "activation_beta": beta}
    return ", ".join(f"{k}={list(v)}".replace("'", '"') for k, v in lists.items() if v)


CASES = [
    *[(kind, "", "") for kind in GATES],
    *[(kind, "b h0", 'direction="reverse", clip=0.4') for kind in GATES],
    *[(kind, "b h0 c0 lengths", BOTH) for kind in GATES],
    ("LSTM", "b c0 p", ""),
    ("LSTM", "c0 p", "clip=0.3"),
    ("LSTM", "b c0 p", "input_forget=1"),
    ("LSTM", "b", activations("HardSigmoid", "Softsign", "Elu")),
    (
        "LSTM",
        "b",
        activations("Sigmoid", "ScaledTanh", "Affine", alpha=[1.5, 0.7], beta=[0.6, 0.1]),
    ),
    ("GRU", "", "linear_before_reset=1"),
    ("GRU", "b h0 lengths", f"linear_before_reset=1, clip=0.6, {BOTH}"),
    ("GRU", "b", f"{BOTH}, {activations('Sigmoid', 'Relu', 'HardSigmoid', 'Softplus')}"),
    ("GRU", "b", activations("HardSigmoid", "ThresholdedRelu", alpha=[0.3, 0.2], beta=[0.4])),
    ("RNN", "b", activations("Relu")),
    ("RNN", "b", f"{BOTH}, {activations('LeakyRelu', 'Elu', alpha=[0.2, 0.5], beta=[0.0, 0.0])}"),
]


@pytest.mark.parametrize(("kind", "given", "attributes"), CASES)
def test_agrees_with_onnxruntime(kind, given, attributes):
    model = layer(kind, given, attributes)
    inputs = inputs_for(model)
    check(model, inputs, run_onnxruntime(model, inputs))


@pytest.mark.parametrize("kind", GATES)
def test_batch_first(kind):
    """ONNX Runtime has only layout 0, so it gets transposed inputs."""
    plain = layer(kind, "b h0 c0 lengths", BOTH, opset=7)
    inputs = inputs_for(plain)
    y, *states = run_onnxruntime(plain, inputs)
    swapped = {name: x.swapaxes(0, 1) if x.ndim == 3 else x for name, x in inputs.items()}
    expected = [y.transpose(2, 0, 1, 3), *[state.swapaxes(0, 1) for state in states]]
    check(layer(kind, "b h0 c0 lengths", f"{BOTH}, layout=1"), swapped, expected)


def test_open_steps_and_batch():
    model = layer("LSTM", "b h0 lengths", BOTH, sizes=("steps", "batch"))
    compiled = braze.compile(model)
    for steps, batch in ((5, 1), (9, 7)):
        inputs = inputs_for(model, steps=steps, batch=batch)
        assert_agree(compiled.run(inputs), run_onnxruntime(model, inputs))


def test_f16_is_computed_in_f32():
    text = "g (T[9,2,3] x, T[1,24,3] w, T[1,24,6] r) => (y) { y = LSTM<hidden_size=6>(x, w, r) }"
    half, single = (
        model_from_text(text.replace("T[", f"{name}[")) for name in ("float16", "float")
    )
    inputs = random_inputs(half)
    (y,) = run_onnxruntime(single, {name: x.astype(np.float32) for name, x in inputs.items()})
    check(half, inputs, [y.astype(np.float16)], rtol=2**-10)


@pytest.mark.parametrize(
    ("kind", "attributes"), [("LSTM", "clip=2.0"), ("GRU", "linear_before_reset=1"), ("RNN", "")]
)
def test_a_step_is_one_kernel(kind, attributes):
    module = braze.parse(layer(kind, "b lengths h0 p", attributes))
    braze.Pipeline.default().up_to("te").run(module)
    (loop,) = [op for op in module.walk() if isinstance(op, ScanOp)]
    assert sum(isinstance(op, CallOp) for op in loop.walk()) == 1


def test_code_size_does_not_grow_with_the_steps():
    def operations(steps):
        module = braze.parse(layer("LSTM", "b", BOTH, sizes=(steps, 1)))
        braze.Pipeline.default().run(module)
        return sum(1 for _ in module.walk())

    assert operations(100_000) <= operations(1_000) * 1.1  # the tiles may differ


def with_attribute(name, value):
    model = layer("LSTM", "b")
    attributes = model.graph.node[0].attribute
    kept = [each for each in attributes if each.name != name]
    del attributes[:]
    attributes.extend([*kept, onnx.helper.make_attribute(name, value)])
    return model


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("direction", "sideways", "direction is forward, reverse or bidirectional"),
        ("layout", 2, "layout is 0 or 1"),
        ("clip", 0.0, "clip must be positive"),
        ("hidden_size", 5, r"W must have the shape \[1, 20, 3\], not \[1, 24, 3\]"),
        ("activations", ["Tanh"], "expected 3 activations, not 1"),
        ("activations", ["Tanh", "Tanh", "Gelu"], "the activation 'Gelu' is not supported"),
        ("activations", ["Tanh", "Tanh", "ScaledTanh"], "ScaledTanh needs an activation_alpha"),
    ],
)
def test_refusals_name_the_node(name, value, message):
    with pytest.raises(BrazeError, match=f"^cell: error: LSTM: {message}"):
        braze.parse(with_attribute(name, value))
