"""A call whose open sizes cannot work gets an error that names the inputs."""

import copy
import re

import numpy as np
import pytest
from models.oracle import model_from_text

import braze
from braze.dialects.core.sizes import expr
from braze.dialects.core.sizes.requirements import condition
from braze.dialects.core.text import parse_module
from braze.runtime.cpu import storage

HUGE = 2**40
N = expr.symbol("n")
OUTER = "g (float[n,0] a, float[0,m] b) => (y) { c = MatMul(a, b)  %s }"
SCORES = OUTER % "d = Softmax<axis=0>(c)  e = Transpose(d)  f = MatMul(d, e)  y = ReduceSum(f)"
CASES = {
    "disagreement": (
        "g (float[n] a, float[n] b) => (y) { y = Add(a, b) }",
        [(2,), (3,)],
        "input 'b' must have the shape [@n], not [3] (@n is 2); @n comes from input 'a'",
    ),
    "divisibility": (
        "g (float[n] a) => (y) <int64[2] s = {-1, 4}> { y = Reshape(a, s) }",
        [(7,)],
        "the model needs @n to be a multiple of 4 (@n is 7); @n comes from input 'a'",
    ),
    "huge output": (
        OUTER % "y = Identity(c)",
        [(HUGE, 0), (0, HUGE)],
        f"output 'y' is too large to allocate (@m is {HUGE}, @n is {HUGE}); @m comes from",
    ),
    "huge but empty output": (
        f"g (float[n,0] a) => (y) <int64[2] s = {{{HUGE}, 1}}> {{ y = Tile(a, s) }}",
        [(HUGE, 0)],
        "output 'y' is too large to allocate",
    ),
    "huge view": (
        "g (float[n] a) => (y) { y = Neg(a) }",
        [(2**58,)],
        "input 'a' is too large to allocate",
    ),
}


def call(text, shapes, target):
    inputs = [np.broadcast_to(np.float32(0), shape) for shape in shapes]
    braze.compile(model_from_text(text), target=target)(*inputs)


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("name", CASES)
def test_the_error_names_the_inputs(name, target):
    text, shapes, message = CASES[name]
    with pytest.raises(braze.BrazeError, match=re.escape(message)):
        call(text, shapes, target)


@pytest.mark.parametrize(
    ("target", "message"),
    [("cpu", "cannot get them .* comes from input 'a'"), ("reference", "not enough memory")],
)
def test_a_huge_intermediate(target, message):
    with pytest.raises(braze.BrazeError, match=message):
        call(SCORES, [(HUGE, 0), (0, HUGE)], target)


@pytest.mark.parametrize(
    ("slack", "words"),
    [
        (N - 3, "@n - 3 >= 0"),
        (512 - N, "@n <= 512"),
        (expr.minimum(N - 2, 2 - N), "@n == 2"),
        (expr.maximum(N - 2, 2 - N) - 1, "@n != 2"),
    ],
)
def test_a_constraint_reads_as_one_would_write_it(slack, words):
    assert condition(slack) == words


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_a_check_during_the_run_names_the_node_that_needs_it(target):
    model = model_from_text(
        """g (float[n] a) => (y) <int64[2] s = {-1, 4}> {
            zeros = Equal(a, a)  kept = Compress(a, zeros)  fours = Reshape(kept, s)  y = Neg(fours)
        }"""
    )
    for node in model.graph.node:
        node.name = node.output[0]
    with pytest.raises(braze.BrazeError, match=r"fours.*needs @n0 to be a multiple of 4"):
        braze.compile(model, target=target)(np.zeros(7, np.float32))


def test_a_size_that_fits_is_not_refused_for_want_of_room_to_grow(monkeypatch):
    model = braze.compile(model_from_text(SCORES))

    def total(n):
        return model(np.zeros((n, 0), np.float32), np.zeros((0, n), np.float32)).item()

    total(2)
    fresh = copy.deepcopy(model)
    fresh(np.zeros((256, 0), np.float32), np.zeros((0, 256), np.float32))
    most, allocate = fresh.stats.scratch_bytes * 5 // 4, storage.lasting_block
    monkeypatch.setattr(storage, "lasting_block", lambda n: allocate(n if n <= most else 2**62))
    assert total(256) == pytest.approx(256)


DIVIDING = """func.func @main(%x: tensor<?xf32, #braze.sizes<[@n]>>) -> tensor<3xi64> {
  %y = graph.sizes [100 floordiv (3 - @n), 100 mod (3 - @n), @n mod -3] : tensor<3xi64>
  func.return %y : tensor<3xi64>
}"""


@pytest.mark.parametrize("target", ["cpu", "cuda-sim", "reference"])
def test_text_divides_by_a_size_of_any_sign_but_not_by_0(target):
    model = braze.compile(parse_module(DIVIDING), target=target)
    for n in (0, 2, 4, 10):
        assert model(np.zeros(n, np.float32)).tolist() == [*divmod(100, 3 - n), n % -3]
    with pytest.raises(braze.BrazeError, match=r"@n != 3|divides by 0"):
        model(np.zeros(3, np.float32))
    with pytest.raises(braze.BrazeError, match="@n != 3"):
        braze.compile(parse_module(DIVIDING), target=target, shapes={"x": (3,)})
