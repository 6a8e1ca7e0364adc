"""Processes that compile side by side, and have the machine to themselves when they time.

Compiling takes far longer than timing, so each job has a process, and many run at once. A job that
wants to time something asks for a turn. The others are paused by SIGSTOP until it is over. A job
that crashes, or spoils its CUDA context, takes no other with it.
"""

import os
import signal
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

Figures = dict[str, Any]
Job = TypeVar("Job", bound=Callable[[Any], Iterable[Figures]])
"""It is given `turn`, to use as `with turn():`, and yields its figures."""

WANTS_TURN, ENDS_TURN, DONE = "wants a turn", "ends its turn", "done"
MAX_TURN_SECONDS = 20


def _serve(job: Callable[[Any], Iterable[Figures]], pipe: Connection) -> None:
    @contextmanager
    def turn() -> Iterator[None]:
        pipe.send(WANTS_TURN)
        pipe.recv()
        try:
            yield
        finally:
            pipe.send(ENDS_TURN)
            pipe.recv()  # What follows would disturb the next job's turn.

    try:
        for figures in job(turn):
            pipe.send(figures)
    except Exception as error:
        message = f"{type(error).__name__}: {' '.join(str(error).split())}"[:300]
        pipe.send({"failure": message, "traceback": traceback.format_exc()[-3000:]})
    pipe.send(DONE)


class _Worker:
    def __init__(self, job: Any, start_method: str) -> None:
        context: Any = get_context(start_method)
        self.job = job
        self.figures: Figures = {}
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(job, theirs))
        self.process.start()
        theirs.close()

    def receive(self) -> str | None:
        """What it asks for, if anything."""
        try:
            message = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            self.figures.setdefault("failure", f"its process ended with {self.process.exitcode}")
            return DONE
        if isinstance(message, str):
            return message
        self.figures |= message
        return None

    def go_on(self) -> None:
        with suppress(OSError):  # If it has died, `receive` says so.
            self.pipe.send(None)

    def signal(self, number: int) -> None:
        if self.process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)

    def take_turn(self, seconds: float) -> None:
        self.go_on()
        if self.pipe.poll(seconds):
            self.receive()
        else:
            self.figures["failure"] = f"its timing was not over in {seconds:.0f} s"
            self.process.kill()
            self.process.join()


def run(
    jobs: Iterable[Job], processes: int, deadline: float, start_method: str = "fork"
) -> Iterator[tuple[Job, Figures]]:
    """Each job with its figures, when it is over or at the deadline, a `time.monotonic()`.

    A job that went wrong has a "failure" among them.
    """
    queue = deque(jobs)
    running: dict[Any, _Worker] = {}
    ending: list[_Worker] = []
    try:
        while (queue or running) and time.monotonic() < deadline:
            while queue and len(running) < processes:
                worker = _Worker(queue.popleft(), start_method)
                running[worker.pipe] = worker
            waiting = []
            for pipe in wait(list(running), min(deadline - time.monotonic(), 60)):
                worker, request = running[pipe], None
                while not request and worker.pipe.poll():
                    request = worker.receive()
                if request == WANTS_TURN:
                    waiting.append(worker)
                elif request == DONE:
                    worker.process.kill()
                    ending.append(running.pop(pipe))
                    yield worker.job, worker.figures
            if waiting:
                while ending:  # Taking a CUDA context apart holds up the driver.
                    ending.pop().process.join()
                _give_turns(waiting, [each for each in running.values() if each not in waiting])
        for worker in running.values():
            yield worker.job, {"failure": "the deadline came first"} | worker.figures
    finally:
        for worker in running.values():
            worker.process.kill()
        for worker in [*running.values(), *ending]:
            worker.process.join()


def _give_turns(waiting: list[_Worker], others: list[_Worker]) -> None:
    for worker in others:
        worker.signal(signal.SIGSTOP)
    for worker in waiting:
        worker.take_turn(MAX_TURN_SECONDS)
    for worker in waiting:
        worker.go_on()
    for worker in others:
        worker.signal(signal.SIGCONT)
