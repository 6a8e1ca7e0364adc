"""An object file for each function, compiled on other threads while the next ones are emitted.

A function's object is made from text that holds nothing of the rest of the module. Its symbol is
a hash of that text, and it calls others by theirs:

    define internal void @braze.k3.7(...)    becomes    define hidden void @braze.5be0c1...(...)

So the same kernel gives the same object in any model, which lets a cache keep it, and no object
depends on the number of threads or on their timing.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import NamedTuple, Protocol

from ...runtime.cpu import jit
from ...runtime.cpu.affinity import usable_cores, use_every_core
from ...runtime.cpu.processors import Processor
from ..llvm.builder import Unit

# What `Unit.name_for` makes.
_NAME = re.compile(r"@(braze\.\w+\.\d+)")
_HEAD = re.compile(r"define internal (.*) @self(\(.*\)) #0")


class ObjectCache(Protocol):
    """Object files from earlier compilations. A key is hexadecimal, and stands for the text."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, code: bytes) -> None: ...


class Function(NamedTuple):
    """The unit that defines one function, and how to compile it."""

    name: str
    unit: Unit
    processor: Processor
    is_optimized: bool


class _Object(NamedTuple):
    symbol: str
    declaration: str
    keys: list[str]
    """Its own, and those of all that it calls."""


class Objects:
    """Use it in a `with` statement, which stops the threads."""

    def __init__(self, cache: ObjectCache | None) -> None:
        self._cache = cache
        self._objects: dict[str, _Object] = {}
        self._code: dict[str, bytes] = {}
        self._running: dict[Future[bytes], str] = {}
        self._started: set[str] = set()
        self._workers = ThreadPoolExecutor(usable_cores(), "braze-llvm", use_every_core)

    def __enter__(self) -> Objects:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.shutdown(cancel_futures=True)

    @property
    def pending(self) -> int:
        return len(self._running)

    def start(self, function: Function) -> None:
        """Begin to compile a function. Those that it calls must have been started."""
        name, unit, processor, is_optimized = function
        callees = {each: self._objects[each] for each in _NAME.findall(str(unit)) if each != name}
        unit.declarations |= {each.symbol: each.declaration for each in callees.values()}
        symbols = {each: callee.symbol for each, callee in callees.items()}
        text = _NAME.sub(lambda found: f"@{symbols.get(found[1], 'self')}", str(unit))
        target = jit.target_names(processor)
        key = hashlib.sha256(f"{target} {is_optimized} {text}".encode()).hexdigest()[:40]
        symbol, head = name, ""
        if found := _HEAD.search(text):  # An entry point keeps its name.
            symbol = f"braze.{key}"
            head = f"hidden {found[1]} @{symbol}{found[2]}"
            text = text.replace(found[0], f"define {head} #0")
        self._compile(key, lambda: jit.object_code(text, processor, is_optimized))
        keys = dict.fromkeys([key, *(each for callee in callees.values() for each in callee.keys)])
        self._objects[name] = _Object(symbol, f"declare {head}", list(keys))

    def collect(self) -> None:
        """Take what is finished, without waiting."""
        for future in [future for future in self._running if future.done()]:
            self._take(future)

    def wait(self, after_each: Callable[[], None]) -> None:
        for future in as_completed(self._running):
            self._take(future)
            after_each()

    def of(self, name: str) -> tuple[bytes, ...]:
        """All that a function needs, after `wait`."""
        return tuple(self._code[key] for key in self._objects[name].keys)

    def _compile(self, key: str, compile_: Callable[[], bytes]) -> None:
        if key in self._started:
            return
        self._started.add(key)
        if self._cache and (code := self._cache.get(key)):
            self._code[key] = code
            return
        try:
            self._running[self._workers.submit(compile_)] = key
        except RuntimeError:  # Python is exiting, or the process may have no more threads.
            self._keep(key, compile_())

    def _take(self, future: Future[bytes]) -> None:
        self._keep(self._running.pop(future), future.result())

    def _keep(self, key: str, code: bytes) -> None:
        self._code[key] = code
        if self._cache:
            self._cache.put(key, code)
