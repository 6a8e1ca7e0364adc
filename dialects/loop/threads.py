"""The threads of a GPU's block.

A GPU's block plays the part of a CPU's thread: the blocks share a `loop.parallel`, and each has its
own `loop.alloc` buffers. Every thread of a block runs the whole kernel.
"""

from __future__ import annotations

from xdsl.ir import Operation
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def

from ..core.attributes import Flag, Int
from ..core.operation import Op, require
from ..core.types.values import is_tile
from ..targets.target import KIB, MAX_BLOCK_THREADS, WARP_THREADS, Target
from .control import KernelOp
from .indexing import INDEX_TYPE


@irdl_op_definition
class ThreadOp(Op):
    """The thread's number in its block of `count`. A kernel without it has blocks of one thread.

    Threads run at their own pace, and wait for each other only at a `loop.sync`. With `lockstep`,
    the kernel runs as if all threads finished each load or store before any began the next, and
    `--place-barriers` adds the `loop.sync` that this needs. Lockstep has two limits. It does not
    hold inside a loop or a condition whose bounds depend on the thread. And it does not order the
    iterations of a loop that only repeat one address, such as `%a[%thread + %i]`: no two threads
    may write the same element that way.

    `stores_once` promises that no element of an argument is stored twice, unless the kernel also
    reads that argument. Such stores then need no barrier between them.

    %thread = loop.thread count = 256 : i64
    """

    name = "loop.thread"
    count = prop_def(Int)
    lockstep = opt_prop_def(Flag)
    stores_once = opt_prop_def(Flag)
    result = result_def()

    @property
    def is_lockstep(self) -> bool:
        return bool(self.lockstep and self.lockstep.data)

    def verify_(self) -> None:
        is_first = isinstance(self.parent_op(), KernelOp) and self.prev_op is None
        require(is_first, "it must be the first operation of a kernel")
        require(self.result.type == INDEX_TYPE, "the result must be i64")
        count = self.count.data
        is_valid = count.bit_count() == 1 and 0 < count <= MAX_BLOCK_THREADS
        require(is_valid, f"the count must be a power of two, up to {MAX_BLOCK_THREADS}")


@irdl_op_definition
class SyncOp(Op):
    """Wait until every thread of the block is here. What they wrote is then visible to all of them.

    loop.sync
    """

    name = "loop.sync"


@irdl_op_definition
class ExchangeOp(Op):
    """A warp shuffle: the tile of the thread whose number differs in the bit `distance`. Every
    thread of the block must take part.

    %other = loop.exchange %sum, distance = 16 : f32
    """

    name = "loop.exchange"
    input = operand_def()
    distance = prop_def(Int)
    result = result_def()

    def verify_(self) -> None:
        require(is_tile(self.input), "expected a scalar or a tile")
        require(self.result.type == self.input.type, f"the result type must be {self.input.type}")
        distance, limit = self.distance.data, min(block_threads(self), WARP_THREADS)
        is_valid = distance.bit_count() == 1 and 0 < distance < limit
        require(is_valid, f"the distance must be a power of two below {limit}")


def block_threads(op: Operation | None) -> int:
    """The threads in a block of the kernel that `op` is, or is in."""
    while op is not None and not isinstance(op, KernelOp):
        op = op.parent_op()
    first = op and op.block.first_op
    return first.count.data if isinstance(first, ThreadOp) else 1


def shared_memory_bytes(target: Target) -> int:
    """How much shared memory a block may use. PTX for sm_80 also runs on the small sm_86."""
    return (227 if target.has("sm_90") else 99) * KIB
