"""Kernels that take longer to compile than they will ever run, and so get less code."""

from __future__ import annotations

from dataclasses import replace

from ....dialects import expr
from ....dialects.te import Stage
from ....passes.analysis import factors, work
from ....passes.schedule import Schedule

# A hundred kernels with this share do 3% of the work together, so their speed hardly shows.
MAX_COLD_SHARE = 3e-4
# With so few registers, a tile has one or two vectors.
COLD_REGISTERS = 2
# Small tiles compile in a third less time. That is more than they cost in light work, run once.
INIT_REGISTERS = 8
# A square tile that transposes has half the rows, and so half the code, at half the width.
SMALL_VECTOR_BITS = 256
# Work is light up to so many operations for each element, and so many in all.
MAX_LIGHT_COST = 4
MAX_LIGHT_WORK = 1 << 27


def is_cold(s: Schedule) -> bool:
    return not s.runs_once and s.share() < MAX_COLD_SHARE


def prefer_small_tiles(s: Schedule) -> None:
    """Let the scheduler see a smaller processor, if speed matters little."""
    if s.runs_once and all(map(_is_light, s.stages)):
        registers = INIT_REGISTERS
    elif is_cold(s) and not any(map(factors, s.stages)):
        registers = COLD_REGISTERS
    else:
        return
    bits = min(s.target.vector_bits, SMALL_VECTOR_BITS)
    s.target = replace(s.target, vector_bits=bits, registers=registers)


def _is_light(stage: Stage) -> bool:
    elements = expr.hint(expr.product(stage.all_axes.values()))
    return work(stage) <= min(MAX_LIGHT_COST * elements, MAX_LIGHT_WORK)
