"""One engine with one model, in a process of its own."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .engines import Engine, load_inputs
from .results import NOT_INSTALLED

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([f"{__package__}.preload"])

# An engine that takes longer than this to compile, or to run a round, has hung.
TIMEOUT_SECONDS = 300

# How often the inputs change under an engine before its outputs are believed.
CHANGES = 2

Outputs = list[NDArray]


class Failure(Exception):
    """An engine gave no result, or a wrong one."""


class Worker:
    def __init__(self, engine: Engine, path: Path, threads: int) -> None:
        self._pipe, theirs = PROCESSES.Pipe()
        arguments = (theirs, engine, path, threads)
        self._process = PROCESSES.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()

    def compiled(self) -> tuple[dict[str, float], list[Outputs]]:
        """Figures of compiling, and the outputs for the saved inputs and for changed ones."""
        return self._receive()

    def time(self, seconds: float) -> tuple[float, Outputs]:
        """The median time of the calls that fit in `seconds`, and the outputs of the last."""
        try:
            self._pipe.send(seconds)
        except OSError:
            raise Failure("crashed") from None
        return self._receive()

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _receive(self) -> Any:
        try:
            reply = self._pipe.recv() if self._pipe.poll(TIMEOUT_SECONDS) else Failure("timed out")
        except (EOFError, OSError):
            reply = Failure("crashed")
        if isinstance(reply, Failure):
            raise reply
        return reply


def _serve(pipe: Connection, *arguments: Any) -> None:
    try:
        _compile_and_time(pipe, *arguments)
    except Exception as error:
        pipe.send(Failure(f"{type(error).__name__}: {error}".splitlines()[0]))


def _compile_and_time(pipe: Connection, engine: Engine, path: Path, threads: int) -> None:
    for name in engine.modules:
        if not find_spec(name):
            return pipe.send(Failure(NOT_INSTALLED))
        import_module(name)
    inputs = load_inputs(path)
    start = time.perf_counter()
    run, facts, resident = engine.compile(path, inputs, threads)
    if run is None:
        return pipe.send(({"compile_seconds": time.perf_counter() - start}, []))

    outputs = run(inputs)
    to_first_result = time.perf_counter() - start
    samples, calls = [_copied(outputs)], []
    for _ in range(CHANGES):
        for array in inputs.values():
            array[...] = np.roll(array, 1)  # in place, to catch results remembered by address
        start = time.perf_counter()
        outputs = run(inputs)
        calls.append(time.perf_counter() - start)
        samples.append(_copied(outputs))
    pipe.send(({"compile_seconds": max(to_first_result - min(calls), 0), **facts()}, samples))

    inputs = resident(load_inputs(path))
    while seconds := pipe.recv():
        pipe.send(_median_call(run, inputs, seconds))


def _median_call(run: Callable, inputs: object, seconds: float) -> tuple[float, Outputs]:
    run(inputs)  # wakes the threads and refills the caches after the others' turns
    return repeated(lambda: run(inputs), seconds)[0], _copied(run(inputs))


def repeated(call: Callable[[], Any], seconds: float) -> tuple[float, Any]:
    """The median time of the calls that fit in `seconds`, at least one, and the last result."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if time.perf_counter() >= end:
            return statistics.median(times), result
        del result  # or the next call could not reuse its memory


def _copied(outputs: Any) -> Outputs:
    """An engine may write its next results over these."""
    return [np.array(each) for each in outputs]
