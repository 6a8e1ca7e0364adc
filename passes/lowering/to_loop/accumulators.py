"""Reductions whose accumulators wait in memory, because kept loops stand inside a reduced one.

Such a stage becomes up to three. The first stores the identity, in copies of the kept loops. The
stage itself then merges each tile's total into that memory. A third, if it is needed, rounds the
totals or copies them out.

                                       te.for i { te.run %start }
    te.for k by 256 {                  te.for k by 256 {
      te.for i {                         te.for i {
        te.for k { te.run %z } } }         te.for k { te.run %z } } }

Where nothing reads the stage, and each element has its own place in one output, that is its memory.
"""

from __future__ import annotations

from dataclasses import replace

from ....dialects.scalar import terms
from ....dialects.scalar.terms import Source
from ....dialects.te import Kernel, Loop, Stage
from ....dialects.te.kernel import Path, placements
from ....dialects.te.legality import memory_loops


def add_accumulators(kernel: Kernel) -> dict[Stage, Stage]:
    """Returns, for each such reduction, the stage whose memory it updates."""
    starts: dict[Stage, Stage] = {}
    for stage, path in list(placements(kernel.schedule or [])):
        if loops := memory_loops(stage, path):
            around = path[: path.index(loops[0])]
            body = around[-1].body if around else kernel.schedule or []
            starts[stage], finish = _split(stage, kernel)
            at = body.index(loops[0])
            after = [_in_kept_loops(each, loops) for each in finish]
            body[at : at + 1] = [_in_kept_loops(starts[stage], loops), loops[0], *after]
    return starts


def _split(stage: Stage, kernel: Kernel) -> tuple[Stage, list[Stage]]:
    start = Stage.of(stage.axes, stage.merge().identities, "total")
    start.location, results = stage.location, stage.results
    outputs = [output.source for output in kernel.outputs_of(stage)]
    is_only_stored = outputs == results and not kernel.reads()[stage]
    is_only_stored &= not any(output.repeats for output in kernel.outputs_of(stage))
    is_wider = [r.spec for r in start.results] != [r.spec for r in results]
    finish: list[Stage] = []
    if is_wider or (outputs and not is_only_stored):
        pairs = zip(start.results, results, strict=True)
        values = [terms.cast(total[stage.index], result.spec.dtype) for total, result in pairs]
        finish.append(Stage(stage.axes, values, results, location=stage.location))
    else:
        start.results = results
    stage.results = [Source(result.spec) for result in results]
    at = kernel.stages.index(stage)
    kernel.stages[at : at + 1] = [start, stage, *finish]
    return start, finish


def _in_kept_loops(stage: Stage, loops: Path) -> Loop | Stage:
    node: Loop | Stage = stage
    for loop in reversed(loops):
        if loop.axis in stage.axes:
            node = replace(loop, body=[node], prefetches=[], unroll=1, skipping=False, pipelined=0)
    return node
