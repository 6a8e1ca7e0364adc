"""How the `threads` loops divide a block, and how threads combine the parts of a reduction."""

from __future__ import annotations

from functools import partial, reduce

from xdsl.ir import SSAValue

from .....dialects import loop
from .....dialects.core.attributes import Int
from .....dialects.core.sizes import expr
from .....dialects.core.sizes.expr import Size
from .....dialects.loop.builder import Builder, Value, Values
from .....dialects.loop.indexing import INDEX_TYPE
from .....dialects.targets.target import WARP_THREADS
from .....dialects.te import Kernel, Loop, Merge
from .....dialects.te.kernel import Path, placements
from .....dialects.te.thread_legality import block_size, threads_of
from ..reductions import merged


class ThreadBlock:
    """Each `threads n` loop cuts the group of threads that reaches it into n consecutive groups.

    Take `for i threads 4 { for j threads 8 { ... } }` in a block of 64. Loop i has groups of 16
    threads, and j has groups of 2. Thread 37 then takes i = 2 and j = 2, and so does thread 36.
    """

    def __init__(self, kernel: Kernel, builder: Builder) -> None:
        self.builder, self.size = builder, block_size(kernel)
        scatters = any(serial.positions for _, serial in kernel.serial_outputs())
        options = {"count": self.size, "lockstep": True, "stores_once": not scatters or None}
        (number,) = builder.build(loop.ThreadOp, [], [INDEX_TYPE], **options)
        number.ssa.name_hint = "thread"
        self._op, self.thread = builder.created[-1], builder.variable(number, self.size)
        self._groups = {
            each: threads_of(path[: position + 1])
            for _, path in placements(kernel.schedule or [])
            for position, each in enumerate(path)
        }
        """For each loop, into how many groups it and those around it cut the block."""

    def resize(self, size: int) -> None:
        """For the next phase, which is a launch of its own."""
        self._op.properties["count"] = Int(size)
        self.size = self.builder.extents[str(expr.as_variable(self.thread))] = size

    def group(self, path: Path) -> int:
        """How many threads do the same thing inside these loops."""
        return self.size // threads_of(path)

    def place_in(self, threads: int, stride: int = 1) -> Size:
        """Which run of `stride` threads this one is in, within its group of `threads`."""
        if threads == stride:
            return 0
        return (self.thread if threads == self.size else self.thread % threads) // stride

    def digit(self, node: Loop) -> Size:
        """Which of the loop's groups this thread is in."""
        stride = self.size // self._groups[node]
        return self.place_in(stride * node.threads, stride)

    def combine(self, values: Values, merge: Merge, threads: int, stride: int) -> Values:
        """Merge the partial results in each group of `threads`, and give all of them the total.

        Each run of `stride` consecutive threads holds one partial result. Within a warp they meet
        by shuffles, and between warps in a buffer.
        """
        builder = self.builder
        while stride < min(threads, WARP_THREADS):
            others = [self._exchanged(value, stride) for value in values]
            values = merged(builder, merge, values, others)
            stride *= 2
        if stride == threads:
            return values
        buffers = [self._offer(value, stride) for value in values]
        first = (self.thread - self.place_in(threads)) // stride if threads < self.size else 0
        parts = [
            [self._part(buffer, first + n, v) for buffer, v in zip(buffers, values, strict=True)]
            for n in range(threads // stride)
        ]
        return reduce(partial(merged, builder, merge), parts)

    def _exchanged(self, value: Value, distance: int) -> Value:
        return self.builder.build(loop.ExchangeOp, [value], [value.ssa.type], distance=distance)[0]

    def _offer(self, value: Value, stride: int) -> SSAValue:
        """A buffer with the value of each run of `stride` threads."""
        buffer = self.builder.alloc((self.size // stride, *value.shape), value.dtype)
        buffer.name_hint = "parts"
        offset = _offset(self.place_in(self.size, stride), value)
        self.builder.when(
            self.place_in(stride), 1, lambda: self.builder.store(buffer, offset, value)
        )
        return buffer

    def _part(self, buffer: SSAValue, number: Size, like: Value) -> Value:
        return self.builder.load(buffer, _offset(number, like), like.shape)


def _offset(number: Size, tile: Value) -> Size:
    rows, lanes = tile.shape
    return (number * rows + (loop.ROW if rows > 1 else 0)) * lanes
