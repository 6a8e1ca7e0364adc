"""Memory for an entry point, its frame, and the call."""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from enum import IntEnum

from ....runtime.cpu.program import Entry, Frame
from ....runtime.cpu.storage import ALIGNMENT, HUGE_FROM, HUGE_PAGE
from ...llvm.builder import Unit
from ...llvm.values import I32, I64, PTR, VOID, Value, constant
from .interface import Status
from .routine import NULL, Routine, string
from .sizes import Sizes

# Follows each block, so that a prefetch past its end finds memory.
_SPARE_BYTES = 4096


class Model(IntEnum):
    """The words of what `create` returns."""

    THREADS = 0
    WEIGHTS = 1
    INIT_WEIGHTS = 2
    WORKSPACE = 3
    """Null while a call has it. Calls at the same time make their own, and one is kept."""
    STATICS = 4
    """From here on, the frame's table."""


def define_memory(unit: Unit) -> None:
    """`allocate(nbytes)` gives an aligned block, or null. `reserve(holder, nbytes)` gives one too.

    The holder keeps the latter as a workspace, whose first cache line begins with its size.
    """
    code = Routine(unit, "allocate", PTR, I64)
    (nbytes,), place = code.parameters, code.words(1)
    is_huge = code.compare("icmp uge", nbytes, HUGE_FROM)
    alignment = code.select(is_huge, HUGE_PAGE, constant(I64, ALIGNMENT))
    spared = code.binary("add", code.binary("add", nbytes, _SPARE_BYTES - 1), alignment)
    padded = code.binary("and", spared, code.binary("sub", constant(I64, 0), alignment))
    refusal = code.invoke(I32, "posix_memalign", place, alignment, padded)
    with code.when(code.compare("icmp ne", refusal, 0)):
        code.leave(NULL)
    block = code.read(PTR, place)
    if advice := getattr(mmap, "MADV_HUGEPAGE", None):
        with code.when(is_huge):
            code.invoke(I32, "madvise", block, padded, constant(I32, advice))
    code.finish(block)

    code = Routine(unit, "reserve", PTR, PTR, I64)
    holder, nbytes = code.parameters
    old = code.read(PTR, holder)
    with code.when(code.compare("icmp ne", old, NULL)):
        fits = code.compare("icmp ule", nbytes, code.read(I64, old))
        with code.when(fits):
            code.leave(code.offset(old, "i8", ALIGNMENT))

    def take(size: Value) -> None:
        block = code.invoke(PTR, "allocate", code.binary("add", size, ALIGNMENT))
        code.write(block, holder)
        with code.when(code.compare("icmp ne", block, NULL)):
            code.write(size, block)
            code.leave(code.offset(block, "i8", ALIGNMENT))

    with code.when(code.compare("icmp ne", old, NULL)):
        code.invoke(VOID, "free", old)
        # Sizes often grow a little with every call. Pages that stay untouched cost nothing.
        take(code.binary("add", nbytes, code.binary("lshr", nbytes, 1)))
    take(nbytes)
    code.finish(NULL)


class Launch:
    """The call of an entry point from a routine."""

    def __init__(
        self, code: Routine, entry: Entry, sizes: Sizes, model: Value, frame: Value
    ) -> None:
        self._code, self._entry, self._sizes = code, entry, sizes
        self._model, self._frame = model, frame
        self._threads = constant(I64, 1)
        work = Sizes(code)  # Never checked: any number of threads gives the same result.
        work.symbols = sizes.symbols
        for slack in entry.thread_slacks if entry.is_parallel else ():
            is_shared = code.compare("icmp sge", work.of(slack), 0)
            threads = code.read(I64, model, Model.THREADS)
            self._threads = code.select(is_shared, threads, self._threads)

    def reserve(
        self, holder: Value, extras: Sequence[Value], where: Sequence[str | Value]
    ) -> list[Value]:
        """Get the arena, the private areas, and further blocks of these sizes, which it returns."""
        code, sizes = self._code, self._sizes
        private = sizes.extent(self._entry.private_ends)
        parts = [sizes.extent(self._entry.arena_ends), sizes.times(private, self._threads), *extras]
        starts = [constant(I64, 0)]
        for part in parts:
            starts.append(sizes.plus(starts[-1], part))
        nbytes = starts.pop()
        sizes.check("the model needs more bytes at once than 64 bits can count", *where)
        block = code.invoke(PTR, "reserve", holder, nbytes)
        message = ["the model needs ", nbytes, " bytes at once, and cannot get them", *where]
        code.fail_if(code.is_null(block), Status.OUT_OF_MEMORY, *message)
        arena, areas, *blocks = (code.offset(block, "i8", start) for start in starts)
        code.write(arena, self._frame, Frame.ARENA)
        code.write(areas, self._frame, Frame.PRIVATE)
        code.write(private, self._frame, Frame.PRIVATE_BYTES)
        return blocks

    def run(self, messages: Sequence[str]) -> None:
        """Fails if the code flags an error."""
        code, frame = self._code, self._frame
        code.write(0, frame, Frame.ERROR)
        code.write(code.word(self._model, Model.STATICS), frame, Frame.STATICS)
        code.write(code.outside("barrier", I64, I64), frame, Frame.BARRIER)
        code.write(code.outside("claim", I64, I64, I64, I64), frame, Frame.CLAIM)
        entry = code.outside(self._entry.symbol, VOID, PTR, I64, I64)
        callers_mode = code.invoke(I64, "enter_float_mode")
        code.choose(
            code.compare("icmp ugt", self._threads, 1),
            lambda: code.call("run", [entry, frame, self._threads]),
            lambda: code.call(self._entry.symbol, [frame, constant(I64, 0), constant(I64, 1)]),
        )
        code.invoke(VOID, "leave_float_mode", callers_mode)
        error, text = code.read(I64, frame, Frame.ERROR), NULL
        for number, message in enumerate(messages, 1):
            text = code.select(
                code.compare("icmp eq", error, number), string(code.unit, message), text
            )
        code.fail_if(code.compare("icmp ne", error, 0), Status.BAD_INPUT, text)
