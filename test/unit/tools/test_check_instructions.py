"""`--check-each` runs each instruction of a plug-in, and compares it with its meaning."""

import re

import pytest
from support.instructions import contraction_text
from support.loop_programs import HOST

from braze.extend import instruction

pytestmark = pytest.mark.usefixtures("plugged_rows")

needs_avx2 = pytest.mark.skipif(not HOST.has("avx2"), reason="the instructions are AVX2's")

SMALL, DOTS = (1, 1, 32), "i; j; k lanes 32"


def define(operands, total, llvm, lanes, depth):
    instruction("mine", operands, llvm=llvm, lanes=lanes, depth=depth, feature="avx2")(
        lambda a, b: a.cast(total) * b.cast(total)
    )


@needs_avx2
@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ((["i16", "i16"], "i32", "llvm.x86.avx2.pmadd.wd(a, b)", 8, 2), None),
        ((["f32", "f32"], "f32", "llvm.fmuladd(a, b, acc)", None, 1), None),
        ((["f32", "f32"], "f32", "llvm.fma(a, acc, b)", None, 1), "ordinary"),
        ((["i8", "i8"], "i16", "llvm.x86.avx2.pmadd.ub.sw(a, b)", 16, 2), "negative"),
        ((["ui8", "i8"], "i16", "llvm.x86.avx2.pmadd.ub.sw(a, b)", 16, 2), "large"),  # saturates
        ((["ui16", "ui16"], "i32", "llvm.x86.avx2.pmadd.wd(a, b)", 8, 2), "large"),
    ],
)
def test_a_wrong_meaning_is_caught_in_a_small_kernel(opt, row, kind):
    define(*row)
    status, _, errors = opt("--check-each", "--cse", stdin=contraction_text("mine", SMALL, DOTS))
    assert status == bool(kind)
    message = rf"mine does not do what its meaning says.*on {kind} inputs.*meaning.*machine"
    assert re.search(message, errors, re.DOTALL) if kind else not errors


@pytest.mark.skipif(HOST.has("dotprod"), reason="this processor runs it")
@pytest.mark.parametrize("target", ["arm-dot", "cpu"])
def test_an_instruction_of_another_processor_is_checked_by_its_meaning_alone(opt, target):
    large = contraction_text("sdot", (1, 2, 1 << 16), DOTS)
    goal = "--lower-to-loop" if target == "cpu" else "--form-fmas"  # Arm's loops cannot run here.
    status, _, errors = opt(f"--target={target}", "--check-each", goal, stdin=large)
    assert status == 0
    assert errors.endswith("sdot does not run on this processor, so its meaning is not checked\n")
