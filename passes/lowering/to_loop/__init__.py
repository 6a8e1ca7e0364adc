"""From scheduled te kernels to loops over buffers."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import Rewriter

from ....dialects import graph, loop, te
from ....dialects.core import program
from ....dialects.core.locations import error_at
from ....dialects.targets.target import has_target, is_for_gpu
from ...rewriting.base import Pass
from .functions import lower_function
from .gpu import lower_block_kernel, uses_threads
from .nest import lower_kernel


@dataclass(frozen=True)
class LowerToLoop(Pass):
    """Write out each kernel's schedule as loops over register tiles, and give tensors buffers.

        te.for i lanes 16 { te.run %y }    loop.for %i = 0 to 6 {
                                             %0 = loop.load %x[%i * 16] : vector<1x16xf32>
                                             ...
                                           }
                                           %1 = loop.load %x[96] : vector<1x4xf32>

    It decides nothing: tails, masks, gathers and scratch buffers all follow from the schedule.
    """

    name = "lower-to-loop"

    def run(self, module: ModuleOp) -> None:
        if program.level_of(module) == "loop":
            return
        for op in list(module.ops):
            if isinstance(op, graph.KernelOp):
                raise error_at(op, "run --lower-to-te first")
            if isinstance(op, te.KernelOp):
                if not op.is_scheduled:
                    raise error_at(op, "the kernel has no schedule; run --schedule first")
                Rewriter.replace_op(op, _lowered(op, module))
        for function in program.functions(module):
            Rewriter.replace_op(function, lower_function(function))


def _lowered(op: te.KernelOp, module: ModuleOp) -> loop.KernelOp:
    kernel = op.read()
    if not uses_threads(kernel):
        return lower_kernel(kernel)
    if has_target(module) and not is_for_gpu(module):
        raise error_at(op, "the schedule has `threads` or `shared` loops, which need a GPU target")
    return lower_block_kernel(kernel)
