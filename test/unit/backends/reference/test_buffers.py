"""The loop interpreter: what it computes, and the faults that it catches."""

import numpy as np
import pytest

from braze.backends.reference import evaluate
from braze.dialects.core.text import parse_module
from braze.errors import BrazeError

BUFFER = "!loop.buffer<i32[@n]>"
COPY = "loop.for %i = 0 to @n { %t = loop.load %x[%i] : i32 loop.store %y[%i], %t }"


def run(kernel, main="loop.call @k(%x, %y)", size=6):
    """The kernel's body starts on line 2. The input is 1, 2, 3 and so on."""
    text = f"""loop.kernel @k(%x: {BUFFER}, %y: {BUFFER}) {{
      {kernel}
    }}
    func.func @main(%x: {BUFFER}, %y: {BUFFER}) attributes {{outputs = ["y"]}} {{
      {main}
      func.return
    }}"""
    x = np.arange(1, size + 1, dtype=np.int32)
    return evaluate(parse_module(text, "in.mlir"), {"x": x})[0].tolist()


@pytest.mark.parametrize("size", [0, 1, 4, 7])
def test_masked_tails(size):
    kernel = """loop.parallel %i = 0 to (@n + 3) floordiv 4 {
      %t = loop.load %x[%i * 4], active = @n - %i * 4 : vector<1x4xi32>
      %j = loop.index %i * 4 + lane : vector<1x4xi32>
      %p = scalar.mul %t, %j : vector<1x4xi32>
      loop.store %y[%i * 4], %p, active = @n - %i * 4
    }"""
    assert run(kernel, size=size) == [(j + 1) * j for j in range(size)]


@pytest.mark.parametrize(("active", "expected"), [(2, [1, 2, 0]), (-1, [0, 0, 0]), (9, [1, 2, 3])])
def test_inactive_lanes_read_zero(active, expected):
    kernel = f"%t = loop.load %x[0], active = {active} : vector<1x3xi32> loop.store %y[0], %t"
    assert run(kernel, size=3) == expected


def test_carried_values_and_conditions():
    kernel = """%zero = scalar.constant i32 0 : i32
    %total = loop.for %i = 0 to @n carry(%sum = %zero) -> i32 {
      %next = loop.if 0 < %i mod 2 carry(%old = %sum) -> i32 {
        %t = loop.load %x[%i] : i32
        %new = scalar.add %old, %t : i32
        loop.yield %new
      }
      loop.store %y[%i], %next
      loop.yield %next
    }"""
    assert run(kernel) == [0, 2, 2, 6, 6, 12]


def test_tiles():
    kernel = """%t = loop.load %x[row * 3] : vector<2x3xi32>
    %u = loop.transpose %t : vector<3x2xi32>
    %s = loop.shuffle %u, lanes = [1, 0] : vector<3x2xi32>
    %r = loop.reduce %t, combiner = add, axis = 1 : vector<2x1xi32>
    %m = loop.reduce %r, combiner = max, axis = 0 : i32
    %b = loop.broadcast %m : vector<3x2xi32>
    %v = scalar.add %s, %b : vector<3x2xi32>
    loop.store %y[row * 2], %v"""
    assert run(kernel) == [19, 16, 20, 17, 21, 18]


def test_gather_and_scatter():
    kernel = """%back = loop.index 2 - lane : vector<2x3xi32>
    %t = loop.gather %x[row * 3], %back : vector<2x3xi32>
    %apart = loop.index lane * 2 : vector<2x3xi64>
    loop.scatter %y[row], %apart, %t"""
    assert run(kernel) == [3, 6, 2, 5, 1, 4]


def test_the_last_store_to_an_element_stays():
    kernel = f"{COPY} %rows = loop.load %x[row * 3] : vector<2x3xi32> loop.store %y[0], %rows"
    assert run(kernel) == [4, 5, 6, 4, 5, 6]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("%t = loop.load %x[3] : vector<1x4xi32>", "2:.*loop.load: element 6 is outside"),
        ("%t = loop.load %x[-1] : i32", "2:.*loop.load: element -1 is outside"),
        ("%t = loop.load %x[0] : i32 loop.store %y[6], %t", "2:.*loop.store: element 6 is outside"),
        ("%t = loop.load %y[2] : i32", "2:.*loop.load: element 2 has not been written"),
        ("%t = loop.load %x[0] : i32 loop.store %x[0], %t", "2:.*the buffer is read-only"),
        ("%t = loop.load %x[0] : i32 loop.store %y[0], %t", "output y, element 1 has not been"),
        ('%no = scalar.constant i1 false : i1 loop.require %no, message = "oh no"', "2:.*oh no"),
    ],
)
def test_faults_are_reported_with_their_place(kernel, message):
    with pytest.raises(BrazeError, match=message):
        run(kernel)


def test_a_parallel_iteration_cannot_read_what_another_left():
    kernel = """%own = loop.alloc : !loop.buffer<i32[1]>
    loop.KIND %i = 0 to @n {
      loop.if %i < 1 { %first = loop.load %x[0] : i32 loop.store %own[0], %first }
      %t = loop.load %own[0] : i32
      loop.store %y[%i], %t
    }"""
    assert run(kernel.replace("KIND", "for")) == [1] * 6
    with pytest.raises(BrazeError, match="element 0 has not been written"):
        run(kernel.replace("KIND", "parallel"))


def test_a_plan_that_overlaps_live_buffers_is_caught():
    def main(offset):
        return f"""%a = loop.alloc offset = 0 : {BUFFER}
                   %b = loop.alloc offset = {offset} : {BUFFER}
                   loop.call @k(%x, %a)
                   loop.call @k(%x, %b)
                   loop.call @k(%a, %y)"""

    assert run(COPY, main(24)) == [1, 2, 3, 4, 5, 6]
    with pytest.raises(BrazeError, match="element 5 holds the data of another buffer"):
        run(COPY, main(20))


def test_a_written_argument_must_overlap_no_other():
    with pytest.raises(BrazeError, match="argument 1 is written, and overlaps argument 0"):
        run(COPY, "loop.call @k(%x, %y) loop.call @k(%y, %y)")


def test_written_arguments_may_interleave_but_not_meet():
    def run_with(offset):
        part = "!loop.buffer<f32[3]>"
        text = f"""loop.kernel @k(%a: {part}, %b: {part}) {{
          %one = scalar.constant f32 1.0 : f32
          loop.for %i = 0 to 2 {{ loop.store %a[%i * 2], %one loop.store %b[%i * 2], %one }}
        }}
        func.func @main(%y: !loop.buffer<f32[4]>) attributes {{outputs = ["y"]}} {{
          %a = loop.view %y[0] : {part}
          %b = loop.view %y[{offset}] : {part}
          loop.call @k(%a, %b)
          func.return
        }}"""
        return evaluate(parse_module(text), {})[0].tolist()

    assert run_with(1) == [1] * 4
    with pytest.raises(BrazeError, match="argument 0 is written, and overlaps argument 1"):
        run_with(0)
