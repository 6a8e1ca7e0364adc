"""Each of Braze's instructions is chosen, gives numpy's numbers, and fills its inner loop.

An instruction runs natively if this processor has it, and else as its expanded meaning, in the
schedule that its own target got. NEON's also run under qemu, in the integration tests.
"""

import re
from dataclasses import replace

import numpy as np
import pytest
from fuzzing.guards import guarded_model
from support.loop_programs import HOST
from support.narrow_products import CHOICES, NIBBLES, Product, case

import braze
from braze.backends.cpu import assembly
from braze.dialects import loop
from braze.dialects.core import program
from braze.dialects.core.text import parse_module
from braze.dialects.core.types.values import spec_of
from braze.dialects.targets.rows import BUILT_IN
from braze.dialects.targets.target import set_target, target_of
from braze.driver.checking.comparison import Tolerance
from braze.driver.checking.instructions import wrong_meaning
from braze.driver.targets import choose_target
from braze.errors import BrazeError

IDS = [f"{name}-{'-'.join(map(str, product[:2]))}-{product.block}" for name, _, product in CHOICES]


def lowered(text, target):
    module = braze.parse(parse_module(text))
    choose_target(module, target)
    braze.Pipeline.default().up_to("te").run(module)
    braze.Pipeline("lower-to-loop").run(module)
    return module


def rows_in(module):
    return {op.using.data for op in module.walk() if isinstance(op, loop.ContractOp)}


def runnable(module):
    """With the same schedule, for this processor."""
    if any(HOST.why_not(BUILT_IN[name]) for name in rows_in(module)):
        braze.Pipeline("expand-instructions").run(module)
    set_target(module, replace(HOST, vector_bits=target_of(module).vector_bits))
    return module


def test_every_row_is_in_the_table():
    for_cpus = {name for name, row in BUILT_IN.items() if row.threads == 1}
    assert {name for name, _, _ in CHOICES} == for_cpus - {"fma.f32", "fma.f64"}


@pytest.mark.parametrize(("name", "target", "product"), CHOICES, ids=IDS)
def test_the_chosen_instruction_is_exact(name, target, product):
    # No size is a multiple of a tile or of a step, and the rows are enough to share a panel.
    text, inputs, expected = case(product, (25, 67, 19))
    module = lowered(text, target)
    assert name in rows_in(module)
    model = guarded_model(runnable(module), at_end=True)
    np.testing.assert_array_equal(model(inputs)[0], expected, strict=True)


@pytest.mark.parametrize("product", sorted({p for _, _, p in CHOICES[:7]}, key=str), ids=str)
def test_open_rows_on_this_processor(product):
    model = braze.compile(parse_module(case(product, (1, 131, 35), rows="m")[0]))
    for rows in (1, 2, 11):
        _, inputs, expected = case(product, (rows, 131, 35))
        np.testing.assert_array_equal(model.run(inputs)[0], expected, strict=True)


@pytest.mark.parametrize(("name", "target", "product"), CHOICES, ids=IDS)
def test_the_inner_loop_is_the_instruction_and_does_not_spill(name, target, product):
    module = lowered(case(product, (36, 128, 48))[0], target)
    braze.Pipeline.default().remaining(module).run(module)
    mnemonic = name.split(".")[1]
    loops = re.findall(r"(?ms)^(\.LBB\w+):\n((?:(?!^\.LBB).)*?\s\1)$", assembly(module))
    body = max((text for _, text in loops), key=lambda text: text.count(mnemonic))
    calls, vectors = body.count(mnemonic), len(re.findall(r"(?m)^.*(mm\d|\b[vqd]\d).*$", body))
    assert calls >= 8
    assert not re.search(r"%[re]sp|\bsp\b", body)
    # Each call may have a second one and an addition, and a tile has fewer loads than calls.
    row = BUILT_IN[name]
    assert vectors <= calls * (2 + (not row.takes_accumulators) + (row.narrow_steps == 1))


@pytest.mark.parametrize("row", [row for row in HOST.instructions if row.term.dtype.is_integer])
def test_an_instruction_does_what_it_means_at_the_ends_of_its_ranges(row):
    module = parse_module("builtin.module {}")
    assert wrong_meaning(row, module, module, Tolerance()) is None


@pytest.mark.parametrize(("limits", "bits"), [((-128, 127), 8), (NIBBLES, 4), ((-2, 1), 2)])
@pytest.mark.parametrize("left", ["i8", "f32"])
@pytest.mark.parametrize("rows", [1, 48])
def test_weights_are_stored_in_the_bits_that_they_need(limits, bits, left, rows):
    text, inputs, expected = case(Product(left, "i8", limits), (rows, 64, 96))
    module = lowered(text, "x86-64-v3")
    read = [
        op.results[0] for op in program.main_function(module).walk() if op.name == "loop.global"
    ]
    assert max(spec_of(value).nbytes for value in read) == 64 * 96 * bits // 8
    np.testing.assert_array_equal(braze.compile(runnable(module)).run(inputs)[0], expected)


def test_the_evaluator_reports_a_broken_promise():
    text = """
        func.func @main(%x: tensor<2x4xui8>, %w: tensor<4x8xi8>) -> tensor<2x8xi32> {
          %y = graph.matmul %x, %w, widen = true, right_range = [-64, 64] : tensor<2x8xi32>
          func.return %y : tensor<2x8xi32>
        }"""
    inputs = {"x": np.ones((2, 4), np.uint8), "w": np.full((4, 8), 65, np.int8)}
    for module in (parse_module(text), lowered(text, "x86-64-v3")):
        with pytest.raises(BrazeError, match=r"break the promised range \[-64, 64\]"):
            braze.evaluate(module, inputs)


@pytest.mark.parametrize("target", ["x86-64-v3", "znver4"])
def test_a_depthwise_convolution_does_not_copy_its_windows_for_an_instruction(target):
    text = """
        func.func @main(%x: tensor<1x32x32x32xui8>, %w: tensor<5x5x1x32xi8>)
            -> tensor<1x32x32x32xi32> {
          %zero = graph.constant ui8 7 : tensor<ui8>
          %p = graph.pad %x, %zero, low = [0, 2, 2, 0], high = [0, 2, 2, 0] : tensor<1x36x36x32xui8>
          %y = graph.conv %p, %w, strides = [1, 1], dilations = [1, 1], groups = 32, widen = true
              : tensor<1x32x32x32xi32>
          func.return %y : tensor<1x32x32x32xi32>
        }"""
    assert not rows_in(lowered(text, target))


@pytest.mark.parametrize(("rows", "packs"), [(1, False), (8, True)])
def test_activations_are_packed_only_for_several_rows(rows, packs):
    text = f"""
        func.func @main(%x: tensor<{rows}x64xui8>, %w: tensor<64x64xi8>) -> tensor<{rows}x64xi32> {{
          %y = graph.matmul %x, %w, widen = true : tensor<{rows}x64xi32>
          func.return %y : tensor<{rows}x64xi32>
        }}"""
    assert bool(rows_in(lowered(text, "x86-64-v3"))) == packs
