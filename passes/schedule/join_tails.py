"""Keeping the processor busy in a tail of few rows."""

from __future__ import annotations

from ...dialects.te import Loop, loops_in
from . import Schedule, kernel_pass


@kernel_pass("join-tails", scheduled=True)
def JoinTails(s: Schedule) -> None:
    """Let neighbouring reductions share one loop in the tails of a tile's rows.

        te.for i rows 6 tails [1, 2] {     te.for i rows 6 tails [1, 2] joined {
          te.for k { te.run %input }         te.for k { te.run %input }
          te.for k { te.run %forget }        te.for k { te.run %forget }

    A single row has too few accumulators to hide the time that a multiply-add takes, and leaves
    registers for those of the other reductions.
    """
    for loop in loops_in(s.body()):
        has_several = sum(isinstance(node, Loop) for node in loop.body) > 1
        if loop.tails and loop.kind == "rows" and has_several:
            s.tails(loop, loop.tails, joined=True, streaming=loop.streaming)
