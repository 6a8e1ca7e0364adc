"""What matmuls and attention do alike to a product: its instruction, threads and copies."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.targets import (
    GPU_VECTOR_BYTES,
    QUAD,
    QUADS,
    SWIZZLE_ROW_BYTES,
    WARP_THREADS,
    WARPGROUP_THREADS,
    Instruction,
)
from ....dialects.te import Loop, Stage
from ....passes.analysis import copy_lanes, factors, loads_of
from ....passes.schedule import Operand, Schedule

# On tensor cores, a thread holds pairs of neighbouring columns.
PAIR = 2
# A thread without tensor cores reads so many neighbours of an operand at once.
RUN = 4

Share = tuple[int, int]
"""The indices of one thread or warp along an axis, and how many of those there are."""


@dataclass
class Product:
    """`stage[rows, columns]`, summed over `depth`. It may have further axes, such as a batch."""

    s: Schedule
    stage: Stage
    rows: str
    columns: str
    depth: str
    instruction: Instruction | None = None

    @property
    def sides(self) -> tuple[str, str]:
        return self.rows, self.columns

    @property
    def operands(self) -> tuple[Term, Term]:
        """The left and the right one, as they are stored: without casts that only widen them."""
        pair = factors(self.stage)
        assert pair is not None
        left, right = sorted(pair, key=lambda f: self.columns in terms.free_variables([f]))
        return _as_stored(left), _as_stored(right)

    def operand(self, side: str) -> Term:
        return self.operands[side == self.columns]

    @property
    def operand_type(self) -> str:
        """As the cost model calls it. "f32" also stands for whatever no tensor core can take."""
        if not (row := self._best(WARP_THREADS)):
            return "f32"
        return row.precision or ("i8" if row.operands[0].is_integer else str(row.operands[0]))

    def take_steps(self, family: str) -> None:
        """With tensor cores, unless the family is "fma"."""
        threads = {"mma": WARP_THREADS, "wgmma": WARPGROUP_THREADS}.get(family)
        self.instruction = self._best(threads) if threads else None

    def reads_transposed(self, size: int) -> bool:
        """Whether so many rows of an operand can lie along the rows of shared memory."""
        dtype = self.instruction and self.instruction.operands[0]
        return not dtype or (dtype.is_half and size * dtype.itemsize % SWIZZLE_ROW_BYTES == 0)

    def bind_threads(self, rows: Share, columns: Share) -> list[Loop]:
        """Threads take turns along an operand's rows, and take runs where those are neighbours."""
        loops: list[Loop] = []
        for side, (size, threads) in zip(self.sides, (rows, columns), strict=True):
            is_along = lies_along(self.operand(side), self.stage, side, self.depth) == side
            run, loop = math.gcd(RUN if is_along else 1, size), self.s.loop(self.stage, side)
            loops.append(interleaved(self.s, loop, side == self.rows, size, threads, run))
        return loops

    def bind_warps(self, rows: Share, columns: Share) -> list[Loop]:
        s, warps = self.s, list[Loop]()
        i, j = (s.loop(self.stage, side) for side in self.sides)
        for loop, (size, count) in ((j, columns), (i, rows)):
            if count > 1:
                warps.append(s.split(loop, size)[0])
                s.bind(warps[-1], count)
        interleaved(s, i, True, rows[0] // QUADS, QUADS, 1)
        return [*warps, i, interleaved(s, j, False, columns[0] // QUAD, QUAD, PAIR)]

    def stage_operand(self, side: str, at: Loop, sizes: Mapping[str, int], threads: int) -> None:
        """The whole block copies an operand's tile, each thread 16 bytes at a time if it can."""
        s, operand = self.s, self.operand(side)
        inner, itemsize = lies_along(operand, self.stage, side, self.depth), operand.dtype.itemsize
        if self.instruction and self.instruction.threads > WARP_THREADS:
            inner = inner if self.reads_transposed(sizes[side]) else self.depth
        outer = side if inner == self.depth else self.depth
        others = sorted(terms.free_variables([operand]) - {side, self.depth})
        # Threads read several rows at once. Only rows that start in the same bank need a pad.
        is_strided = inner == self.depth and sizes[inner] * itemsize % SWIZZLE_ROW_BYTES == 0
        pad = GPU_VECTOR_BYTES // itemsize if is_strided and not self.instruction else 0
        lanes = math.gcd(max(copy_lanes(operand, inner, self.stage), 1), sizes[inner])
        options = {"shared": True, "pad": pad, "swizzled": bool(self.instruction)}
        copy = s.pack(Operand(self.stage, operand), at, [outer, *others, inner], **options)
        across = math.gcd(sizes[inner] // lanes, threads)
        down = math.gcd(sizes[outer], threads // across)
        interleaved(s, s.loop(copy, outer), True, sizes[outer] // down, down, 1)
        s.vectorize(loop := s.loop(copy, inner), lanes)
        s.bind(loop, across)
        s.unroll(loop, sizes[inner] // lanes // across)

    def unroll_depth(self, terms_of_step: int) -> None:
        s, loop = self.s, self.s.loop(self.stage, self.depth)
        if self.instruction:
            s.vectorize(loop, terms_of_step)
            s.tensorize(self.stage, self.instruction)
        else:
            s.unroll(loop, terms_of_step)

    def _best(self, threads: int) -> Instruction | None:
        """The one for so many threads that takes the operands as they are stored."""
        types = tuple(operand.dtype for operand in self.operands)
        rows = [row for row in self.s.instructions(self.stage) if row.threads == threads]
        return next((row for row in rows if row.operands == types), None)


def interleaved(s: Schedule, loop: Loop, is_rows: bool, size: int, threads: int, run: int) -> Loop:
    (s.unroll_and_jam if is_rows else s.vectorize)(loop, size)
    s.bind(loop, threads)
    s.interleave(loop, run)
    return loop


def lies_along(operand: Term, stage: Stage, side: str, depth: str) -> str:
    """Which of an operand's two axes runs along memory."""
    across, deep = (copy_lanes(operand, axis, stage) for axis in (side, depth))
    if across != deep:
        return side if across > deep else depth
    first = dict.fromkeys(stage.all_axes, 0)

    def distance(axis: str) -> int:
        offsets = [access.offset for access in loads_of([operand], stage.bounds())]
        steps = [expr.substitute(x, first | {axis: 1}) - expr.substitute(x, first) for x in offsets]
        return sum(abs(expr.hint(step)) for step in steps if not expr.variables(step))

    return side if 0 < distance(side) < distance(depth) else depth


def _as_stored(factor: Term) -> Term:
    while isinstance(factor, terms.Cast) and terms.unconverted(factor) is not factor:
        (factor,) = factor.operands
    return factor
