"""Further versions of a kernel, of which each call takes one by its sizes."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import TypeVar

from ....dialects.core.sizes import expr, likely
from ....dialects.core.sizes.expr import Size
from ....dialects.te.convert import reread
from ...te.padding import lay_out_padding
from .nest import LoopNest, Version, require

S = TypeVar("S", bound=LoopNest)


def specialize(s: S, size: Size, below: int, scheduler: Callable[[S], object]) -> None:
    """Give the calls in which `size < below` a version of the kernel with a schedule of its own.

        graph.call @k0(%x)        graph.if @n < 16 { graph.call @k0_0(%x) }
                                  else { graph.call @k0(%x) }

    `scheduler` gets the kernel as the pass got it, and estimates then take `size` to be that
    short. The loops of `s` stay as they are. A call takes the first version that it fits, so start
    with the shortest. A version is dropped if no call could take it, if it comes out like the next,
    or if it is asked for inside another. A step of a scan, or a call between an update's kernel and
    the update, keeps to the general version.
    """
    start = max((each.below for each in s._versions if each.size == size), default=1)
    is_open = isinstance(size, expr.Expr) and size.symbols and not size.variables
    _require(is_open, f"expected an open size, such as the extent of an axis, not {size!r}")
    _require(type(below) is int and below > 1, "the bound must be an integer above 1")
    _require(callable(scheduler), "expected a function that takes a Schedule")
    if below <= start:
        return
    kernel, is_plain = reread(s._given), s._given.schedule is None
    pairs = zip(s._given.arguments, kernel.arguments, strict=True)
    constants = [new for old, new in pairs if old in s.constants]
    setting = s.precision, s.weight_bytes, s.runs_once, s.share, lambda: False
    with likely.assuming({**likely.assumed(), **_ranges(size, start, below)}):
        if is_plain and not s.target.is_gpu:
            lay_out_padding(kernel)
        scheduler(short := type(s)(kernel, s.target, constants, *setting))
    _require(short.is_changed, "the function applied no primitive")
    s._versions.append(Version(size, below, short.kernel))


def _require(condition: object, reason: str) -> None:
    require(condition, f"specialize: {reason}")


def _ranges(size: Size, start: int, stop: int) -> likely.Ranges:
    """Where each open size, with the others at their least, puts `size` in this range."""
    least = {name: likely.likely_extents(name)[0] for name in expr.symbols(size)}

    def at(sizes: Mapping[str, int]) -> int:
        """Unlike `likely.value_at`, it is 0 where a window does not fit."""
        return expr.hint(expr.substitute(size, sizes, of_symbols=True))

    def reaching(name: str, bound: int) -> int:
        values = range(max(likely.likely_extents(name)[-1], likely.LONG_EXTENT))
        return bisect_left(values, bound, least[name], key=lambda n: at(least | {name: n}))

    lows = {name: reaching(name, start) for name in least}
    return {name: (low, max(reaching(name, stop) - 1, low)) for name, low in lows.items()}
