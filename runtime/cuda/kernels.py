"""Kernels on a real GPU: loading them, launching them, and joining their launches in a graph.

A graph is built node by node. Capturing a stream would do too, but while any stream is captured,
no thread of the process may wait for the whole GPU, as `torch.cuda.synchronize()` does. So a
stream is captured only for a moment as each kernel is loaded, and never in a call.
"""

from __future__ import annotations

import ctypes
import re
from array import array
from collections.abc import Sequence
from ctypes import byref, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from functools import cache
from typing import cast

from ...errors import BrazeError
from .context import Context, Owner, call, failure, function, new_handle
from .device import Kernels, Node

# From cuda.h.
_STREAM_NON_BLOCKING = 1
_STREAM_CAPTURE_MODE_RELAXED = 2
_LAUNCH_ATTRIBUTE_COOPERATIVE = 2
_ATTRIBUTE_VALUE = c_int * 16


class _NodeParameters(ctypes.Structure):
    """`CUDA_KERNEL_NODE_PARAMS_v2`."""

    _fields_ = (
        ("function", c_void_p),
        *((name, c_uint) for name in ("blocks", "grid_y", "grid_z")),
        *((name, c_uint) for name in ("threads", "block_y", "block_z", "shared_bytes")),
        *((name, c_void_p) for name in ("parameters", "extra", "kernel", "context")),
    )


def load(context: Context, ptx: str) -> Kernels:
    with context:
        _check_architecture(context, ptx)
        try:
            module = Owner(context, context.pycuda().module_from_buffer(f"{ptx}\0".encode()))
        except context.driver.MemoryError:
            raise BrazeError("not enough GPU memory to load the kernels") from None

    @cache
    def kernel(
        entry: str, parameters: int, shared_bytes: int = 0, is_cooperative: bool = False
    ) -> Kernel:
        with context:
            return Kernel(context, module, entry, parameters, shared_bytes, is_cooperative)

    return kernel


def _check_architecture(context: Context, ptx: str) -> None:
    if not (target := re.search(r"^\.target (sm_(\d+)(\d)(a?))", ptx, re.MULTILINE)):
        return
    found, needed = context.card.compute_capability(), (int(target[2]), int(target[3]))
    has = f"{context.card.name()} has compute capability {found[0]}.{found[1]}"
    if found < needed:
        advice = ': compile it with target="cuda"' if found >= (8, 0) else ""
        raise BrazeError(
            f"the GPU is too old: {has}, and the code needs {needed[0]}.{needed[1]}{advice}"
        )
    if target[4] and found != needed:
        raise BrazeError(
            f"{has}, and code for {target[1]} runs only on {needed[0]}.{needed[1]}: "
            'compile it with target="cuda"'
        )


class Kernel:
    """A `Launcher`."""

    def __init__(
        self,
        context: Context,
        module: Owner,
        name: str,
        parameters: int,
        shared_bytes: int,
        is_cooperative: bool,
    ) -> None:
        self.shared_bytes, self.is_cooperative = shared_bytes, is_cooperative
        self._context, self._name = context, name
        # A function keeps its module alive, so only the owner may refer to it.
        self._function = Owner(context, module.held[0].get_function(name))
        self._resident: dict[int, int] = {}
        if shared_bytes:
            self._allow_shared_memory()
        self.handle = self._captured_handle(parameters)

    def _allow_shared_memory(self) -> None:
        driver, card = self._context.driver, self._context.card
        names = driver.function_attribute
        needed = self.shared_bytes + self._function.held[0].get_attribute(names.SHARED_SIZE_BYTES)
        limit = card.get_attribute(driver.device_attribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        if needed > limit:
            raise BrazeError(
                f"the kernel {self._name} needs {needed:,} bytes of shared memory for a block, "
                f"and {card.name()} has {limit:,}"
            )
        self._function.held[0].set_attribute(names.MAX_DYNAMIC_SHARED_SIZE_BYTES, self.shared_bytes)

    def __call__(self, blocks: int, threads: int, arguments: Sequence[int]) -> None:
        with self._context:
            if not self.is_cooperative:
                return self._launch(self._context.stream, blocks, threads, arguments)
            self.check_grid(blocks, threads)
            words = array("q", arguments)
            pointers = _pointers_to(words)
            call(
                "cuLaunchCooperativeKernel",
                self.handle,
                *(blocks, 1, 1, threads, 1, 1, self.shared_bytes),
                self._context.stream_handle,
                c_void_p(pointers.buffer_info()[0]),
            )

    def _launch(self, stream: object, blocks: int, threads: int, arguments: Sequence[int]) -> None:
        # What `prepared_async_call` ends with, after a needless call to the driver.
        self._function.held[0]._launch_kernel(
            (blocks, 1, 1),
            (threads, 1, 1),
            array("q", arguments).tobytes(),
            self.shared_bytes,
            stream,
        )

    def check_grid(self, blocks: int, threads: int) -> None:
        """For a cooperative kernel, whose blocks would wait for ever for one that cannot start."""
        if blocks > (resident := self.resident_blocks(threads)):
            raise BrazeError(
                f"the kernel {self._name} needs its {blocks} blocks on the GPU at once, "
                f"and {self._context.card.name()} holds {resident}"
            )

    def resident_blocks(self, threads: int) -> int:
        card, names = self._context.card, self._context.driver.device_attribute
        if threads not in self._resident:
            with self._context:
                call(
                    "cuOccupancyMaxActiveBlocksPerMultiprocessor",
                    byref(each := c_int()),
                    self.handle,
                    threads,
                    c_size_t(self.shared_bytes),
                )
            self._resident[threads] = each.value * card.get_attribute(names.MULTIPROCESSOR_COUNT)
        return self._resident[threads]

    def _captured_handle(self, parameters: int) -> c_void_p:
        """The `CUfunction`. pycuda hides it, so it is read from a captured launch, never run."""
        streams, graph = [self._context.pycuda().Stream(_STREAM_NON_BLOCKING)], c_void_p()
        try:
            stream = c_void_p(streams[0].handle)
            with self._context.capture_lock:
                call("cuStreamBeginCapture_v2", stream, _STREAM_CAPTURE_MODE_RELAXED)
                try:
                    self._launch(streams[0], 1, 1, [0] * parameters)
                finally:
                    status = function("cuStreamEndCapture")(stream, byref(graph))
            if status:
                raise failure("cuStreamEndCapture", status)
            call("cuGraphGetNodes", graph, byref(node := c_void_p()), byref(c_size_t(1)))
            call("cuGraphKernelNodeGetParams_v2", node, byref(found := _NodeParameters()))
            return c_void_p(found.function)
        finally:
            streams.clear()
            if graph:
                function("cuGraphDestroy")(graph)


def _pointers_to(words: array[int]) -> array[int]:
    """A launch's parameters as the driver takes them."""
    start, count = words.buffer_info()
    return array("Q", range(start, start + 8 * count, 8))


class CudaGraph:
    """A `Graph`. Each node waits for the one before it."""

    def __init__(self, context: Context, nodes: Sequence[Node]) -> None:
        self._nodes, self._stream = nodes, context.stream_handle
        self._pointers = [_pointers_to(node.parameters) for node in nodes]
        self._added: list[tuple[c_void_p, _NodeParameters]] = []
        # An update names a node by its handle in this graph, which must therefore stay.
        graph = new_handle("cuGraphCreate", 0)
        self._owners = [Owner(context, graph, destroy=function("cuGraphDestroy"))]
        for node, pointers in zip(nodes, self._pointers, strict=True):
            self._add(graph, node, pointers.buffer_info()[0])
        self._ready = new_handle("cuGraphInstantiateWithFlags", graph, c_ulonglong(0))
        self._owners.append(Owner(context, self._ready, destroy=function("cuGraphExecDestroy")))
        self._launch = function("cuGraphLaunch")
        self._update = function("cuGraphExecKernelNodeSetParams_v2")

    def _add(self, graph: c_void_p, node: Node, pointers: int) -> None:
        kernel, blocks, threads = cast(Kernel, node.launcher), node.blocks, node.threads
        if kernel.is_cooperative:
            kernel.check_grid(blocks, threads)
        shape = blocks, 1, 1, threads, 1, 1, kernel.shared_bytes
        parameters = _NodeParameters(kernel.handle, *shape, pointers)
        after = (byref(self._added[-1][0]), c_size_t(1)) if self._added else (None, c_size_t(0))
        handle = new_handle("cuGraphAddKernelNode_v2", graph, *after, byref(parameters))
        if kernel.is_cooperative:
            attribute = _LAUNCH_ATTRIBUTE_COOPERATIVE, _ATTRIBUTE_VALUE(1)
            call("cuGraphKernelNodeSetAttribute", handle, *attribute)
        self._added.append((handle, parameters))

    def launch(self) -> None:
        if status := self._launch(self._ready, self._stream):
            raise failure("cuGraphLaunch", status)

    def update(self, number: int, blocks: int) -> None:
        handle, parameters = self._added[number]
        if blocks != parameters.blocks:
            kernel = cast(Kernel, self._nodes[number].launcher)
            if kernel.is_cooperative:
                kernel.check_grid(blocks, parameters.threads)
            parameters.blocks = blocks
        if status := self._update(self._ready, handle, byref(parameters)):
            raise failure("cuGraphExecKernelNodeSetParams", status)
