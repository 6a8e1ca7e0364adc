"""Where the values of a loop lie in each step.

A carried value has a buffer of two halves. Step `t` reads half `t mod 2` and writes the other, so
no step copies anything, and no thread overwrites what another still reads. One that the loop
updates `in_place` stays in the buffer of its initial value.
"""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.sizes.expr_syntax import slot
from ....dialects.core.types.spec import Spec
from ....dialects.core.types.values import spec_of
from ....dialects.targets.target import CACHE_LINE_BYTES

STEP = slot(0)
"""In an offset, the loop's counter."""


class Halves(NamedTuple):
    """The buffer of a carried value."""

    spec: Spec

    @staticmethod
    def of(spec: Spec) -> Halves:
        """Each half starts on a cache line, as every other buffer does."""
        padding = expr.mod(-spec.size, CACHE_LINE_BYTES // spec.dtype.itemsize)
        return Halves(spec._replace(shape=(2, spec.size + padding)))

    def offset_after(self, steps: Size) -> Size:
        return expr.mod(steps, 2) * self.spec.shape[1]


def slice_offset(scan: graph.ScanOp, part: SSAValue) -> Size:
    """Where this step's slice lies in a scanned tensor or a stack."""
    position = scan.steps.data - 1 - STEP if scan.is_reversed else STEP
    return position * spec_of(part).size
