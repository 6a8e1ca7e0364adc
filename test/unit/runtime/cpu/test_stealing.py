"""In a balanced loop, each iteration runs exactly once, whichever thread takes it."""

import ctypes
import os
import warnings

import numpy as np
import pytest
from support.loop_programs import module_of, one_kernel, run
from support.processes import in_new_python

from braze.driver.model import native_model
from braze.runtime.cpu.native import constants
from braze.runtime.cpu.native.constants import NEXT, RANGE_BITS
from braze.runtime.cpu.pool import pool

# Each step adds 1 to its own row of y. An iteration takes as long as its element of x says.
STEPS = """
!row = !loop.buffer<i32[@n]>
!rows = !loop.buffer<i32[@steps, @n]>
loop.kernel @clear(%y: !rows) {
  %zero = scalar.constant i32 0 : i32
  loop.for %i = 0 to @steps * @n {
    loop.store %y[%i], %zero
  }
}
loop.kernel @count(%x: !row, %y: !row) {
  %one = scalar.constant i32 1 : i32
  loop.parallel balanced %i = 3 to @n + 3 {
    %short = loop.load %x[%i - 3] : i32
    %delay = scalar.cast %short : i64
    %waited = loop.for %k = 0 to %delay carry(%step = %one) -> i32 {
      %same = scalar.mul %step, %step : i32
      loop.yield %same
    }
    %runs = loop.load %y[%i - 3] : i32
    %more = scalar.add %runs, %waited : i32
    loop.store %y[%i - 3], %more
  }
}
func.func @main(%x: !rows, %y: !rows) attributes {inputs = ["x"], outputs = ["y"]} {
  loop.call @clear(%y)
  loop.barrier
  loop.for %s = 0 to @steps {
    %delays = loop.view %x[%s * @n] : !row
    %runs = loop.view %y[%s * @n] : !row
    loop.call @count(%delays, %runs)
    BETWEEN
  }
  func.return
}
"""


def count_runs(threads, between):
    model = native_model(module_of(STEPS.replace("BETWEEN", between)), threads)
    random = np.random.default_rng(threads)
    for n in (0, 1, threads - 1, threads + 1, 61, 1000):
        # A few slow iterations, so that the threads finish at different times.
        delays = np.where(random.random((40, n)) < 0.02, 5000, 10).astype(np.int32)
        np.testing.assert_array_equal(model(delays), np.ones_like(delays))


def count_runs_on_all_teams():
    constants.PATIENCE = 2**60  # Every thread stays, however few the cores are.
    for threads in range(2, 8):
        for between in ("", "loop.barrier"):
            count_runs(threads, between)


def test_each_iteration_runs_once_with_and_without_barriers():
    call_in_new_python(count_runs_on_all_teams)


def test_a_loop_too_long_to_balance_is_still_run():
    count = 2**RANGE_BITS + 1
    body = f"""
        %one = scalar.constant i8 1 : i8
        loop.parallel balanced %i = 0 to {count} {{
          loop.store %y[%i], %one
        }}"""
    assert (run(one_kernel({}, {"y": f"i8[{count}]"}, body), threads=3)[0] == 1).all()


def pieces(thread, first, stop):
    """The ranges that one of two threads gets in its next loop. It stalls between them."""
    claim = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(pool().claim)
    offer = first << RANGE_BITS | stop
    while word := claim(thread, 2, offer):
        yield range(*divmod(word, 2**RANGE_BITS))
        offer = NEXT


def rest_of(ranges):
    return sorted(i for piece in ranges for i in piece)


def help_a_stalled_thread():
    stalled = pieces(1, 100, 200)
    started = next(stalled)
    assert rest_of([started, *pieces(0, 0, 100)]) == list(range(200))
    assert not rest_of(stalled)


def run_far_ahead():
    assert rest_of(pieces(0, 0, 1)) == [0]
    stalled = pieces(1, 1, 100)
    started = next(stalled)
    for _ in range(2 ** (64 - 2 * RANGE_BITS) + 5):
        assert rest_of(pieces(0, 0, 1)) == [0]
    assert rest_of([started, *stalled]) == list(range(1, 100))


def fork_within_a_loop():
    next(pieces(1, 100, 200))
    warnings.simplefilter("ignore", DeprecationWarning)
    if (child := os.fork()) == 0:
        os._exit(rest_of(pieces(0, 0, 5)) != list(range(5)))
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("story", [help_a_stalled_thread, run_far_ahead, fork_within_a_loop])
def test_a_thread_takes_from_the_same_loop_and_from_no_other(story):
    call_in_new_python(story)


def call_in_new_python(function):
    """The pool must be fresh, and no other test may find it in the middle of a loop."""
    code = "import runpy, sys; runpy.run_path(sys.argv[1])[sys.argv[2]]()"
    in_new_python(code, __file__, function.__name__)
