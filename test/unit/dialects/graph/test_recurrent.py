"""The recurrent operations' numpy meanings against their decompositions, and their rules."""

import numpy as np
import pytest
from models.oracle import assert_agree

import braze
from braze import BrazeError
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.core.verification.verify import verify_module

SHAPES = {
    "x": "5x2x3xf32", "w": "16x3xf32", "r": "16x2xf32", "b": "16xf32", "p": "12xf32",
    "proj": "2x4xf32", "h0": "2x2xf32", "c0": "2x4xf32", "n": "2xi64",
}  # fmt: skip
RESULTS = "tensor<5x2x2xf32>, tensor<2x2xf32>, tensor<2x4xf32>"
EVERYTHING = """%x, %w, %r, %b, %b, %p, %proj, %h0, %c0, %n, reverse = true, clip = 0.9,
    given = [bias, recurrent_bias, peepholes, projection, h0, c0, lengths],
    activations = [hard_sigmoid(0.3, 0.5), leaky_relu(1.0e-05), affine(-2.0, 0.25)]"""


def lstm(operands):
    arguments = ", ".join(f"%{name}: tensor<{shape}>" for name, shape in SHAPES.items())
    text = f"""func.func @main({arguments}) -> ({RESULTS}) {{
        %y, %h, %c = graph.lstm {operands} : {RESULTS}
        func.return %y, %h, %c : {RESULTS} }}"""
    verify_module(module := parse_module(text, "lstm.mlir"))
    return module


@pytest.mark.parametrize("lengths", [(5, 2), (0, 9), (-1, 4)])
def test_a_projected_lstm_with_every_option(lengths):
    module, random = lstm(EVERYTHING), np.random.default_rng(0)
    inputs = {
        name: random.standard_normal([*map(int, shape.split("x")[:-1])], np.float32)
        for name, shape in SHAPES.items()
    } | {"n": np.array(lengths)}
    assert_agree(braze.compile(module).run(inputs), braze.evaluate(module, inputs))


def test_the_text_is_the_whole_operation():
    module = lstm(EVERYTHING)
    assert parse_module(print_ir(module), "again.mlir").is_structurally_equivalent(module)


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ("%x, %w", "expected 3 operands"),
        ("%w, %w, %r", "expected floats with three axes"),
        ("%x, %w, %r", r"the input weights must be f32\[8, 3\], not f32\[16, 3\]"),
        ("%x, %w, %r, %proj, %b, given = [projection, bias]", "in that order"),
        ("%x, %w, %r, %proj, %b, given = [projection, lengths]", r"the lengths must be i64\[2\]"),
        ("%x, %w, %r, clip = -1.0", "clip must be positive"),
        ("%x, %w, %r, activations = [tanh]", "expected 3 activations"),
        ("%x, %w, %r, activations = [tanh, tanh, gelu]", "expected one of relu, .*, not gelu"),
        ("%x, %w, %r, activations = [tanh, tanh, affine]", "affine takes 2 parameters"),
    ],
)
def test_rules(operands, message):
    with pytest.raises(BrazeError, match=message):
        lstm(operands)
