"""What a numpy index such as `x[1, ::2, None, ids]` means, worked out from the shape alone.

It is a slice, which keeps every axis, then a reshape that drops the axes of integers and adds those
of `None`, and then a gather for the index tensors, if there are any.
"""

from __future__ import annotations

from numbers import Integral
from typing import Any, NamedTuple

from ..core.sizes import expr
from ..core.sizes.expr import Expr, Shape, Size


class Selection(NamedTuple):
    starts: list[Size]
    counts: list[Size]
    steps: list[int]
    shape: list[Size]
    """After the reshape."""
    gathers: dict[int, Any]
    """The index tensors, by their axes after the reshape."""
    gathers_go_first: bool
    """numpy puts their axes first if other items part them. Integers count among them."""


def selection(shape: Shape, key: Any) -> Selection:
    """Raises a `VerifyException` for an index that numpy would refuse."""
    items: list[Any] = list(key) if isinstance(key, tuple) else [key]
    ellipses = sum(item is ... for item in items)
    spare = len(shape) - sum(item is not None and item is not ... for item in items)
    _check(ellipses <= 1, "an index can have only one ...")
    _check(spare >= 0, f"too many indices for the shape {list(shape)}")
    picks = [n for n, item in enumerate(items) if not _keeps_an_axis(item)]
    are_parted = bool(picks) and picks[-1] - picks[0] >= len(picks)
    at = next((n for n, item in enumerate(items) if item is ...), len(items))
    items[at : at + 1] = [slice(None)] * spare

    found, sizes = Selection([], [], [], [], {}, are_parted), iter(shape)
    for item in items:
        if item is None:
            found.shape.append(1)
            continue
        size = next(sizes)
        if _is_size(item):
            start, count, step = _from_front(item, size), 1, 1
            is_outside = any(isinstance(n, int) and n < 0 for n in (start, size - 1 - start))
            _check(not is_outside, f"the index {item} is out of range for an axis of {size}")
        else:
            if not isinstance(item, slice):
                found.gathers[len(found.shape)] = item
            start, count, step = _span(item if isinstance(item, slice) else slice(None), size)
            found.shape.append(count)
        found.starts.append(start)
        found.counts.append(count)
        found.steps.append(step)
    return found


def _span(item: slice, size: Size) -> tuple[Size, Size, int]:
    """The start, the count and the step. Open bounds are not clipped: each call checks them."""
    step = 1 if item.step is None else item.step
    _check(isinstance(step, Integral) and step, f"a step is an integer other than 0, not {step!r}")
    bounds = [each for each in (item.start, item.stop) if each is not None]
    _check(all(map(_is_size, bounds)), "a slice's bounds are sizes: index with a tensor instead")
    if isinstance(size, int) and not any(isinstance(each, Expr) for each in bounds):
        span = range(size)[item]
        return span.start if span else 0, len(span), span.step
    step = int(step)
    first, end = (0, size) if step > 0 else (size - 1, -1)
    start = first if item.start is None else _from_front(item.start, size)
    stop = end if item.stop is None else _from_front(item.stop, size)
    count = expr.ceildiv(stop - start if step > 0 else start - stop, abs(step))
    return start, max(count, 0) if isinstance(count, int) else count, step


def _from_front(index: Any, size: Size) -> Size:
    if isinstance(index, Expr):
        return index + size if expr.is_nonnegative(-index) else index
    return int(index) + size if index < 0 else int(index)


def _is_size(item: object) -> bool:
    return isinstance(item, Integral | Expr) and not isinstance(item, bool)


def _keeps_an_axis(item: object) -> bool:
    return item is None or item is ... or isinstance(item, slice)


def _check(condition: object, message: str) -> None:
    """A mistake here is in Python's index, and never in IR."""
    if not condition:
        raise IndexError(message)
