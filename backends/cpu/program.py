"""A compiled model as plain data, and the convention by which its code is called.

An entry point is `void entry(int64_t *frame, int64_t thread, int64_t threads)`, and each of the
threads calls it with the same frame.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

from ...dialects.expr import Size
from ..signature import Signature
from .processors import Processor


class Frame(IntEnum):
    """The words of a frame."""

    ERROR = 0
    """Starts as 0. A failed requirement leaves its message's number, counting from 1."""
    ARENA = 1
    PRIVATE = 2
    """Thread 0's private area. The others follow, `PRIVATE_BYTES` apart."""
    PRIVATE_BYTES = 3
    STATICS = 4
    """A table with the address of each constant and global."""
    BARRIER = 5
    """A `void barrier(int64_t threads)`, called only if there are several threads."""
    SIZES = 6
    """A table with the value of each open size."""
    BUFFERS = 7
    """From here on, the address of each input and then of each output."""


@dataclass(frozen=True)
class Entry:
    """`@main` or `@init`, with all that it calls."""

    symbol: str
    is_parallel: bool
    calls: int
    arena_ends: Sequence[Size]
    """Where its buffers end, in bytes. The arena must hold the greatest."""
    private_ends: Sequence[Size]
    statics: frozenset[int]
    """The constants and globals that it uses."""


@dataclass(frozen=True)
class Program:
    processor: Processor
    object_code: bytes
    signature: Signature
    main: Entry
    init: Entry | None
    statics: Sequence[NDArray[Any] | int]
    """A constant's elements, or a global's size in bytes."""
    symbols: Sequence[str]
    messages: Sequence[str]
