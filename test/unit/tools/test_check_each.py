"""`--check-each` tells a fault from rounding. test/lit/tools/check_each.mlir shows its message."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

from braze.dialects.core import extensions
from braze.driver.isolation import ProcessDied, isolated


@pytest.fixture
def check(opt):
    """Apply one rule to a function of %x, and give what `--check-each` says."""

    def run(body, pattern, replacement, *words, element="f32"):
        Path("plugin.py").write_text(
            "from braze.passes import op, rewrite_pass, rule\n"
            f"@rule({pattern})\ndef the_rule(b, x): return {replacement}\n"
            "P = rewrite_pass('p', the_rule)\n"
        )
        text = f"!t = tensor<64x{element}>\n"
        text += f"func.func @main(%x: !t) -> !t {{\n{body}\nfunc.return %y : !t }}"
        status, _, errors = opt(
            "--load-plugin=plugin.py", "--check-each", "--p", *words, stdin=text
        )
        assert status == bool(errors)
        return errors

    return run


TANH = "%y = graph.tanh %x : !t", "op('tanh', 'x')"
SIGMOID = "%y = graph.sigmoid %x : !t", "op('sigmoid', 'x')", "0.5 * b.tanh(0.5 * x) + 0.5"


def test_a_right_rewrite_passes_until_the_bits_must_be_equal(check):
    assert not check(*SIGMOID)
    assert "differ on ordinary inputs" in check(*SIGMOID, "--rtol=0", "--atol=0")


def test_a_loose_tolerance_allows_an_approximation(check):
    assert "the pass p changes" in check(*TANH, "b.erf(x * 0.886227)")
    assert not check(*TANH, "b.erf(x * 0.886227)", "--atol=0.1")


def test_tiny_inputs_show_cancellation(check):
    assert "differ on tiny inputs" in check(*TANH, "2 * b.sigmoid(2 * x) - 1")


def test_negative_integers_are_tried(check):
    body = "%two = graph.constant i32 2 : !t\n%y = graph.div %x, %two : !t"
    errors = check(body, "op('div', 'x', 'two')", "b.shr(x, 1)", element="i32")
    assert "differ on wide integer inputs" in errors


def test_rounding_that_the_model_magnifies_is_no_fault(check):
    """The sine of a large number depends on its last bit."""
    body = "%c = graph.constant f32 3.0e-4 : !t\n%a = graph.div %x, %c : !t\n%y = graph.sin %a : !t"
    assert not check(body, "op('div', 'x', 'c')", "x * (1 / 3e-4)")
    assert "the pass p changes" in check(body, "op('div', 'x', 'c')", "x * 3333")


def test_given_inputs_take_the_place_of_seeded_ones(check):
    body, pattern = "%y = graph.abs %x : !t", "op('abs', 'x')"
    np.savez("in.npz", x=np.ones(64, np.float32))
    assert not check(body, pattern, "x", "--inputs=in.npz")
    np.savez("in.npz", x=np.float32([1, -1, -5, *[1] * 61]))
    errors = check(body, pattern, "x", "--inputs=in.npz")
    assert "2 of 64 elements differ on the given inputs; the worst is at [2]" in errors


def test_a_loop_that_no_longer_ends_is_a_fault(check):
    body = """
        %go = graph.constant i1 true : tensor<i1>
        %start = graph.constant i64 3 : tensor<i64>
        %end, %left, %y = graph.while carry(%on = %go, %n = %start, %v = %x)
            -> tensor<i1>, tensor<i64>, !t {
          %one = graph.constant i64 1 : tensor<i64>
          %next = graph.sub %n, %one : tensor<i64>
          %again = graph.gt %next, %one : tensor<i1>
          graph.yield %again, %next, %v
        }"""
    assert "a loop has not ended" in check(body, "op('sub', 'x', 'one')", "x")


def test_a_fork_may_die_or_hang():
    assert isolated(lambda: 7) == 7
    with pytest.raises(ProcessDied, match="SIGKILL"):
        isolated(lambda: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(ProcessDied, match="does not finish"):
        isolated(signal.pause, 0.01)


def test_padding_a_tensor_that_turns_out_empty_is_no_fault(opt):
    text = """
        !x = tensor<?xf32, #braze.sizes<[@n]>>
        !y = tensor<?xf32, #braze.sizes<[@n + 2]>>
        func.func @main(%x: !x, %fill: tensor<f32>) -> !y {
          %y = graph.pad %x, %fill, low = [1], high = [1] : !y
          func.return %y : !y
        }"""
    np.savez("in.npz", x=np.float32([]), fill=np.float32(7))
    status, _, errors = opt("--check-each", "--inputs=in.npz", "--compile-to=asm", stdin=text)
    assert (status, errors) == (0, "")


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("after", ["lower-to-te", "lower-to-loop"])
def test_a_wrong_pass_is_named_below_the_graph_on_any_target(opt, target, after):
    wrong = Path(__file__).resolve().parents[2] / "lit/tools/Inputs/wrong_passes.py"
    text = "!t = tensor<3x5xf32>\nfunc.func @main(%x: !t) -> !t {\n"
    text += "%y = graph.floor %x : !t\nfunc.return %y : !t }"
    words = f"--load-plugin={wrong}", f"--target={target}", "--check-each", "--compile-to=loop"
    status, _, errors = opt(*words, f"--insert-after={after}=wrong-loop", stdin=text)
    assert status == 1 and "the pass wrong-loop changes the result" in errors


def test_the_ptx_of_right_passes_is_accepted(opt):
    text = "!t = tensor<3x5xf32>\nfunc.func @main(%x: !t) -> !t {\n"
    text += "%y = graph.softmax %x, axis = 1 : !t\nfunc.return %y : !t }"
    status, output, _ = opt("--check-each", "--compile-to=ptx", stdin=text)
    assert status == 0 and ".entry" in output


@pytest.mark.parametrize("start", ["graph", "te"])
def test_seeded_sizes_are_equal_where_an_operation_needs_that(opt, start):
    Path("dot.py").write_text(
        "from braze.extend import operation\n"
        "@operation('t.dot')\n"
        "def dot(e, x, y):\n"
        "    e.require(x.shape[0] == y.shape[0], 'the lengths differ')\n"
        "    return e.compute((), lambda: e.reduce('add', x.shape, lambda k: x[k] * y[k]))\n"
    )
    x, y = (f"tensor<?xf32, #braze.sizes<[@{name}]>>" for name in "mn")
    text = f"func.func @main(%x: {x}, %y: {y}) -> tensor<f32> {{\n"
    text += "%z = t.dot %x, %y : tensor<f32>\nfunc.return %z : tensor<f32> }"
    try:
        _, text, _ = opt("--load-plugin=dot.py", f"--compile-to={start}", stdin=text)
        status, _, errors = opt("--check-each", "--compile-to=loop", stdin=text)
    finally:
        extensions.OPERATIONS.clear()
    assert (status, errors) == (0, "")


@pytest.mark.parametrize("precision", ["bf16", "tf32x3"])
def test_a_gpus_ragged_attention_passes(opt, precision):
    Path("attention.onnxtxt").write_text("""<ir_version: 8, opset_import: ["" : 17]>
    g (float[2, 40, 24] q, float[2, 24, 150] k, float[2, 150, 24] v) => (float[2, 40, 24] y) {
      s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)
    }""")
    words = ["--target=sm_80", f"--lower-precision=to={precision}", "--compile-to=te"]
    status, text, errors = opt("attention.onnxtxt", "--check-each", *words)
    assert (status, errors) == (0, "") and f"using = mma.{precision}" in text
