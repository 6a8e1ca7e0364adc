"""Signals during a native run. Nothing is timed: a run that does not stop would take hours."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np
import pytest
from models.oracle import model_from_text
from support.loop_programs import module_of, one_kernel
from support.processes import in_new_python

import braze
from braze.backends.cpu import llvm_text
from braze.backends.cpu.work import most_steps
from braze.dialects.core.sizes import expr
from braze.driver.model import native_model

HOURS = 2**44

# Each program adds 1 to both words of y, n times. n is the first size of x, which has no elements.
ADD_ONE = """
    %old = loop.load %y[%i] : i64
    %new = loop.index %old + 1 : i64
    loop.store %y[%i], %new"""
STEPPING = f"""
loop.kernel @clear(%y: !loop.buffer<i64[2]>) {{
  %zero = scalar.constant i64 0 : i64
  loop.store %y[0], %zero
  loop.store %y[1], %zero
}}
loop.kernel @step(%y: !loop.buffer<i64[2]>) {{ loop.parallel %i = 0 to 2 {{ {ADD_ONE} }} }}"""
KERNELS = f"""{STEPPING}
loop.kernel @steps_left(%y: !loop.buffer<i64[2]>, %more: !loop.buffer<i64[1]>) {{
  %done = loop.load %y[0] : i64
  %left = loop.index @n - %done : i64
  loop.store %more[0], %left
}}
loop.kernel @all(%y: !loop.buffer<i64[2]>) {{
  loop.parallel balanced %i = 0 to 2 {{
    loop.for %j = 0 to @n {{ loop.for %k = 0 to 1 {{ {ADD_ONE} }} }}
  }}
}}
loop.kernel @lopsided(%y: !loop.buffer<i64[2]>) {{
  loop.parallel %t = 0 to 2 {{
    loop.for %j = 0 to %t * @n {{ loop.for %i = 0 to 2 {{ {ADD_ONE} }} }}
  }}
}}
loop.kernel @serial(%y: !loop.buffer<i64[2]>) {{
  loop.for %j = 0 to 2 * @n {{
    %i = loop.index %j mod 2 : i64
    {ADD_ONE}
  }}
}}"""
STEP = "loop.call @step(%y)\nloop.barrier\n"
PROGRAMS = {
    "while": f"""%more = loop.alloc offset = 0 : !loop.buffer<i64[1]>
        loop.call @steps_left(%y, %more)
        loop.barrier
        %go = loop.read %more : i64
        %steps = loop.while %s if %go {{
          {STEP}
          loop.call @steps_left(%y, %more)
          loop.barrier
          %again = loop.read %more : i64
          loop.yield %again
        }}""",
    "scan": f"loop.for %s = 0 to @n {{ {STEP} }}",
    "one-kernel": "loop.call @all(%y)",
    "caller-waits-at-the-end": "loop.call @lopsided(%y)",
    "caller-waits-at-a-barrier": "loop.call @lopsided(%y)\nloop.barrier",
    "workers-wait": f"{STEP}loop.call @clear(%y)\nloop.call @serial(%y)\nloop.barrier",
}


def counter(name, threads):
    text = f"""{KERNELS}
        func.func @main(%x: !loop.buffer<i8[@n, 0]>, %y: !loop.buffer<i64[2]>)
            attributes {{inputs = ["x"], outputs = ["y"]}} {{
          loop.call @clear(%y)
          loop.barrier
          {PROGRAMS[name]}
          func.return
        }}"""
    model = native_model(module_of(text), threads)
    return lambda n: model(np.empty((n, 0), np.int8)).tolist()


@contextmanager
def signalled(handler):
    """SIGINT comes once, a little after the start."""
    previous = signal.signal(signal.SIGINT, handler)
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, previous)


def assert_stops(function, *arguments):
    with pytest.raises(KeyboardInterrupt), signalled(signal.default_int_handler):
        function(*arguments)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", PROGRAMS)
def test_ctrl_c_stops_a_run_and_the_model_stays_usable(name, threads):
    count = counter(name, threads)
    assert count(1) == [1, 1]
    assert_stops(count, HOURS)
    assert count(1000) == [1000, 1000]


@pytest.mark.parametrize(
    ("rows", "columns"), [("2", "@n"), ("@n", "2"), ("@n", "@n floordiv 4194304"), (HOURS, "2")]
)
def test_ctrl_c_stops_any_nest_of_loops(rows, columns):
    body = f"""loop.for %j = 0 to {rows} {{
      loop.for %k = 0 to {columns} {{ %i = loop.index %k mod 2 : i64 {ADD_ONE} }}
    }}"""
    model = native_model(one_kernel({"x": "i8[@n, 0]"}, {"y": "i64[2]"}, body), 1)
    assert_stops(model, np.empty((HOURS, 0), np.int8))


@pytest.mark.parametrize("length", ["n", 2**23])
def test_ctrl_c_stops_a_huge_convolution(length):
    text = f"g (float[1,1,{length}] x, float[1,1,{2**22}] w) => (y) {{ y = Conv(x, w) }}"
    model = braze.compile(model_from_text(text))
    assert_stops(model, np.zeros((1, 1, 2**23), np.float32), np.zeros((1, 1, 2**22), np.float32))


def test_ctrl_c_stops_many_short_kernels_in_a_row():
    """The last kernel would crash, so the run must stop before it."""
    buffer = "%y: !loop.buffer<f64[1]>"
    text = f"""
        loop.kernel @slow({buffer}) {{
          %first = scalar.constant f64 1.0 : f64
          %last = loop.for %i = 0 to 1000000 carry(%x = %first) -> f64 {{
            %next = scalar.cos %x : f64
            loop.yield %next
          }}
          loop.store %y[0], %last
        }}
        loop.kernel @crash({buffer}) {{
          %zero = scalar.constant f64 0.0 : f64
          %far = scalar.constant i64 {2**58} : i64
          loop.store %y[%far], %zero
        }}
        func.func @main({buffer}) attributes {{inputs = [], outputs = ["y"]}} {{
          {"loop.call @slow(%y) " * 500}
          loop.call @crash(%y)
          func.return
        }}"""
    code = """
        import signal, sys
        from support.loop_programs import module_of
        from braze.driver.model import native_model

        model = native_model(module_of(sys.argv[1]), 1)
        signal.signal(signal.SIGALRM, lambda *_: sys.exit(0))
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        model()
    """
    in_new_python(code, text)


# Counts its steps until the caller's flag is 0, which a test can thus change during the run.
UNTIL_CLEARED = f"""{STEPPING}
loop.kernel @look(%flag: !loop.buffer<i64[1]>, %copy: !loop.buffer<i64[1]>) {{
  %value = loop.load %flag[0] : i64
  loop.store %copy[0], %value
}}
func.func @main(%flag: !loop.buffer<i64[1]>, %y: !loop.buffer<i64[2]>)
    attributes {{inputs = ["flag"], outputs = ["y"]}} {{
  %copy = loop.alloc offset = 0 : !loop.buffer<i64[1]>
  loop.call @clear(%y)
  loop.barrier
  %one = loop.constant i64 1 : !loop.buffer<i64[1]>
  %go = loop.read %one : i64
  %steps = loop.while %s if %go {{
    {STEP}
    loop.call @look(%flag, %copy)
    loop.barrier
    %again = loop.read %copy : i64
    loop.yield %again
  }}
  func.return
}}"""


def assert_went_on(result):
    """A run that started again after the flag was cleared would have taken one step."""
    assert result[0] == result[1] > 1


@pytest.mark.parametrize("threads", [1, 2])
def test_a_handler_that_returns_loses_nothing_and_may_call_the_model(threads):
    model, flag, inner = native_model(module_of(UNTIL_CLEARED), threads), np.ones(1, int), []
    model([0])

    def handler(*_):
        inner.extend(model([0]))
        flag[0] = 0

    with signalled(handler):
        assert_went_on(model(flag))
    assert inner == [1, 1]


def test_an_ignored_signal_stops_nothing():
    model, flag = native_model(module_of(UNTIL_CLEARED), 2), np.ones(1, int)
    model([0])
    threading.Timer(0.5, flag.fill, [0]).start()
    with signalled(signal.SIG_IGN):
        assert_went_on(model(flag))


def test_only_the_main_thread_is_stopped():
    model, flag = native_model(module_of(UNTIL_CLEARED), 2), np.ones(1, int)
    with ThreadPoolExecutor(1) as other:
        try:
            running = other.submit(model, flag)
            assert_stops(model, flag)
            assert not wait([running], timeout=0.3).done
        finally:
            flag[0] = 0
    assert_went_on(running.result())


def test_forks_from_a_handler_and_from_another_thread():
    code = """
        import os, signal, sys, threading, warnings
        import numpy as np
        from support.loop_programs import module_of
        from braze.driver.model import native_model

        warnings.simplefilter("ignore", DeprecationWarning)
        model, flag = native_model(module_of(sys.argv[1]), 3), np.ones(1, int)
        model([0])
        children = []

        def run_until(handler):
            flag[0] = 1
            signal.signal(signal.SIGALRM, handler)
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            first, second = model(flag)
            assert first == second

        def fork_in_handler(*_):
            children.append(os.fork())
            flag[0] = 0

        def fork_in_thread():
            children.append(os.fork())
            if not children[-1]:
                run_until(lambda *_: os._exit(0))

        run_until(fork_in_handler)
        if children[0]:
            (thread := threading.Thread(target=fork_in_thread)).start()
            thread.join()
            assert [os.waitpid(child, 0)[1] for child in children] == [0, 0]
    """
    in_new_python(code, UNTIL_CLEARED)


@pytest.mark.parametrize("steps", [0, 1, 2**23 // 5 + 1, 7_000_001])
def test_a_loop_in_strips_takes_each_step_once(steps):
    body = """
        %zero = scalar.constant i64 0 : i64
        %sum = loop.for %i = 3 to @n carry(%partial = %zero) -> i64 {
          %next = scalar.add %partial, %i : i64
          loop.yield %next
        }
        loop.store %y[0], %sum"""
    model = native_model(one_kernel({"x": "i8[@n, 0]"}, {"y": "i64[1]"}, body), 1)
    assert model(np.empty((steps, 0), np.int8)) == sum(range(3, steps))


@pytest.mark.parametrize(("rows", "polls"), [(100, False), (10**7, True)])
def test_only_long_code_polls(rows, polls):
    body = f"loop.for %j = 0 to {rows} {{ loop.for %i = 0 to 2 {{ {ADD_ONE} }} }}"
    assert ("@braze_poll" in llvm_text(one_kernel({}, {"y": "i64[2]"}, body))) == polls


def test_the_most_steps_of_a_loop():
    i, n = expr.variable("i"), expr.symbol("n")
    assert most_steps(8 * i, expr.minimum(8 * i + 8, n)) == 8
    assert most_steps(expr.maximum(0, 1 - i), expr.minimum(3, n - i)) == 3
    assert most_steps(0, i % 5) == 4
    assert most_steps(1, expr.minimum(i, n)) == n - 1
    assert most_steps(0, i) is None
