"""`typical=`: the values that open sizes usually have."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.open_sizes import data_sizes
from ...errors import BrazeError
from ..rewriting.base import Pass

_ESCAPES = {ord(mark): f"%{ord(mark):X}" for mark in ",%"}
# No choice differs beyond this, and the step of a loop must fit 32 bits.
_LARGEST = 2**30


@dataclass(frozen=True)
class TypicalSizes(Pass):
    """Record the values that open sizes usually have, for the estimates of the passes after it.

        builtin.module {

    becomes, with `sizes=batch=1,samples=16000..160000`,

        builtin.module attributes {braze.typical = {batch = #braze.ints<[1, 1]>, samples = ...}} {

    `typical=` puts this pass first. Layouts, fusion and schedules are then chosen for these values.
    The code still takes any other, and may only be slower there.
    """

    name = "typical-sizes"

    sizes: tuple[str, ...] = ()
    """Each is `NAME=VALUE` or `NAME=LOW..HIGH`. In a name, write `,` and `%` as `%2C` and `%25`."""

    @staticmethod
    def of(sizes: Mapping[str, int | tuple[int, int]]) -> TypicalSizes:
        values = ("..".join(map(str, x)) if isinstance(x, tuple) else x for x in sizes.values())
        names = (name.translate(_ESCAPES) for name in sizes)
        return TypicalSizes(tuple(f"{n}={x}" for n, x in zip(names, values, strict=True)))

    def run(self, module: ModuleOp) -> None:
        main, ranges = program.main_function(module), dict(map(_read, self.sizes))
        known = expr.symbols(*[n for port in program.signature(main)[0] for n in port.spec.shape])
        known = sorted(known.union(data_sizes(main)))
        for name in ranges:
            if name not in known:
                listed = f"the open sizes are {', '.join(known)}" if known else "no size is open"
                raise BrazeError(f"a typical size is given for {name!r}, but {listed}")
        program.set_typical_sizes(module, {**program.typical_sizes(module), **ranges})


def _read(text: str) -> tuple[str, tuple[int, int]]:
    if not (match := re.fullmatch(r"(.+)=([0-9]{1,40})(?:\.\.([0-9]{1,40}))?", text, re.DOTALL)):
        raise BrazeError(f"a typical size is NAME=VALUE or NAME=LOW..HIGH, not {text!r}")
    name, low, high = unquote(match[1]), int(match[2]), int(match[3] or match[2])
    if low > high:
        raise BrazeError(f"the typical size of {name!r} must rise, and not go from {low} to {high}")
    return name, (min(low, _LARGEST), min(high, _LARGEST))
