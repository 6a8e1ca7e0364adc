"""A real GPU as a `Device`, through pycuda."""

from __future__ import annotations

import ctypes
import importlib
import threading
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import BrazeError
from .context import Context, Owner, call, failure, function, new_handle
from .copying import Copier, PinnedTransfers
from .device import NO_GPU, Device, Kernels, Transfers
from .kernels import CudaGraph, load

# From cuda.h.
_ERROR_INVALID_VALUE = 1
_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9
_STREAM_LEGACY = 1
"""The default stream, which 0 names too. It and a blocking stream always wait for each other."""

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


class CudaDevice(Context, Device):
    checks_bounds = False

    def __init__(self, driver: Any, gpu: Any) -> None:
        super().__init__(driver, gpu)
        self.gpu, self.graph = 0, partial(CudaGraph, self)
        self._waiting = threading.Lock()
        with self:
            self.compute_capability: tuple[int, int] = gpu.compute_capability()
            event = new_handle("cuEventCreate", int(driver.event_flags.DISABLE_TIMING))
            self._event = Owner(self, event, destroy=function("cuEventDestroy_v2"))

    def allocate(self, nbytes: int) -> Owner:
        with self:
            try:
                memory = self.pycuda().mem_alloc(max(nbytes, 1))
            except (self.driver.MemoryError, OverflowError):
                free, total = self.driver.mem_get_info()
                raise BrazeError(
                    f"not enough GPU memory: {nbytes:,} bytes are needed, "
                    f"and {free:,} of {total:,} are free"
                ) from None
            return Owner(self, memory, int(memory))

    def gpu_of(self, address: int) -> int:
        gpu, name = ctypes.c_int(), "cuPointerGetAttribute"
        asked = _POINTER_ATTRIBUTE_DEVICE_ORDINAL, ctypes.c_uint64(address)
        with self:
            status = function(name)(ctypes.byref(gpu), *asked)
        if status not in (0, _ERROR_INVALID_VALUE):
            raise failure(name, status)
        return NO_GPU if status else gpu.value

    def upload(self, address: int, array: NDArray[Any]) -> None:
        if array.size:
            with self:
                self.driver.memcpy_htod_async(address, _bytes(array), self.stream)
                self.stream.synchronize()  # A page-locked array is read only when its turn comes.

    def download(self, address: int, array: NDArray[Any]) -> None:
        with self:
            if array.size:
                self.driver.memcpy_dtoh_async(_bytes(array), address, self.stream)
            self.stream.synchronize()

    def copy(self, address: int, source: int, nbytes: int) -> None:
        if nbytes:
            with self:
                self.driver.memcpy_dtod_async(address, source, nbytes, self.stream)

    def transfers(self) -> Transfers:
        return PinnedTransfers(self, self, self._copier)

    @cached_property
    def _copier(self) -> Copier:
        return Copier(self)

    def load(self, ptx: str) -> Kernels:
        return load(self, ptx)

    def wait_for(self, stream: int) -> None:
        if stream > _STREAM_LEGACY:
            self._order(ctypes.c_void_p(stream), self.stream_handle)

    def hold_up(self, stream: int) -> None:
        if stream > _STREAM_LEGACY:
            self._order(self.stream_handle, ctypes.c_void_p(stream))

    def _order(self, first: ctypes.c_void_p, then: ctypes.c_void_p) -> None:
        """pycuda has no object for another library's stream, so this asks the driver itself."""
        with self, self._waiting:
            call("cuEventRecord", self._event.held[0], first)
            call("cuStreamWaitEvent", then, self._event.held[0], 0)

    def synchronize(self) -> None:
        with self:
            self.stream.synchronize()

    def synchronize_all(self) -> None:
        with self, self.capture_lock:
            self.driver.Context.synchronize()

    def timed(self, work: Callable[[], object]) -> float:
        with self:
            events = [self.pycuda().Event() for _ in range(2)]
            try:
                events[0].record(self.stream)
                work()
                events[1].record(self.stream).synchronize()
                return events[1].time_since(events[0]) / 1000
            finally:
                events.clear()


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """Python's buffers cannot describe every element type, such as bf16."""
    return array.reshape(-1).view(np.uint8)
