"""If, Loop and sizes from the data, against ONNX Runtime."""

import numpy as np
import pytest
from generators.control_models import (
    CONTROL_FLOW,
    DATA_SIZES,
    POSITIVE,
    either,
    examples,
    model_of,
    step,
)
from models.oracle import assert_agree, model_from_text, onnxruntime_session, run_onnxruntime
from support.programs import operation_names

import braze
from braze.dialects.core import program

MODELS = CONTROL_FLOW | DATA_SIZES


@pytest.mark.parametrize("name", MODELS)
def test_native_code_agrees(name):
    oracle, model = onnxruntime_session(MODELS[name]), braze.compile(MODELS[name], threads=2)
    for inputs in examples(MODELS[name]):
        assert_agree(model.run(inputs), oracle.run(None, inputs))


def test_a_loop_that_only_its_count_ends_is_a_scan():
    for name in ("a counted loop", "a count from the data"):
        names = operation_names(braze.parse(MODELS[name]))
        assert "scan" in names and "while" not in names


def test_the_body_ends_a_loop_that_has_no_condition_input():
    model = model_from_text(
        """g (float x) => (y) <int64 steps = {9}, float one = {1}, float three = {3}> {
            y = Loop<body = b (int64 i, bool c, float old) => (bool again, float new) {
                new = Add(old, one)  again = Less(new, three) }>(steps, "", x) }"""
    )
    inputs = {"x": np.array(0, np.float32)}
    assert braze.compile(model, target="reference").run(inputs) == [3]
    assert run_onnxruntime(model, inputs) == [3]


def test_a_constant_in_a_shape_from_the_data_stays_constant():
    _, outputs = program.signature(
        program.main_function(braze.parse(MODELS["shapes from a count"]))
    )
    assert outputs[1].spec.shape[1] == 2


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (
            f"{POSITIVE} y = {either('p = Identity(x)', 'q = Identity(total)')}(positive)",
            "If: its branches give tensors of different ranks",
        ),
        (f"y = {either('p = Neg(x)', 'q = Abs(x)')}(half)", "If: a condition must be a bool"),
        (
            f"y = Loop<{step('float next', 'next = Identity(half)  again = Not(c)')}>(i5, yes, x)",
            r"Loop: its body turns a state of f32\[@n, 4\] into f32\[\]",
        ),
        (
            """y = Scan<num_scan_inputs=1, body = row (float[4] e) => (float[k] o) {
                m = Greater(e, zero)  o = Compress(e, m) }>(x)""",
            "Scan: the size of a scan output depends on the data",
        ),
    ],
    ids=["ranks", "condition", "state", "scan"],
)
def test_refusals(nodes, message):
    with pytest.raises(braze.BrazeError, match=message):
        braze.parse(model_of("y", nodes))


@pytest.mark.parametrize("declared", ["", "[1]"], ids=["scalars", "lists"])
@pytest.mark.parametrize("given", ["", "[1]"], ids=["from scalars", "from lists"])
@pytest.mark.parametrize("carried", ["Identity(x)", "SequenceConstruct(x)"])
def test_a_body_gets_its_number_and_condition_as_it_declares_them(declared, given, carried):
    state = "float[1]" if "Identity" in carried else "seq(float[1])"
    axes = "[n,1]" if declared else "[n]"
    model = model_from_text(
        f"""g (float[1] x, int64{given} count, bool{given} on)
            => (int64{axes} numbers, bool{axes} flags) {{
            first = {carried}
            last, numbers, flags = Loop<body = b (int64{declared} i, bool{declared} c, {state} s)
                => (bool{declared} again, {state} t, int64{declared} j, bool{declared} d) {{
                    again = Identity(c)  t = Identity(s)  j = Neg(i)  d = Not(c) }}
            >(count, on, first) }}"""
    )
    shape = (1,) if given else ()
    inputs = {"x": np.float32([1]), "count": np.full(shape, 3), "on": np.full(shape, True)}
    stacked = (3, 1) if declared else (3,)
    expected = [-np.arange(3).reshape(stacked), np.full(stacked, False)]
    assert_agree(braze.evaluate(model, inputs), expected)
    if given == declared:  # Otherwise ONNX's shape inference stops ONNX Runtime.
        assert_agree(run_onnxruntime(model, inputs), expected)
