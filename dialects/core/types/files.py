"""The files that a model is read from: their versions, and which of them a compilation read."""

from __future__ import annotations

import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple
from weakref import WeakValueDictionary

from ....errors import BrazeError

_SECOND = 10**9
# The clock that dates files moves in ticks, at least 100 a second on Linux. A file system that
# keeps whole seconds may keep only every other one.
_TICK, _COARSE_TICK = _SECOND // 100, 2 * _SECOND


class Stamp(NamedTuple):
    """Identifies a version of a file, by its `stat`.

    A program can set the `modified` time back, but every write also updates `changed`.
    """

    inode: int
    size: int
    modified: int
    changed: int

    @property
    def is_coarse(self) -> bool:
        """Whether its file system seems to keep whole seconds."""
        return self.changed % _SECOND == 0

    @property
    def tick(self) -> int:
        """A write within so many nanoseconds of `changed` may leave the stamp as it is."""
        return _COARSE_TICK if self.is_coarse else _TICK


_watched: ContextVar[dict[str, Stamp | None] | None] = ContextVar("watched", default=None)
_mappings: WeakValueDictionary[tuple[str, Stamp | None], mmap.mmap] = WeakValueDictionary()


def stamp_of(path: str) -> Stamp | None:
    """Times are in nanoseconds. A missing file has no stamp."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def settled_stamp(path: str) -> Stamp | None:
    """A stamp that any later write is sure to change. For a new file, that takes a short wait."""
    stamp = stamp_of(path)
    if stamp and 0 <= (age := time.time_ns() - stamp.changed) < stamp.tick:
        time.sleep((stamp.tick - age) / _SECOND)
    return stamp


def changed_error(path: str) -> BrazeError:
    return BrazeError(f"{path}: the file has changed since the model was read; read it again")


@contextmanager
def watching_reads() -> Iterator[dict[str, Stamp | None]]:
    """Collects each file that is passed to `will_read`, with its first stamp. Watches can nest."""
    stamps: dict[str, Stamp | None] = {}
    token = _watched.set(stamps)
    try:
        yield stamps
    finally:
        _watched.reset(token)
        if (outer := _watched.get()) is not None:
            outer.update(stamps | outer)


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
