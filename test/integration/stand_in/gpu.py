"""The GPU behind `driver.c`: the simulator, with streams and events.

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

import numpy as np

from braze.runtime.simulator import SimulatedDevice, SimulationError

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_PTX = 1, 2, 100, 218
INVALID_HANDLE, NOT_READY, ILLEGAL_ADDRESS, UNKNOWN = 400, 600, 700, 999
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


@dataclass
class Stream:
    waits_for_legacy: bool = False
    work: deque = field(default_factory=deque)
    done: int = 0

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


class Gpu:
    """Its clock moves one millisecond for each launch. Tests may change what it claims to be."""

    def __init__(self, library):
        self.is_present, self.cuda, self.sm, self.total_bytes = True, 12_040, (8, 0), 1 << 28
        self.simulator = SimulatedDevice()
        self.calls = Counter()
        self.allocations, self.handles = {}, {}
        self._defaults = {LEGACY_STREAM: Stream(), PER_THREAD_STREAM: Stream()}
        self._defaults[0] = self._defaults[LEGACY_STREAM]
        self._functions = {}
        self._numbers = itertools.count(1 << 40)
        self._launches = self._failure = 0
        self._lock = threading.RLock()
        # Once it is loaded, whatever asks for libcuda.so.1 gets this one.
        self.library = ctypes.CDLL(str(library))
        self._handler = Handler(self._handle)
        self.library.stand_in_connect(self._handler)

    def _handle(self, name, arguments, count):
        with self._lock:
            self.calls[name.decode()] += 1
            try:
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

    def record(self, handle, stream):
        event = self._get(handle, Event)
        self.enqueue(stream, lambda: setattr(event, "launches", self._launches))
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
        try:
            self._new(where, self.simulator.load(ctypes.string_at(image).decode()))
        except SimulationError:
            raise Refusal(INVALID_PTX) from None

    def function(self, where, module, name):
        require(module in self.handles, INVALID_HANDLE)
        handle = c_uint64.from_address(where).value = next(self._numbers)
        self._functions[handle] = module, ctypes.string_at(name).decode()

    def launch(self, function, blocks, threads, stream, parameters, nbytes):
        module, name = self._functions[function]
        require(module in self.handles, INVALID_HANDLE)
        arguments = host(parameters, nbytes).view(np.uint64).tolist()
        launcher = self.handles[module](name, len(arguments))

        def work():
            self._launches += 1
            launcher(blocks, threads, arguments)

        self.enqueue(stream, work)
