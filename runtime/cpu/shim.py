"""Loading `native/shim.ll`, the function that calls a model, and writing the plans it reads."""

from __future__ import annotations

import ctypes
import math
import os
import threading
from array import array
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy._core import _multiarray_umath  # pyright: ignore[reportAttributeAccessIssue]

from ..destinations import Offer
from . import jit
from .native import shim_text
from .processors import host_processor
from .program import Frame

_NUMPY_API = {"PyArray_NewFromDescr": 94, "PyArray_EquivTypes": 182, "PyArray_SetBaseObject": 282}
"""Places in numpy's table of C functions, which are part of its ABI."""

_HEADER_WORDS = 8
"""Those of a plan before its frame."""


class Launch(Protocol):
    def __call__(self, plan: Plan, inputs: object, offer: Offer = None, /) -> list[Any] | int: ...


class Slot(NamedTuple):
    """An array that a plan takes or gives."""

    key: object
    """An input's name. For an output, a function that makes it, or `None` to let the shim do so."""
    dtype: np.dtype[Any]
    shape: Sequence[int]
    place: int
    """Among the frame's buffers."""


class Plan(bytes):
    """All about a call with fixed sizes, as the table that `launch` reads."""

    sizes: Mapping[str, int]
    _owners: object

    def __new__(
        cls,
        *,
        sizes: Mapping[str, int],
        entry: int,
        pool: int,
        threads: int,
        lock: int,
        frame: Sequence[int],
        inputs: Sequence[Slot],
        outputs: Sequence[Slot],
        owners: object,
        state: array[int] | None = None,
    ) -> Self:
        """`lock` is the address of a word that is 1 while the frame's scratch memory is in use,
        and `owners` holds whatever an address here points into. `state` has a word for each of the
        frame's buffers, and gives the addresses of those that have no slot."""
        slots = [*inputs, *outputs]
        shapes = [array("q", slot.shape) for slot in slots]
        words = [entry, pool, threads, lock, len(inputs), len(outputs)]
        words += [len(slots), 0] if state is None else state.buffer_info()[::-1]
        words += frame
        for slot, shape in zip(slots, shapes, strict=True):
            words += [id(slot.key), id(slot.dtype), len(shape), shape.buffer_info()[0], slot.place]
            words.append(math.prod(shape) * slot.dtype.itemsize if slot.key is None else 0)
        plan = super().__new__(cls, array("Q", words))
        plan.sizes = sizes
        plan._owners = owners, slots, shapes, state
        return plan

    def with_sizes(self, sizes: Mapping[str, int], table: array[int]) -> Plan:
        """A copy for other sizes, at which the slots and the scratch memory are still right."""
        words = array("Q", self)
        words[_HEADER_WORDS + Frame.SIZES] = table.buffer_info()[0]
        plan = bytes.__new__(Plan, words)
        plan.sizes, plan._owners = sizes, (self, table)
        return plan


@cache
def launcher() -> Launch:
    pointer, instance = ctypes.c_void_p, ctypes.py_object
    open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(pointer), instance, pointer)
    table = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(
        _multiarray_umath._ARRAY_API, None
    )
    imports = {name: table[place] for name, place in _NUMPY_API.items()}
    imports |= {"ndarray": id(np.ndarray), "dict": id(dict), "None": id(None)}
    imports["main_thread"] = ctypes.addressof(_main_thread())
    library = jit.load_for_good(shim_text(host_processor().arch), ["method"], imports)
    new_function = ctypes.PYFUNCTYPE(instance, pointer, pointer, pointer)
    return new_function(("PyCFunction_NewEx", ctypes.pythonapi))(library["method"], None, None)


@cache
def _main_thread() -> ctypes.c_ulong:
    """The `pthread_t` of the one thread in which Python runs signal handlers."""
    thread = ctypes.c_ulong(threading.main_thread().ident or 0)
    os.register_at_fork(after_in_child=lambda: setattr(thread, "value", threading.get_ident()))
    return thread
