"""The GPU behind `driver.c`: the simulator, with streams, events and graphs.

A stream does its work as late as CUDA allows, only when something waits for it, and a transfer
reads the host's memory only then. So a launcher that forgets to wait gets wrong numbers.
"""

import ctypes
import itertools
import threading
import traceback
from collections import Counter, deque
from ctypes import c_float, c_int, c_uint64
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from braze.runtime.simulator import SimulatedDevice, SimulationError
from braze.runtime.simulator.memory import ALLOCATION_BITS
from braze.runtime.simulator.syntax import parse

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_PTX = 1, 2, 100, 218
INVALID_HANDLE, NOT_READY, ILLEGAL_ADDRESS, UNKNOWN = 400, 600, 700, 999
COOPERATIVE_LAUNCH_TOO_LARGE, NOT_SUPPORTED, NOT_WHILE_CAPTURING = 720, 801, 900
MULTIPROCESSOR_COUNT, MOST_SHARED_BYTES = 16, 97
FUNCTION_SHARED_BYTES, FUNCTION_MOST_DYNAMIC_BYTES = 1, 8
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
NON_BLOCKING = 1
Handler = ctypes.CFUNCTYPE(c_int, ctypes.c_char_p, ctypes.POINTER(c_uint64), c_int)


class Refusal(Exception):
    pass


def require(condition, status):
    if not condition:
        raise Refusal(status)


def host(address, nbytes):
    return np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))


def words(address, count):
    return list((c_uint64 * count).from_address(address))


@dataclass
class Stream:
    waits_for_legacy: bool = False
    work: deque = field(default_factory=deque)
    done: int = 0
    captured: list | None = None

    def mark(self):
        """A function that finishes what has been asked for so far."""
        goal = self.done + len(self.work)

        def finish():
            while self.done < goal:
                self.done += 1
                self.work.popleft()()

        return finish


@dataclass
class Event:
    finish: object = None
    launches: int | None = None


class Module(NamedTuple):
    syntax: object
    kernels: object


@dataclass
class Function:
    module: int
    name: str
    parameters: int
    most_shared_bytes: int = 48 * 1024


class Node(NamedTuple):
    function: int
    blocks: int
    threads: int
    shared_bytes: int
    arguments: list
    is_cooperative: bool = False


class Graph(NamedTuple):
    nodes: dict


class Instance(NamedTuple):
    nodes: dict


class Gpu:
    """Its clock moves one millisecond for each launch. Tests may change what it claims to be.

    `calls` counts the calls to the driver, by the names of the methods here. `failures` has, by
    the same names, a status for the next such call to give instead of doing its work.
    """

    def __init__(self, library):
        self.is_present, self.cuda, self.sm, self.total_bytes = True, 12_040, (8, 0), 1 << 28
        self.simulator = SimulatedDevice()
        self.multiprocessors, self.resident, self.shared_bytes = 108, 2, 163 * 1024
        self.calls, self.failures = Counter(), {}
        self.allocations, self.pinned, self.handles = {}, {}, {}
        self.on_second_gpu = set()
        self.started = []
        """For each kernel that has run: its name, its shared bytes, and if it was cooperative."""
        self._defaults = {LEGACY_STREAM: Stream(), PER_THREAD_STREAM: Stream()}
        self._defaults[0] = self._defaults[LEGACY_STREAM]
        self._functions = {}
        self._numbers = itertools.count(1 << 40)
        self._failure = 0
        self._lock = threading.RLock()
        # Once it is loaded, whatever asks for libcuda.so.1 gets this one.
        self.library = ctypes.CDLL(str(library))
        self._handler = Handler(self._handle)
        self.library.stand_in_connect(self._handler)

    def _handle(self, name, arguments, count):
        with self._lock:
            self.calls[name.decode()] += 1
            try:
                require(not (status := self.failures.pop(name.decode(), 0)), status)
                getattr(self, name.decode())(*arguments[:count] if count else ())
            except Refusal as refusal:
                return refusal.args[0]
            except SimulationError:
                self._failure = ILLEGAL_ADDRESS  # As on a GPU, it is for good.
                return self._failure
            except Exception:
                traceback.print_exc()
                return UNKNOWN
            return 0

    def _new(self, where, thing):
        handle = c_uint64.from_address(where).value = next(self._numbers)
        self.handles[handle] = thing

    def _get(self, handle, kind):
        thing = self.handles.get(handle) or self._defaults.get(handle)
        require(isinstance(thing, kind), INVALID_HANDLE)
        return thing

    def enqueue(self, handle, work):
        require(not self._failure, self._failure)
        stream = self._get(handle, Stream)
        if stream.waits_for_legacy:
            stream.work.append(self._defaults[LEGACY_STREAM].mark())
        elif stream is self._defaults[LEGACY_STREAM]:
            streams = [each for each in self.handles.values() if isinstance(each, Stream)]
            stream.work += [each.mark() for each in streams if each.waits_for_legacy]
        stream.work.append(work)

    def init(self):
        require(self.is_present, NO_DEVICE)

    def version(self, where):
        c_int.from_address(where).value = self.cuda

    def device(self, where):
        c_int.from_address(where).value = 0

    def name(self, where):
        ctypes.memmove(where, b"Stand-in\0", 9)

    def capability(self, major, minor):
        c_int.from_address(major).value, c_int.from_address(minor).value = self.sm

    def device_attribute(self, where, name):
        known = {MULTIPROCESSOR_COUNT: self.multiprocessors, MOST_SHARED_BYTES: self.shared_bytes}
        require(name in known, NOT_SUPPORTED)
        c_int.from_address(where).value = known[name]

    def push(self):
        """`driver.c` keeps the stack of contexts."""

    pop = push

    def pointer(self, where, address):
        require(address >> ALLOCATION_BITS in self.simulator._allocations, INVALID_VALUE)
        c_int.from_address(where).value = address in self.on_second_gpu

    def _free_bytes(self):
        return self.total_bytes - sum(each.layout.nbytes for each in self.allocations.values())

    def memory(self, free, total):
        c_uint64.from_address(free).value = self._free_bytes()
        c_uint64.from_address(total).value = self.total_bytes

    def allocate(self, where, nbytes):
        require(nbytes, INVALID_VALUE)
        require(nbytes <= self._free_bytes(), OUT_OF_MEMORY)
        memory = self.simulator.allocate(nbytes)
        self.allocations[memory.address] = memory
        c_uint64.from_address(where).value = memory.address

    def free(self, address):
        require(self.allocations.pop(address, None), INVALID_VALUE)

    def pin(self, where, nbytes):
        memory = self.simulator.allocate(nbytes)
        memory.fill(0, np.full(nbytes, 0xEE, np.uint8))
        c_uint64.from_address(where).value = memory.bytes.ctypes.data
        self.pinned[memory.bytes.ctypes.data] = memory

    def unpin(self, memory):
        require(self.pinned.pop(memory, None), INVALID_VALUE)

    def map(self, where, memory):
        c_uint64.from_address(where).value = self.pinned[memory].address

    def upload(self, to, source, nbytes, stream):
        self.enqueue(stream, lambda: self.simulator.upload(to, host(source, nbytes)))

    def download(self, to, source, nbytes, stream):
        self.enqueue(stream, lambda: self.simulator.download(source, host(to, nbytes)))

    def copy(self, to, source, nbytes, stream):
        self.enqueue(stream, lambda: self.simulator.copy(to, source, nbytes))

    def new_stream(self, where, flags):
        self._new(where, Stream(waits_for_legacy=not flags & NON_BLOCKING))

    def new_event(self, where):
        self._new(where, Event())

    def destroy(self, handle):
        require(self.handles.pop(handle, None), INVALID_HANDLE)

    def synchronize_stream(self, stream):
        require(not self._failure, self._failure)
        self._get(stream, Stream).mark()()

    def synchronize_all(self, _):
        require(not self._failure, self._failure)
        things = [*self._defaults.values(), *self.handles.values()]
        streams = [each for each in things if isinstance(each, Stream)]
        require(all(each.captured is None for each in streams), NOT_WHILE_CAPTURING)
        for each in streams:
            each.mark()()

    def record(self, handle, stream):
        event = self._get(handle, Event)
        self.enqueue(stream, lambda: setattr(event, "launches", len(self.started)))
        event.finish, event.launches = self._get(stream, Stream).mark(), None

    def wait(self, stream, event):
        self.enqueue(stream, self._get(event, Event).finish)

    def synchronize_event(self, event):
        self._get(event, Event).finish()

    def elapsed(self, where, start, end):
        start, end = (self._get(event, Event).launches for event in (start, end))
        require(None not in (start, end), NOT_READY)
        c_float.from_address(where).value = end - start

    def load(self, where, image):
        ptx = ctypes.string_at(image).decode()
        try:
            self._new(where, Module(parse(ptx), cache(self.simulator.load(ptx))))
        except SimulationError:
            raise Refusal(INVALID_PTX) from None

    def function(self, where, module, name):
        name = ctypes.string_at(name).decode()
        parameters = len(self._get(module, Module).syntax.functions[name].parameters)
        handle = c_uint64.from_address(where).value = next(self._numbers)
        self._functions[handle] = Function(module, name, parameters)

    def function_attribute(self, where, name, function):
        require(name == FUNCTION_SHARED_BYTES, NOT_SUPPORTED)
        c_int.from_address(where).value = 0

    def set_function_attribute(self, function, name, value):
        require(name == FUNCTION_MOST_DYNAMIC_BYTES, NOT_SUPPORTED)
        require(value <= self.shared_bytes, INVALID_VALUE)
        self._functions[function].most_shared_bytes = value

    def occupancy(self, where, function, threads, shared_bytes):
        require(function in self._functions, INVALID_HANDLE)
        c_int.from_address(where).value = self.resident

    def _node(self, function, blocks, threads, shared_bytes, pointers):
        count = self._functions[function].parameters
        arguments = [c_uint64.from_address(each).value for each in words(pointers, count)]
        return self._checked(Node(function, blocks, threads, shared_bytes, arguments))

    def _checked(self, node):
        function = self._functions[node.function]
        require(function.module in self.handles, INVALID_HANDLE)
        require(len(node.arguments) == function.parameters, INVALID_VALUE)
        require(node.shared_bytes <= function.most_shared_bytes, INVALID_VALUE)
        fits = node.blocks <= self.resident * self.multiprocessors
        require(fits or not node.is_cooperative, COOPERATIVE_LAUNCH_TOO_LARGE)
        return node

    def _start(self, node, stream):
        function = self._functions[self._checked(node).function]
        if (captured := self._get(stream, Stream).captured) is not None:
            return captured.append(node)
        kernels, options = (
            self.handles[function.module].kernels,
            (node.shared_bytes, node.is_cooperative),
        )
        launcher = kernels(function.name, function.parameters, *options)

        def work():
            self.started.append((function.name, *options))
            launcher(node.blocks, node.threads, node.arguments)

        self.enqueue(stream, work)

    def launch(self, function, blocks, threads, shared_bytes, stream, parameters, nbytes):
        arguments = words(parameters, nbytes // 8)
        self._start(Node(function, blocks, threads, shared_bytes, arguments), stream)

    def launch_cooperative(self, function, blocks, threads, shared_bytes, stream, pointers):
        node = self._node(function, blocks, threads, shared_bytes, pointers)
        self._start(node._replace(is_cooperative=True), stream)

    def begin_capture(self, stream):
        # While a blocking stream is captured, no thread may use the default stream.
        require(not self._get(stream, Stream).waits_for_legacy, NOT_SUPPORTED)
        self._get(stream, Stream).captured = []

    def end_capture(self, handle, where):
        stream = self._get(handle, Stream)
        self._new(where, Graph({next(self._numbers): node for node in stream.captured}))
        stream.captured = None

    def new_graph(self, where):
        self._new(where, Graph({}))

    def nodes(self, graph, where, count):
        (node,) = self._get(graph, Graph).nodes
        require(words(count, 1) == [1], INVALID_VALUE)
        c_uint64.from_address(where).value = node

    def _nodes_with(self, node):
        """A node's handle dies with the graph that it was added to."""
        things = list(self.handles.values())
        graphs = [each for each in things if isinstance(each, Graph) and node in each.nodes]
        require(graphs, INVALID_VALUE)
        return graphs[0].nodes

    def node_function(self, node, where):
        c_uint64.from_address(where).value = self._nodes_with(node)[node].function

    def add_node(self, where, graph, after, count, *launch):
        nodes = self._get(graph, Graph).nodes
        # Nodes that do not wait for each other could run at once, which this cannot show.
        last = list(itertools.islice(reversed(nodes), 1))
        require((words(after, count) if count else []) == last, NOT_SUPPORTED)
        handle = c_uint64.from_address(where).value = next(self._numbers)
        nodes[handle] = self._node(*launch)

    def make_cooperative(self, node, value):
        nodes = self._nodes_with(node)
        nodes[node] = nodes[node]._replace(is_cooperative=bool(value))

    def instantiate(self, where, graph):
        nodes = self._get(graph, Graph).nodes
        self._new(where, Instance({key: self._checked(node) for key, node in nodes.items()}))

    def update(self, instance, node, *launch):
        nodes = self._get(instance, Instance).nodes
        require(node in nodes and self._nodes_with(node), INVALID_VALUE)
        new = self._node(*launch)._replace(is_cooperative=nodes[node].is_cooperative)
        nodes[node] = self._checked(new)

    def replay(self, instance, stream):
        for node in self._get(instance, Instance).nodes.values():
            self._start(node, stream)
