"""A real GPU as a `Device`, through pycuda."""

from __future__ import annotations

import ctypes
import importlib
import os
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import BrazeError
from .device import Kernels, Launcher

_OLDEST_DRIVER = 12_000
"""CUDA 12.0 is the first that reads PTX 8.0."""
_WITHOUT_GPU = 'target "cuda-sim" runs the same code without one'


@cache
def cuda_device() -> CudaDevice:
    """The first GPU that the process can see."""
    try:
        driver: Any = importlib.import_module("pycuda.driver")
    except ImportError as error:
        if "libcuda" in str(error):
            raise BrazeError(f"no NVIDIA driver is installed ({error}); {_WITHOUT_GPU}") from None
        raise BrazeError(
            f"target \"cuda\" needs pycuda: pip install 'braze[cuda]' ({error})"
        ) from None
    try:
        if (version := driver.get_driver_version()) < _OLDEST_DRIVER:
            raise BrazeError(
                f"the NVIDIA driver is too old: it has CUDA {version // 1000}."
                f"{version % 1000 // 10}, and Braze needs {_OLDEST_DRIVER // 1000}.0"
            )
        driver.init()
        return CudaDevice(driver, driver.Device(0))
    except driver.RuntimeError:  # What pycuda makes of CUDA_ERROR_NO_DEVICE.
        raise BrazeError(f"the NVIDIA driver finds no GPU; {_WITHOUT_GPU}") from None
    except driver.MemoryError:
        raise BrazeError("not enough GPU memory to start CUDA") from None
    except driver.Error as error:
        raise BrazeError(f"the NVIDIA driver cannot start: {error}") from None


class _Owner:
    """Keeps an object of pycuda's, which another thread can free only with its context current."""

    def __init__(self, device: CudaDevice, held: Any, address: int = 0) -> None:
        self.held = [held]
        self.address = address
        weakref.finalize(self, device.release, self.held)


class CudaDevice:
    """It uses the GPU's primary context, which PyTorch and CuPy use too, so they share memory.

    Its stream is a blocking one: it waits for the default stream, where PyTorch works unless it
    is told otherwise.
    """

    checks_bounds = False

    def __init__(self, driver: Any, gpu: Any) -> None:
        self._driver, self._gpu, self._process = driver, gpu, os.getpid()
        self._context = gpu.retain_primary_context()
        # Left to itself, pycuda ends with `cuCtxDetach`, which is not for a primary context.
        weakref.finalize(self, self._context.detach)
        with self._current():
            self._own = _Owner(self, driver.Stream())

    @property
    def _stream(self) -> Any:
        return self._own.held[0]

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Make the context current in this thread, and leave the thread as it was."""
        if os.getpid() != self._process:
            raise BrazeError(
                "CUDA cannot be used in a process that was forked after it started: "
                'use the start method "spawn"'
            )
        try:
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()
        except self._driver.Error as error:
            raise BrazeError(f"the GPU reported an error: {error}") from None

    def release(self, held: list[Any]) -> None:
        with suppress(BrazeError), self._current():
            try:
                if self._own.held:
                    self._stream.synchronize()  # Work that is under way may still use them.
            finally:
                held.clear()

    def allocate(self, nbytes: int) -> _Owner:
        with self._current():
            try:
                memory = self._driver.mem_alloc(max(nbytes, 1))
            except (self._driver.MemoryError, OverflowError):
                free, total = self._driver.mem_get_info()
                raise BrazeError(
                    f"not enough GPU memory: {nbytes:,} bytes are needed, "
                    f"and {free:,} of {total:,} are free"
                ) from None
            return _Owner(self, memory, int(memory))

    def upload(self, address: int, array: NDArray[Any]) -> None:
        if array.size:
            with self._current():
                self._driver.memcpy_htod_async(address, _bytes(array), self._stream)
                self._stream.synchronize()  # A page-locked array is read only when its turn comes.

    def download(self, address: int, array: NDArray[Any]) -> None:
        with self._current():
            if array.size:
                self._driver.memcpy_dtoh_async(_bytes(array), address, self._stream)
            self._stream.synchronize()

    def copy(self, address: int, source: int, nbytes: int) -> None:
        if nbytes:
            with self._current():
                self._driver.memcpy_dtod_async(address, source, nbytes, self._stream)

    def load(self, ptx: str) -> Kernels:
        target = re.search(r"^\.target sm_(\d+)(\d)", ptx, re.MULTILINE)
        with self._current():
            major, minor = self._gpu.compute_capability()
            if target and (major, minor) < (int(target[1]), int(target[2])):
                raise BrazeError(
                    f"the GPU is too old: {self._gpu.name()} has compute capability "
                    f"{major}.{minor}, and the code needs {target[1]}.{target[2]}"
                )
            try:
                module = _Owner(self, self._driver.module_from_buffer(f"{ptx}\0".encode()))
            except self._driver.MemoryError:
                raise BrazeError("not enough GPU memory to load the kernels") from None

        def launcher(
            name: str, parameters: int, shared_bytes: int = 0, is_cooperative: bool = False
        ) -> Launcher:
            if is_cooperative:
                raise BrazeError(f"{name} needs a cooperative launch, which Braze cannot make")
            # A function keeps its module alive, so only the owner may refer to it.
            with self._current():
                function = _Owner(self, module.held[0].get_function(name).prepare("q" * parameters))
                if shared_bytes:
                    limit = self._driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
                    function.held[0].set_attribute(limit, shared_bytes)

            def launch(blocks: int, threads: int, arguments: Sequence[int]) -> None:
                with self._current():
                    function.held[0].prepared_async_call(
                        (blocks, 1, 1),
                        (threads, 1, 1),
                        self._stream,
                        *arguments,
                        shared_size=shared_bytes,
                    )

            return launch

        return launcher

    def wait_for(self, stream: int) -> None:
        """pycuda has no object for another library's stream, so this asks the driver itself.

        The interface's 1 and 2, for the two default streams, are the driver's handles for them.
        """
        if not isinstance(stream, int) or stream <= 0:
            raise BrazeError(f"__cuda_array_interface__ does not allow {stream!r} as a stream")
        event = ctypes.c_void_p()
        with self._current():
            _call(
                "cuEventCreate", ctypes.byref(event), int(self._driver.event_flags.DISABLE_TIMING)
            )
            try:
                _call("cuEventRecord", event, ctypes.c_void_p(stream))
                _call("cuStreamWaitEvent", ctypes.c_void_p(self._stream.handle), event, 0)
            finally:
                _call("cuEventDestroy_v2", event)

    def synchronize(self) -> None:
        with self._current():
            self._stream.synchronize()

    def timed(self, work: Callable[[], object]) -> float:
        with self._current():
            events = [self._driver.Event(), self._driver.Event()]
            try:
                events[0].record(self._stream)
                work()
                events[1].record(self._stream).synchronize()
                return events[1].time_since(events[0]) / 1000
            finally:
                events.clear()


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """Python's buffers cannot describe every element type, such as bf16."""
    return array.reshape(-1).view(np.uint8)


@cache
def _libcuda() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: object) -> None:
    if status := _libcuda()[name](*arguments):
        raise BrazeError(f"the GPU reported an error: {name} failed with status {status}")
