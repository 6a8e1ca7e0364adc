"""Threads, scratch memory, `@init`, and the life of a model in its process."""

import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.loop_programs import module_of
from support.processes import in_new_python

from braze.backends.cpu import compile_program
from braze.driver.model import native_model, program_model
from braze.errors import BrazeError
from braze.runtime.cpu.runner import Runner, initialized
from braze.runtime.cpu.storage import lasting_block

# y = reversed(x + 10), through a global, the arena and private memory, with barriers between.
STAGES = """
loop.kernel @double(%x: !loop.buffer<i32[1]>, %y: !loop.buffer<i32[1]>) {
  %a = loop.load %x[0] : i32
  %b = scalar.add %a, %a : i32
  loop.store %y[0], %b
}
loop.kernel @add(%x: !loop.buffer<i32[@n]>, %g: !loop.buffer<i32[1]>, %y: !loop.buffer<i32[@n]>) {
  %own = loop.alloc offset = 0 : !loop.buffer<i32[1]>
  loop.parallel %i = 0 to @n {
    %a = loop.load %x[%i] : i32
    %zero = scalar.constant i32 0 : i32
    %fine = scalar.ge %a, %zero : i1
    loop.require %fine, message = "negative"
    loop.store %own[0], %a
    %b = loop.load %own[%i floordiv @n] : i32
    %step = loop.load %g[0] : i32
    %c = scalar.add %b, %step : i32
    loop.store %y[%i], %c
  }
}
loop.kernel @reverse(%x: !loop.buffer<i32[@n]>, %y: !loop.buffer<i32[@n]>) {
  loop.parallel %i = 0 to @n {
    %a = loop.load %x[@n - 1 - %i] : i32
    loop.store %y[%i], %a
  }
}
func.func @init() {
  %five = loop.constant i32 5 : !loop.buffer<i32[1]>
  %ten = loop.global @ten : !loop.buffer<i32[1]>
  loop.call @double(%five, %ten)
  func.return
}
func.func @main(%x: !loop.buffer<i32[@n]>, %y: !loop.buffer<i32[@n]>)
    attributes {inputs = ["x"], outputs = ["y"]} {
  %ten = loop.global @ten : !loop.buffer<i32[1]>
  %t = loop.alloc offset = 64 : !loop.buffer<i32[@n]>
  loop.call @add(%x, %ten, %t)
  loop.barrier
  loop.call @reverse(%t, %y)
  func.return
}
"""


def check(model, count, start=0):
    x = np.arange(start, start + count, dtype=np.int32)
    np.testing.assert_array_equal(model(x), x[::-1] + 10)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_any_size_on_any_number_of_threads(threads):
    model = native_model(module_of(STAGES), threads)
    for count in (0, 1, 7, 100_000, 7, 1600):
        check(model, count)
    assert model.stats.kernels == 2
    assert model.stats.scratch_bytes == 64 + 6400 + 64 * threads


def test_threads_take_equal_consecutive_runs():
    body = """
        %done = loop.alloc offset = 0 : !loop.buffer<i64[1]>
        %zero = scalar.constant i64 0 : i64
        loop.store %done[0], %zero
        loop.parallel %i = 1 to 11 {
          %count = loop.load %done[0] : i64
          loop.store %y[%i - 1], %count
          %more = loop.index %count + 1 : i64
          loop.store %done[0], %more
        }"""
    # A pool that has met a busy machine would use fewer threads.
    code = """
        import sys
        from support.loop_programs import one_kernel, run
        print(*run(one_kernel({}, {"y": "i64[10]"}, sys.argv[1]), threads=3))
    """
    assert in_new_python(code, body) == "[0 1 2 3 0 1 2 0 1 2]"


def test_a_failed_requirement_leaves_the_model_usable():
    model = native_model(module_of(STAGES), 3)
    for _ in range(2):
        with pytest.raises(BrazeError, match=r"^negative$"):
            model(np.array([1, 2, 3, -4], np.int32))
        check(model, 4)


@pytest.mark.parametrize("threads", [1, 2])
def test_concurrent_callers_with_different_sizes(threads):
    model = native_model(module_of(STAGES), threads)
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(lambda n: check(model, 20_000 * (1 + n % 3), n), range(120)))


def test_large_outputs_are_aligned_and_reuse_only_dead_memory():
    model, x = native_model(module_of(STAGES), 1), np.zeros(1 << 16, np.int32)
    first = model(x).ctypes.data
    assert first % 64 == 0
    assert model(x).ctypes.data == first
    kept = [model(x), model(x + 1)[5:], memoryview(model(x + 2)), model(x + 3).base]
    for _ in range(4):
        assert not any(np.shares_memory(model(x + 9), np.asarray(old)) for old in kept)
    assert [old[0] for old in kept[:3]] == [10, 11, 12]


def test_small_outputs_are_aligned_and_writable():
    model = native_model(module_of(STAGES), 1)
    results = [model(np.zeros(count, np.int32)) for count in range(40)]
    assert all(y.ctypes.data % 64 == 0 and y.flags.carray and (y == 10).all() for y in results)


def test_a_call_keeps_no_reference():
    model, x = native_model(module_of(STAGES), 1), np.zeros(3, np.int32)
    model(x)
    before = sys.getrefcount(x)
    result = weakref.ref(model(x))
    given = weakref.ref(model(x, out=np.empty_like(x)))
    assert sys.getrefcount(x) == before and given() is None
    assert result() is None


def test_freeing_a_model_frees_its_code_and_init_keeps_nothing():
    program = compile_program(module_of(STAGES))
    only_for_init = weakref.ref(program.init.weights.memory)
    program = initialized(program, 2)
    runner = Runner(program, program.main, 2)
    runner.run({"x": np.zeros(1 << 16, np.int32)})
    assert only_for_init() is None
    library = weakref.ref(runner._library)
    del runner
    gc.collect()
    assert library() is None


def test_code_outlives_the_models_that_were_linked_beside_it():
    program = initialized(compile_program(module_of(STAGES)), 1)
    kept = []
    for number in range(100):
        model = program_model(program, 1)
        if number % 40 == 0:
            kept.append(model)
    gc.collect()
    for model in kept:
        check(model, 5)


def test_an_unaligned_constant_in_a_file(tmp_path):
    (path := tmp_path / "weights").write_bytes(b"x" + np.int32(5).tobytes())
    text = STAGES.replace("constant i32 5", f'constant i32 file("{path}", offset = 1, count = 1)')
    check(native_model(module_of(text), 1), 3)


@pytest.mark.parametrize("nbytes", [0, 100, 2**21 - 1, 2**21, 5_000_000])
def test_a_lasting_block_is_aligned_and_zero_with_a_page_to_spare(nbytes):
    block = lasting_block(nbytes)
    assert block.size == nbytes and not block.any()
    assert nbytes == 0 or block.ctypes.data % 64 == 0
    assert block.base.ctypes.data + block.base.size >= block.ctypes.data + nbytes + 4096


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("offset = 64 ", "", "no offset; run plan-memory"),
        ("offset = 64", "offset = 1000000000000000", "cannot get them"),
        ("%i floordiv @n", "%i floordiv @m", "size @m"),
    ],
)
def test_programs_that_cannot_run(old, new, message):
    with pytest.raises(BrazeError, match=message):
        check(native_model(module_of(STAGES.replace(old, new)), 1), 3)


def test_the_pool_starts_on_need_wakes_from_sleep_and_survives_a_fork():
    code = """
        import os, sys, time, warnings
        import numpy as np
        from support.loop_programs import module_of
        from braze.runtime.cpu.pool import pool
        from braze.driver.model import native_model

        def check():
            assert model(np.arange(3, dtype=np.int32)).tolist() == [12, 11, 10]

        model = native_model(module_of(sys.argv[1].replace("loop.parallel", "loop.for")), 3)
        check()
        assert pool.cache_info().currsize == 0
        model = native_model(module_of(sys.argv[1]), 3)
        for pause in (0, 0.001, 0.002, 0.1):
            check()
            time.sleep(pause)
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
        check()
        if child:
            assert os.waitpid(child, 0)[1] == 0
    """
    in_new_python(code, STAGES)


def test_running_needs_no_xdsl():
    in_new_python(
        "import sys, braze.driver.model, braze.runtime.cpu.runner;assert 'xdsl' not in sys.modules"
    )
