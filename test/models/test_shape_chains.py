"""Long chains of shape operators on an open axis: their values, and the length of their sizes."""

import numpy as np
import pytest
from models.oracle import assert_agree, model_from_text, onnxruntime_session, random_inputs
from models.shape_chains import FAR, Chain, chain_model

import braze
from braze.dialects.core import program
from braze.dialects.core.text import parse_module, print_ir


def assert_right(compiled, model, lengths=(61, 200)):
    session = onnxruntime_session(model)
    for n in lengths:
        inputs = random_inputs(model, n=n)
        assert_agree(compiled.run(inputs), session.run(None, inputs), atol=1e-4)


def test_crops_leave_a_short_size():
    model = chain_model(0, 30, ["crop"])
    compiled = braze.compile(model)
    assert len(str(compiled.outputs[0].spec.shape)) < 30
    assert_right(compiled, model, (1, 50, 200))


@pytest.mark.parametrize(
    "parts",
    [[(3, FAR), (0, 3)], [(0, 3), (3, FAR)], [(-4, FAR), (0, -4)], [(1, FAR, 2), (0, FAR, 2)]],
    ids=["shift left", "in order", "shift right", "shuffle"],
)
def test_the_parts_of_an_axis_join_to_its_size(parts):
    chain, x = Chain(0), "x"
    for _ in range(3):
        x = chain.op("Sin", chain.op("Concat", *[chain.cut(x, *part) for part in parts], axis=2))
    compiled = braze.compile(model := chain.model(x))
    assert compiled.outputs[0].spec.shape == compiled.inputs[0].spec.shape
    assert_right(compiled, model, (1, 2, 3, 4, 5, 61))


def test_parts_that_overlap_or_leave_a_gap_keep_their_size():
    chain, x = Chain(0), "x"
    for parts in [[(2, FAR), (0, 3)], [(4, FAR), (0, 3)], [(0, FAR, 2), (0, FAR, 2)]]:
        x = chain.op("Concat", *[chain.cut(x, *part) for part in parts], axis=2)
    model = chain.model(x)
    assert_right(braze.compile(model, target="reference"), model, range(1, 9))


@pytest.mark.parametrize("seed", [0, 2])
def test_mixed_chains_print_parse_and_evaluate(seed):
    model = chain_model(seed, 30)
    text = print_ir(braze.parse(model))
    module = parse_module(text)
    assert print_ir(module) == text
    assert_right(braze.compile(module, target="reference"), model)


def test_a_size_grows_with_the_chain_and_no_faster():
    def text_of_size(depth):
        module = braze.parse(chain_model(0, depth, ["concat", "stride", "pad_to_multiple"]))
        return str(program.signature(program.main_function(module))[1][0].spec.shape)

    assert len(text_of_size(60)) < 3 * len(text_of_size(30))


@pytest.mark.parametrize(("start", "end", "step"), [(5, 99, 1), (-2, 0, -1)])
def test_an_empty_slice_is_not_read_beside_its_operand(start, end, step):
    lists = {"start": start, "end": end, "axes": 0, "step": step}
    model = model_from_text(
        """g (float[n] x) => (y) {
        part = Slice(x, start, end, axes, step)  both = Concat<axis=0>(x, part)  y = Sin(both) }""",
        **{name: np.array([value]) for name, value in lists.items()},
    )
    braze.Pipeline.default().run(module := braze.parse(model))
    for inputs in [random_inputs(model, n=n) for n in (1, 2, 5, 8)]:
        # The evaluator of loops refuses a read outside a buffer.
        assert_agree(braze.evaluate(module, inputs), onnxruntime_session(model).run(None, inputs))
