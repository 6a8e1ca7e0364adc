"""Calling what may end the process or never return, such as native code from a wrong pass."""

from __future__ import annotations

import faulthandler
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import TypeVar

from ..errors import BrazeError

T = TypeVar("T")


class ProcessDied(BrazeError):
    """The process ended without an answer."""


def import_compiler(passes: Iterable[object]) -> None:
    """Import these passes and the CPU back end once, and not again in every fork."""
    list(passes)  # A pipeline imports a pass when it makes it.
    import_module("..backends.cpu", __package__)


def isolated(function: Callable[[], T], seconds: float = 0) -> T:
    """Its result or its exception, from a fork of this process. With `seconds`, a time limit."""
    seconds = seconds or signal.getitimer(signal.ITIMER_REAL)[0]  # a fork's own forks end with it
    sys.stdout.flush()
    sys.stderr.flush()
    reading, writing = os.pipe()
    child = _fork()
    if child == 0:
        try:
            _answer(function, seconds, writing)
        finally:
            os._exit(1)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe:
            answer = pipe.read()
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGALRM:
        raise ProcessDied(f"it does not finish in {seconds:g} s")
    if status or not answer:
        cause = signal.Signals(-status).name if status < 0 else f"the status {status}"
        raise ProcessDied(f"the process dies with {cause}")
    result, error = pickle.loads(answer)
    if error is not None:
        raise error
    return result


def _fork() -> int:
    """Ctrl-C ends the child at once, even in native code, and without a traceback.

    It is held back meanwhile, as Python would print an interrupt in a fork's hooks and ignore it.
    """
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # the pool's threads allow a fork
            child = os.fork()
        if child == 0 and signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        return child
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _answer(function: Callable[[], object], seconds: float, descriptor: int) -> None:
    faulthandler.disable()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        answer = function(), None
    except Exception as error:
        answer = None, error
    with open(descriptor, "wb") as pipe:
        pickle.dump(answer, pipe)
    os._exit(0)
