"""The value of each `$NAME` in the `.ll` files. Times are in nanoseconds."""

from __future__ import annotations

import time

from .. import storage
from ..program import Frame

FRAME_ERROR = Frame.ERROR.value
FRAME_POLL = Frame.POLL.value
FRAME_CALLER = Frame.CALLER.value
FRAME_BUFFERS = Frame.BUFFERS.value

# The default floating-point mode rounds to nearest, keeps denormals and traps on nothing. The
# controls are all of its bits but those that only record exceptions.
BY_ARCHITECTURE: dict[str, dict[str, object]] = {
    "x86_64": {
        "PAUSE": "@llvm.x86.sse2.pause()",
        "DEFAULT_FLOAT_MODE": 0x1F80,
        "FLOAT_CONTROLS": ~0x3F,
    },
    "aarch64": {
        # Arm's `yield` takes no time at all, and an instruction barrier about what `pause` does.
        "PAUSE": "@llvm.aarch64.isb(i32 15)",
        "DEFAULT_FLOAT_MODE": 0,
        "FLOAT_CONTROLS": ~0,
    },
}

# clock.ll

CLOCK_MONOTONIC = time.CLOCK_MONOTONIC
MS = 1_000_000
SECOND = 1000 * MS

# pool.ll

MAX_THREADS = 256
MAILBOX_BYTES = 256
# Above any number of threads, so that one word can hold both that and the count of barriers.
PHASE_STEP = 2 * MAX_THREADS
# A waiting thread offers its core to others after this many pauses, which is about 5 microseconds.
PAUSES_PER_YIELD = 256
# A worker sleeps after about a millisecond without work. Waking it takes 50 microseconds or more.
PAUSES_BEFORE_SLEEP = 128 * PAUSES_PER_YIELD

# stealing.ll

# A range of iterations is one word: `first << RANGE_BITS | stop`.
RANGE_BITS = 24
RANGE_MASK = (1 << RANGE_BITS) - 1
LOOP_STEP = 1 << 2 * RANGE_BITS
RANGES_BYTES = MAX_THREADS * 16 * 8
# Passed in place of a range, to go on with the same loop.
NEXT = -1
# The count of loops stops at this word, whose range is empty, and the thread then keeps to its own
# iterations. If the count wrapped, a thread far ahead would take another's loop for its own.
SPENT = -1
# A thread takes one part in this many of what is left, rounded up. That needs few atomic
# operations, and leaves only a short wait for the last piece.
SHARE = 8
SHARE_ROUNDING = SHARE - 1

# oversubscription.ll

# If yielding the core takes longer than this, another thread ran on it.
ACCEPTED_YIELD = MS // 10
# The debt of lost time from which the machine counts as crowded. It is a few time slices, so that
# a brief interruption changes nothing.
PATIENCE = 6 * MS
# Threads stay away this long at first, and twice as long whenever they come back to a crowd.
SHORTEST_LEAVE = 20 * MS
LONGEST_LEAVE = 32 * SHORTEST_LEAVE
# A crowd that shows within this time of their return counts as the same crowd.
SAME_CROWD = 200 * MS

# unbinding.ll

# Linux is built for at most 8,192 cores.
CORE_MASK_BYTES = 1024

# shim.ll

# Nothing ran, because the inputs are not exactly what the plan expects.
UNFIT = -1
# Try again: another call is using the plan's scratch memory.
BUSY = -2
ALIGNMENT = storage.ALIGNMENT
# From the C interfaces of Python and numpy.
BYTES_BEFORE_TYPE = object.__basicsize__ - 8
METH_FASTCALL = 0x80
CONTIGUOUS_AND_ALIGNED = 0x101
WRITABLE = 0x400

# signals.ll

# In the frame's error word: a handler raised, and its exception is set.
RAISED = -1
# In the frame's error word: a handler forked, and this is the child, which has no workers.
# The shim gives it too, and the call must then be made again.
FORKED = -3
# Getting the GIL from a busy thread takes 5 ms, so asking more often would slow a run down.
SIGNAL_PERIOD = 200 * MS
