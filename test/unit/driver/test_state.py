"""A session must give what the stateless model gives when its state is handed back and forth."""

import copy
import ctypes
import mmap
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import onnx
import pytest
from support.stateful import (
    ATTENTION,
    CASES,
    STATIC,
    STREAM,
    assert_same,
    check_sessions,
    parsed,
    results,
    spoiled,
    zeros,
)

import braze
from braze.dialects.core.sizes import expr
from braze.driver.garbage import gc_paused
from braze.runtime.formulas import formulas
from braze.runtime.state.machine import HostMemory
from braze.tools.cli import main as braze_command


def compiled(name, target="cpu"):
    return _compiled(name, target)


@cache
def _compiled(name, target):
    return CASES[name].compile(target=target)


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("name", CASES)
def test_a_session_gives_the_stateless_results(name, target):
    check_sessions(CASES[name], compiled(name, target), 80)


@pytest.mark.parametrize("name", CASES)
def test_a_refused_out_leaves_the_state_as_it_was(name):
    session, calls = compiled(name).session(), CASES[name].calls(8)
    for inputs, expected in zip(calls, CASES[name].expected(calls)[0], strict=True):
        with pytest.raises(braze.BrazeError, match="must have the shape"):
            session.run(inputs, [np.stack([y, y]) for y in expected])
        session.run(inputs, out := [np.empty_like(y) for y in expected])
        assert_same(out, expected)


def test_growing_copies_less_than_twice_the_state(monkeypatch):
    copied, copy_rows = [], HostMemory.copy

    def counting(*arguments):
        copied.append(arguments[-2] * arguments[-1])
        copy_rows(*arguments)

    monkeypatch.setattr(HostMemory, "copy", counting)
    session = compiled("attention").session()
    results(session, ATTENTION.calls(1000))
    nbytes = sum(copied)
    assert 0 < nbytes < 2 * sum(array.nbytes for array in session.get_state().values())


@pytest.mark.parametrize("name", ["attention", "static"])
def test_a_step_stores_no_old_state(name):
    """The simulator counts each byte that a kernel stores."""
    case, model = CASES[name], compiled(name, "cuda-sim")
    session, calls, counts = model.session(), case.calls(3), model._runner_for({}).device.counts
    if name == "attention":
        session.set_state({"k": zeros(2, 2, 8, 300), "v": zeros(2, 2, 300, 8)})
    results(session, [calls[1]] * 2)
    counts.clear()
    session.run(calls[1])
    stored = sum(each.store_bytes for each in counts.values())
    assert 0 < stored < min(array.nbytes for array in session.get_state().values())


def appending(count, width=2):
    """`count` states, each with its own name for its size."""
    pasts = ", ".join(f"float[3, p{n}, {width}] past_{n}" for n in range(count))
    presents = ", ".join(f"float[3, q{n}, {width}] present_{n}" for n in range(count))
    body = " ".join(f"present_{n} = Concat<axis = 1>(past_{n}, x)" for n in range(count))
    source = parsed(f"g (float[3, n, {width}] x, {pasts}) => ({presents}) {{ {body} }}")
    return braze.compile(source, state={"past_*": "present_*"})


def test_a_step_runs_no_python_for_each_state():
    def events(count):
        session, x, seen = appending(count).session(), zeros(3, 1, 2), []
        results(session, [{"x": x}] * 3)
        tracer = sys.gettrace()
        sys.settrace(trace := lambda *event: seen.append(event[1]) or trace)
        try:
            session(x)
        finally:
            sys.settrace(tracer)
        return len(seen)

    assert events(12) == events(1)


@pytest.mark.skipif(sys.platform != "linux", reason="it asks Linux which pages are resident")
def test_spare_capacity_is_not_resident():
    session = appending(1, 1024).session()
    session(zeros(3, 1000, 1024))
    block = session._held.blocks["past_0"]
    pages = (ctypes.c_ubyte * (block.size // mmap.PAGESIZE + 1))()
    start, size = ctypes.c_void_p(block.ctypes.data), ctypes.c_size_t(block.size)
    assert ctypes.CDLL(None).mincore(start, size, pages) == 0
    assert 0.4 < np.mean(np.array(pages) & 1) < 0.6
    assert block.size // (3 * 1024 * 4) % 2 == 1  # no power of two as a stride


def test_saved_pickled_and_cached_models(tmp_path, monkeypatch):
    calls = STREAM.calls(3)
    onnx.save(STREAM.source, path := tmp_path / "step.onnx")
    models = [compiled("stream", target) for target in ("cpu", "reference")]
    models = [pickle.loads(pickle.dumps(model)) for model in models]
    flags = [f"--state={name}={output}" for name, output in STREAM.state.items()]
    assert braze_command(["compile", str(path), *flags, "-o", str(tmp_path / "m.braze")]) == 0
    braze.compile(path, state=STREAM.state)
    assert braze.compile(path, state={"h": "h_next"}).state[0].name == "h"
    monkeypatch.setattr("braze.driver.building._compile", None)
    for model in (
        *models,
        braze.load(tmp_path / "m.braze"),
        braze.compile(path, state=STREAM.state),
    ):
        assert_same(results(model.session(), calls), STREAM.expected(calls)[0])


def test_the_command_runs_and_times_a_session(tmp_path, capsys):
    (inputs,) = STATIC.calls(1)
    onnx.save(STATIC.source, path := tmp_path / "step.onnx")
    np.savez(tmp_path / "in.npz", **inputs)
    flags = [
        str(path),
        "--state=cache=cache_next",
        "--state=t*=t*_next",
        f"--inputs={tmp_path / 'in.npz'}",
    ]
    assert braze_command(["run", *flags, "-o", str(tmp_path / "out.npz")]) == 0
    assert_same(list(np.load(tmp_path / "out.npz").values()), STATIC.expected([inputs])[0][0])
    assert braze_command(["bench", *flags, "--seconds=0"]) == 0
    assert "median" in capsys.readouterr().out
    assert braze_command(["run", str(path), "--state=cache"]) == 1
    assert "--state takes INPUT=OUTPUT, not 'cache'" in capsys.readouterr().err


def test_ir_text_may_declare_its_state(tmp_path):
    (path := tmp_path / "ring.mlir").write_text("""
    func.func @main(%row: tensor<1x64xf32>, %ring: tensor<128x64xf32>, %at: tensor<i64>)
        -> (tensor<128x64xf32>, tensor<i64>) attributes {outputs = ["a=b,c", "then"],
        state = [{input = "at", output = "then", initial = #braze.literal<i64 125>}]} {
      %one = graph.constant i64 1 : tensor<i64>
      %next = graph.update_slice %ring, %row, %at, starts = [0, 0], axes = [0] : tensor<128x64xf32>
      %then = graph.add %at, %one : tensor<i64>
      func.return %next, %then : tensor<128x64xf32>, tensor<i64>
    }""")
    session, wanted = braze.compile(path, state={"ring": "a=b,c"}).session(), zeros(128, 64)
    wanted[125:] = [[1], [2], [3]]
    assert [session(wanted[at : at + 1]) for at in range(125, 128)] == [()] * 3
    with pytest.raises(braze.BrazeError, match="does not fit"):
        session(wanted[-1:])
    assert_same(session.get_state(), {"at": np.int64(128), "ring": wanted})


def test_what_a_model_lists_and_refuses():
    model = compiled("attention")
    assert [[name for name, _ in ports] for ports in (model.inputs, model.outputs)] == [
        ["x"],
        ["y"],
    ]
    assert str(model.state[1].spec) == "f32[@batch, 2, @keys, 8]"
    with pytest.raises(braze.BrazeError, match=r"call model.session\(\) first"):
        model(zeros(1, 2, 1, 8))
    with pytest.raises(braze.BrazeError, match="the model has no state"):
        braze.compile(STREAM.source, target="reference").session()
    with pytest.raises(braze.BrazeError, match="cannot be pickled"):
        pickle.dumps(model.session())


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (["h"], "state must map each input to the output that feeds it"),
        ({"h": 1}, "state must map"),
        ({"g": "h_next"}, "there is no input 'g': the inputs are"),
        ({"z*": "h_next"}, "there is no input 'z*'"),
        ({"h": "next"}, "there is no output 'next'"),
        ({"h": "h_next", "c": "h_next"}, "the output 'h_next' is in two pairs"),
        ({"h": "calls_next"}, "'calls_next' is i64[], so it cannot feed the input 'h'"),
        ({"h": "context_next"}, "4], so it cannot feed the input 'h', which is f32[1, @batch, 8]"),
    ],
)
def test_bad_pairs(state, message):
    with pytest.raises(braze.BrazeError) as caught:
        braze.compile(STREAM.source, state=state)
    assert message in str(caught.value)


@pytest.mark.parametrize("name", ["attention", "stream", "static"])
def test_calls_that_were_prepared_ahead_may_fail_or_differ(name):
    case, session = CASES[name], compiled(name).session()
    calls = case.calls(60)
    outputs, state = case.expected(calls)
    for number, inputs in enumerate(calls):
        if number % 13 == 8:
            with pytest.raises(braze.BrazeError):
                session.run(spoiled(inputs))
        lists = {name: array.tolist() for name, array in inputs.items()}
        assert_same(session.run(lists if number % 17 == 16 else inputs), outputs[number])
    assert_same(session.get_state(), state)


def test_the_batch_is_the_first_calls_until_a_reset():
    session = compiled("stream").session()
    with pytest.raises(braze.BrazeError, match="must have the shape"):
        session(zeros(1, 5, 3))
    session(zeros(1, 3, 4))
    with pytest.raises(braze.BrazeError, match=r"@batch is 3 in the session's state, until reset"):
        session(zeros(1, 2, 4))
    session.reset()
    assert session(x=zeros(1, 2, 4)).shape == (1, 1, 2, 8)


def test_setting_some_states():
    session = compiled("stream").session()
    session.set_state({"h": zeros(1, 5, 8) + 1})
    session.set_state({"calls": 7})
    for state, message in [
        ({"hh": 0}, "there is no state 'hh'"),
        ({"c": zeros(1, 2, 8)}, r"must have the shape \[1, 5, 8\], not \[1, 2, 8\]"),
        ({"c": zeros(1, 5, 8, dtype=int)}, "must have the type float32"),
        ([], "expected a mapping"),
    ]:
        with pytest.raises(braze.BrazeError, match=message):
            session.set_state(state)
    state = {"h": zeros(1, 5, 8) + 1, "c": zeros(1, 5, 8), "context": zeros(2, 5, 4)}
    assert_same(copy.deepcopy(session).get_state(), state | {"calls": np.int64(7)})


def test_a_state_that_is_only_read_keeps_what_it_was_set_to():
    session, calls = compiled("static").session(), STATIC.calls(4)
    table = np.arange(512 * 32, dtype=np.float32).reshape(512, 32)
    session.set_state({"table": table})
    wanted = STATIC._replace(empty=STATIC.empty | {"table": table}).expected(calls)
    assert_same([results(session, calls), session.get_state()], list(wanted))


def test_an_output_that_the_next_call_could_not_take():
    source = parsed("g (float[n] x, float[2] last) => (float[n] y) { y = Neg(x) }")
    session = braze.compile(source, state={"last": "y"}).session()
    session([1.0, 2.0])
    with pytest.raises(braze.BrazeError, match=r"the shape \[3\], but the next call needs \[2\]"):
        session(zeros(3))
    assert session.get_state()["last"].tolist() == [-1, -2]


def test_state_too_large_to_allocate():
    source = parsed("""g (float[n, 0] x, float[p] past) => (float[q] present) <float one = {1}> {
      shape = Shape<end = 1>(x)  ones = Expand(one, shape)  present = Concat<axis = 0>(past, ones)
    }""")
    session = braze.compile(source, state={"past": "present"}).session()
    session(zeros(2, 0))
    with pytest.raises(braze.BrazeError, match="the state 'past' is too large to allocate"):
        session(zeros(2**59, 0))
    session(zeros(1, 0))
    assert session.get_state()["past"].tolist() == [1, 1, 1]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # in finalizers
@pytest.mark.parametrize("name", ["attention", "stream", "static"])
def test_an_interrupt_anywhere_leaves_the_state(name):
    """Each call is interrupted at each return from a function in turn, until it gets through."""
    case, session = CASES[name], compiled(name).session()
    calls = case.calls(6)

    def interrupted(inputs, left):
        def interrupt(frame, event, _):
            nonlocal left
            is_leaving = (
                frame.f_code.co_name in ("run", "_change") and "session" in frame.f_code.co_filename
            )
            if event == "c_return" or (event == "return" and not is_leaving):
                left -= 1
                if left == 0:
                    raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            return session.run(inputs)
        except KeyboardInterrupt:
            return None
        finally:
            sys.setprofile(None)

    outputs = []
    with gc_paused():  # or the interrupt may land in the finalizer of another test's garbage
        for inputs in calls:
            points = (1 + n + n * n // 200 for n in range(10**6))
            outputs.append(next(y for n in points if (y := interrupted(inputs, n)) is not None))
    assert_same([outputs, session.get_state()], list(case.expected(calls)))


def test_threads_take_turns_in_a_session_and_sessions_are_independent():
    shared, calls = compiled("stream").session(), STATIC.calls(100)

    def work(_):
        results(shared, STREAM.calls(100))
        return results(compiled("static").session(), calls)

    compiled("static")
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(work, range(4))), [STATIC.expected(calls)[0]] * 4)
    assert shared.get_state()["calls"] == 400


def test_a_fork_while_another_thread_is_in_the_session():
    session, inside, go_on = compiled("stream").session(), threading.Event(), threading.Event()

    class Slow:
        def __array__(self, *_, **__):
            inside.set()
            go_on.wait()
            return zeros(1, 3, 4)

    (thread := threading.Thread(target=session, args=[Slow()])).start()
    inside.wait()
    if (child := os.fork()) == 0:
        try:
            session(zeros(1, 2, 4))
            os._exit(int(session.get_state()["calls"]) + 10)
        finally:
            os._exit(1)
    go_on.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 11


def test_formulas_agree_with_evaluating():
    random, names = np.random.default_rng(0), ["n", "it's \\ \n"]
    sizes = [*map(expr.symbol, names), -3, 0]
    for _ in range(150):
        a, b = (sizes[n] for n in random.integers(len(sizes), size=2))
        function = [expr.floordiv, expr.mod, expr.minimum, expr.maximum][random.integers(4)]
        sizes.append(function(a * sizes[random.integers(2)] - b, sizes[random.integers(2)] - 2))
    sizes.append(expr.total(sizes))
    evaluate = formulas(sizes)
    for values in random.integers(0, 6, (10, 2)).tolist():
        given = dict(zip(names, values, strict=True))
        assert evaluate(given) == [expr.evaluate(size, given) for size in sizes]
