"""The memory of a running model: aligned blocks, and large outputs that reuse them."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import BrazeError

ALIGNMENT = 64
"""A cache line, and the widest register."""

RECYCLED_BYTES = 128 * 1024
"""From this size on, malloc may return memory to the system, to be faulted in again next call."""

# `y = model(x)` in a loop still holds the last result while the next is made.
_BLOCKS_KEPT = 2
# Up to this size a constant is worth copying, so that its vectors do not straddle cache lines.
_COPIED_BYTES = 256 * 1024

Block = NDArray[np.uint8]


def round_up(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def address(array: NDArray[Any]) -> int:
    return array.ctypes.data


def new_block(nbytes: int) -> Block:
    """Aligned, and zero without being touched."""
    try:
        whole = np.zeros(nbytes + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise BrazeError(f"the model needs {nbytes} bytes at once, and cannot get them") from None
    start = -address(whole) % ALIGNMENT
    return whole[start : start + nbytes]


def static_storage(static: NDArray[Any] | int) -> NDArray[Any]:
    """The memory of a constant or a global. Large constants stay where they are, if they can."""
    if isinstance(static, int):
        return new_block(static)
    if static.flags.aligned and static.nbytes > _COPIED_BYTES:
        return static
    block = new_block(static.nbytes)
    block[:] = static.view(np.uint8)
    return block


class Recycler:
    """Makes one output's arrays, in the memory of earlier ones that nothing refers to any more."""

    def __init__(self) -> None:
        self._blocks = [new_block(0) for _ in range(_BLOCKS_KEPT)]

    def new_array(self, shape: tuple[int, ...], dtype: np.dtype[Any], nbytes: int) -> NDArray[Any]:
        for place in range(_BLOCKS_KEPT):
            block, references = _claim(self._blocks, place)
            # A small result must not keep a much larger block alive.
            if references == _UNUSED and nbytes <= block.size <= 2 * nbytes:
                break
        else:
            block = new_block(nbytes)
            self._blocks = [block, *self._blocks[:-1]]
        return np.ndarray(shape, dtype, block)


def _claim(blocks: list[Block], place: int) -> tuple[Block, int]:
    """Count the references only after taking one, so that two threads cannot both find it unused.

    Every view of a block refers to the block or to its base.
    """
    block = blocks[place]
    return block, sys.getrefcount(block) + sys.getrefcount(block.base)


_UNUSED = _claim([new_block(0)], 0)[1]
