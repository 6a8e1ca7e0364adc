"""A GPU's primary context and Braze's stream in it, and the calls that pycuda lacks."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from ...errors import BrazeError


@cache
def function(name: str) -> Callable[..., int]:
    """A function of the driver. ctypes passes a Python integer as 32 bits, so wrap a handle."""
    return _libcuda()[name]


@cache
def _libcuda() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    if status := function(name)(*arguments):
        raise failure(name, status)


def new_handle(name: str, *arguments: object) -> ctypes.c_void_p:
    """Call a function that gives a handle through its first parameter."""
    call(name, ctypes.byref(handle := ctypes.c_void_p()), *arguments)
    return handle


def failure(name: str, status: int) -> BrazeError:
    function("cuGetErrorString")(status, ctypes.byref(text := ctypes.c_char_p()))
    reason = text.value.decode() if text.value else f"status {status}"
    return BrazeError(f"the GPU reported an error: {name.removesuffix('_v2')} failed: {reason}")


class _Thread(threading.local):
    depth = 0
    is_pycudas = False


class Context:
    """`with context:` makes it current in this thread, and turns pycuda's errors into Braze's.

    It is the GPU's primary context, which PyTorch and CuPy use too, so they share memory. The
    stream is a blocking one: it waits for the default stream, where they work unless they are
    told otherwise.
    """

    _is_forked = False

    def __init__(self, driver: Any, gpu: Any) -> None:
        self.driver, self.card = driver, gpu
        self._context, self._thread = gpu.retain_primary_context(), _Thread()
        self._handle = ctypes.c_void_p(self._context.handle)
        self.capture_lock = threading.Lock()
        """Held to capture a stream or to wait for the whole GPU: CUDA forbids both at once."""
        self._push, self._pop = function("cuCtxPushCurrent_v2"), function("cuCtxPopCurrent_v2")
        self._popped = ctypes.byref(ctypes.c_void_p())
        # Left to itself, pycuda ends with `cuCtxDetach`, which is not for a primary context.
        weakref.finalize(self, self._context.detach)
        os.register_at_fork(after_in_child=lambda: setattr(self, "_is_forked", True))
        self._stream: list[Any] = []
        with self:
            self._stream.append(self.pycuda().Stream())
        weakref.finalize(self, self.release, self._stream)
        self.stream_handle = ctypes.c_void_p(self.stream.handle)

    @property
    def stream(self) -> Any:
        return self._stream[0]

    def __enter__(self) -> None:
        if self._is_forked:
            raise BrazeError(
                "CUDA cannot be used in a process that was forked after it started: "
                'use the start method "spawn"'
            )
        thread = self._thread
        if not thread.depth and (status := self._push(self._handle)):
            raise failure("cuCtxPushCurrent", status)
        thread.depth += 1

    def __exit__(self, kind: object, error: BaseException | None, trace: object, /) -> None:
        thread = self._thread
        thread.depth -= 1
        if not thread.depth:
            if error is not None and self._stream:
                # Work that is under way may read arrays that the caller is about to free.
                with suppress(self.driver.Error):
                    self.stream.synchronize()
            if thread.is_pycudas:
                thread.is_pycudas = False
                with suppress(self.driver.Error):
                    self._context.pop()
            else:
                self._pop(self._popped)
        if error is not None and isinstance(error, self.driver.Error):
            raise BrazeError(f"the GPU reported an error: {error}") from None

    def pycuda(self) -> Any:
        """`pycuda.driver`, ready to make or free an object, until the outermost `with` ends.

        For that, pycuda must have pushed the context itself, which is too slow for every call.
        """
        if not self._thread.is_pycudas:
            self._pop(self._popped)
            try:
                self._context.push()
            except self.driver.Error:
                self._push(self._handle)
                raise
            self._thread.is_pycudas = True
        return self.driver

    def release(self, held: list[Any], destroy: Callable[[Any], object] | None = None) -> None:
        with suppress(BrazeError), self:
            try:
                self.pycuda()
                if self._stream:
                    self.stream.synchronize()  # Work that is under way may still use them.
            finally:
                if destroy:
                    destroy(held[0])
                held.clear()


class Owner:
    """Keeps an object of the driver's, which a thread can free only with the context current."""

    def __init__(
        self,
        context: Context,
        held: Any,
        address: int = 0,
        destroy: Callable[[Any], object] | None = None,
    ) -> None:
        """pycuda's objects free themselves. Any other needs `destroy`."""
        self.held = [held]
        self.address = address
        weakref.finalize(self, context.release, self.held, destroy)
