"""The cores that this process may use.

They are those of the calling thread, unless OpenMP has bound it. With `OMP_PROC_BIND` or
`OMP_PLACES`, GNU's runtime divides the process's cores into places as it is loaded, by PyTorch for
one, and binds the thread that loads it to the first. Every thread started from there inherits that.
The cores are then those of all the places, which lie within what `taskset` had allowed.
"""

from __future__ import annotations

import ctypes
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .quota import quota_cores


class Binding(NamedTuple):
    """A thread that has exactly the cores `bound` may use those of `free`."""

    bound: frozenset[int]
    free: frozenset[int]


def core_count() -> int:
    if sys.platform != "linux":
        return os.cpu_count() or 1
    binding = openmp_binding()
    return len(binding.free if binding else os.sched_getaffinity(0))


def usable_cores() -> int:
    """Within the CPU quota too."""
    cores = core_count()
    return min(quota_cores() or cores, cores)


def use_every_core() -> None:
    """For a new thread, which would otherwise share the place of the one that started it."""
    if binding := openmp_binding():
        with suppress(OSError):
            os.sched_setaffinity(0, binding.free)


def openmp_binding() -> Binding | None:
    """What OpenMP has done to this thread, if anything."""
    if sys.platform != "linux" or len(own := frozenset(os.sched_getaffinity(0))) == os.cpu_count():
        return None
    # Several wheels bring a copy each. Only the first to be loaded has seen all the cores.
    lists = [places for places in map(_places, _openmp_runtimes()) if places[:1] == [own]]
    free = own.union(*(place for places in lists for place in places))
    return None if free == own else Binding(own, free)


def _openmp_runtimes() -> list[ctypes.CDLL]:
    """The loaded copies of GNU's. Asking LLVM's or Intel's runtime anything would start it."""
    runtimes: list[ctypes.CDLL] = []
    with suppress(OSError):  # There may be no /proc.
        maps = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
        paths = {line[line.index("/") :] for line in maps if "/libgomp" in line}
        runtimes += (ctypes.CDLL(path, os.RTLD_NOLOAD) for path in paths)
    return [each for each in runtimes if hasattr(each, "omp_get_num_places")]


def _places(runtime: ctypes.CDLL) -> list[frozenset[int]]:
    """There are none unless it binds threads."""
    places: list[frozenset[int]] = []
    for place in range(runtime.omp_get_num_places()):
        cores = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, cores)
        places.append(frozenset(cores))
    return places
