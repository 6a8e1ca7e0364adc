"""The operations by which a GPU's blocks wait for each other, for one thread.

`block.py` takes every thread of every block up to each wait before any goes past it. So whatever
has not come by then would never come, and is an error.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...dialects import loop
from ...dialects.core.locations import error_at
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import spec_of, tile_shape
from ...dialects.loop.grid import GridOp
from .frame import Frame, Step
from .tiles import active_offsets

ANY_NUMBER_OF_BLOCKS = np.array(2**31 - 1, np.int64)
"""What a `loop.resident` gives."""


def grid_step(op: GridOp, sizes: Mapping[str, int]) -> Step:
    """That of a barrier is one block's arrival."""
    data = (*op.results, *op.tiles)[0]
    offsets, spec = active_offsets(op, data, sizes), spec_of(data)

    def arrive(frame: Frame) -> None:
        counter, at = frame[op.buffer], offsets(frame)
        counter.write(at, counter.read(at) + np.int32(1))

    def send(frame: Frame) -> None:
        bits = np.reshape(frame[data], tile_shape(data)).view(np.uint32)
        frame[op.buffer].write(offsets(frame), np.int64(frame[op.tiles[-1]]) << 32 | bits)

    def receive(frame: Frame) -> None:
        messages = frame[op.buffer].read(offsets(frame))
        _require_awaited(op, frame, messages >> 32)
        frame[data] = messages.astype(np.uint32).view(spec.dtype.numpy).reshape(spec.shape)

    return {loop.GridSyncOp: arrive, loop.SendOp: send, loop.ReceiveOp: receive}[type(op)]


def arrivals_check(op: loop.GridSyncOp, sizes: Mapping[str, int]) -> Step:
    """For when all the blocks have arrived. With another count, they would go early or never."""
    offsets = active_offsets(op, op.tiles[0], sizes)
    return lambda frame: _require_awaited(op, frame, frame[op.buffer].read(offsets(frame)))


def _require_awaited(op: GridOp, frame: Frame, found: Array) -> None:
    wanted = frame[op.tiles[-1]]
    if (others := found[found != wanted]).size:
        raise error_at(op, f"it waits for {wanted}, but the blocks have left {others[0]} there")
