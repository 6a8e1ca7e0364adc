"""The memory of a running model: aligned blocks, and large outputs that reuse them."""

from __future__ import annotations

import mmap
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..capacities import OutOfMemory

ALIGNMENT = 64
"""A cache line, and the widest register."""

RECYCLED_BYTES = 128 * 1024
"""From this size on, malloc may return memory to the system, to be faulted in again next call."""

# `y = model(x)` in a loop still holds the last result while the next is made.
_BLOCKS_KEPT = 2

HUGE_PAGE = 2 * 2**20
# From this size on a block gets whole huge pages, though that may take four times the memory.
HUGE_FROM = HUGE_PAGE // 4

Block = NDArray[np.uint8]


def round_up(nbytes: int, multiple: int = ALIGNMENT) -> int:
    return -(-nbytes // multiple) * multiple


def address(array: NDArray[Any]) -> int:
    return array.ctypes.data


def new_block(nbytes: int) -> Block:
    """Aligned, and zero without being touched."""
    with allocating(nbytes):
        whole = np.zeros(nbytes + ALIGNMENT, np.uint8)
    return _aligned(whole, ALIGNMENT, nbytes)


def lasting_block(nbytes: int) -> Block:
    """A block for weights or an arena: a large one is in huge pages, where the system has them.

    Weights are streamed, so small pages would miss the TLB all the time. A spare page follows,
    so that a prefetch past the end finds memory.
    """
    if nbytes < HUGE_FROM or not hasattr(mmap, "MADV_HUGEPAGE"):
        return new_block(nbytes + mmap.PAGESIZE)[:nbytes]
    with allocating(nbytes):
        return block_in(huge_pages(nbytes), nbytes)


def mapped_bytes(nbytes: int) -> int:
    """Of the mapping for a block, with its spare page and with room to align it."""
    return round_up(nbytes + mmap.PAGESIZE, HUGE_PAGE) + HUGE_PAGE


def huge_pages(nbytes: int) -> mmap.mmap:
    pages = mmap.mmap(-1, mapped_bytes(nbytes), mmap.MAP_PRIVATE)
    with suppress(OSError):  # A kernel may be built without them.
        pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


def block_in(pages: mmap.mmap, nbytes: int) -> Block:
    return _aligned(np.frombuffer(pages, np.uint8), HUGE_PAGE, nbytes)


@contextmanager
def allocating(nbytes: int) -> Iterator[None]:
    try:
        yield
    except (MemoryError, OSError, OverflowError, ValueError):
        raise OutOfMemory(f"the model needs {nbytes} bytes at once, and cannot get them") from None


def _aligned(whole: Block, alignment: int, nbytes: int) -> Block:
    start = -address(whole) % alignment
    return whole[start : start + nbytes]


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
