"""Compiling on several threads, and lending weights to `@init`."""

import gc
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import pytest
from support.layer_files import assert_computes, write_layer

import braze
from braze.backends.cpu import codegen, compile_program, objects
from braze.driver.model import program_model
from braze.driver.saved import saved_bytes
from braze.runtime.cpu import head_start, jit, native
from braze.runtime.cpu.processors import host_processor
from braze.runtime.cpu.storage import mapped_bytes


@pytest.fixture
def layer(tmp_path):
    function = write_layer(tmp_path / "m.onnx")
    braze.Pipeline.default().run(module := braze.parse(tmp_path / "m.onnx"))
    return module, function


def test_llvm_runs_without_llvmlites_lock_and_gives_the_same_code_on_any_thread():
    host = host_processor()
    text = native.pool_text(host.arch)
    expected = jit.object_code(text, host)
    gc.collect()  # Freeing what llvmlite made takes its lock.
    with ThreadPoolExecutor(4) as threads:
        with llvm.ffi.lib._lock:
            assert threads.submit(jit.object_code, text, host).result(60) == expected
        assert set(threads.map(jit.object_code, [text] * 8, [host] * 8)) == {expected}


@pytest.mark.parametrize(
    "body, complaint",
    [("nonsense", "expected instruction opcode"), ("%a = add i8 %a, 1 ret void", "own value")],
)
def test_wrong_text_is_an_error(body, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        jit.object_code(f"define void @f() {{ {body} }}", host_processor())


def test_the_number_of_threads_changes_no_byte(layer, monkeypatch):
    def saved(count):
        monkeypatch.setattr(objects, "usable_cores", lambda: count)
        return saved_bytes(compile_program(layer[0]))

    expected = saved(1)
    assert saved(4) == expected

    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert saved(4) == expected
    assert_computes(braze.compile(layer[0], threads=1, cache=False), layer[1])


def test_progress_is_told_on_the_calling_thread(layer):
    calls = []
    compile_program(layer[0], lambda *counts: calls.append((*counts, threading.get_ident())))
    done, totals, threads = zip(*calls, strict=True)
    assert set(threads) == {threading.get_ident()} and set(totals) == {done[-1]}
    assert done[0] == 0 and list(done) == sorted(done)


def test_an_interrupt_leaves_no_thread(layer):
    def interrupt(*_):
        if threading.active_count() > before:
            raise KeyboardInterrupt

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        compile_program(layer[0], interrupt)
    assert threading.active_count() == before


def test_init_reads_large_weights_in_place_and_the_model_keeps_none(layer, tmp_path, monkeypatch):
    sizes, initialized = [], codegen.initialized

    def watched(program, threads, lent):
        sizes.extend([program.init.weights.filled, *(part.filled for part in lent)])
        return initialized(program, threads, lent)

    monkeypatch.setattr(codegen, "initialized", watched)
    program = compile_program(layer[0], init_threads=1)
    assert sizes[0] < 1000 and sizes[1:] == [160 * 120 * 4]
    os.truncate(tmp_path / "m.onnx", 0)
    assert_computes(program_model(program, 1), layer[1])


def test_weights_that_change_while_init_runs_are_an_error(layer, tmp_path, monkeypatch):
    def edit(program, *_):
        with open(tmp_path / "m.onnx", "ab") as file:
            file.write(b"\0")
        return program

    monkeypatch.setattr(codegen, "initialized", edit)
    with pytest.raises(braze.BrazeError, match="the file has changed since the model was read"):
        compile_program(layer[0], init_threads=1)


def test_only_what_runs_often_or_long_is_optimized(layer, monkeypatch):
    def plain():
        functions = codegen._ModuleEmitter(layer[0]).functions()
        return [
            re.sub(r"braze.|[.\d]", "", each.name) for each in functions if not each.is_optimized
        ]

    assert plain() == ["pack", "main", "init"]
    monkeypatch.setattr(codegen, "_WORK_WORTH_OPTIMIZING", 160 * 120)
    assert plain() == ["main", "init"]


@pytest.mark.parametrize("megabytes", [0, 17, 20, 45, 70])
def test_a_reserve_gives_zeros_of_any_size_and_keeps_no_more(megabytes, monkeypatch):
    monkeypatch.setattr(head_start, "usable_cores", lambda: 2)
    reserve = head_start.Reserve(20 << 20)
    with reserve.filling():
        pass
    block = reserve.take(megabytes << 20)
    assert block.size == megabytes << 20 and not block.any()
    assert block.base.size <= mapped_bytes(block.size)
    block[:] = 1
    assert not reserve.take(megabytes << 20).any()
