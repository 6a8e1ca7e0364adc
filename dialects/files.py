"""The files that a model is read from: their versions, and which of them a compilation read."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple
from weakref import WeakValueDictionary


class Stamp(NamedTuple):
    """A version of a file. A program can set `modified`, but any write moves `changed` on."""

    inode: int
    size: int
    modified: int
    changed: int


_watched: ContextVar[dict[str, Stamp | None] | None] = ContextVar("watched", default=None)
_mappings: WeakValueDictionary[tuple[str, Stamp | None], mmap.mmap] = WeakValueDictionary()


def stamp_of(path: str) -> Stamp | None:
    """Times are in nanoseconds. A missing file has no stamp."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@contextmanager
def watching_reads() -> Iterator[dict[str, Stamp | None]]:
    """Collects each file that is passed to `will_read`, with its stamp at the first time."""
    stamps: dict[str, Stamp | None] = {}
    token = _watched.set(stamps)
    try:
        yield stamps
    finally:
        _watched.reset(token)


def will_read(path: str) -> None:
    """Say that the compiled model depends on this file, so that the cache can check it."""
    if (stamps := _watched.get()) is not None and path not in stamps:
        stamps[path] = stamp_of(path)


def mapped(path: str) -> mmap.mmap:
    """A whole file. A mapping holds a descriptor, so all the weights in a file share one."""
    key = path, stamp_of(path)
    if (mapping := _mappings.get(key)) is None:
        with open(path, "rb") as file:
            mapping = _mappings[key] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return mapping
