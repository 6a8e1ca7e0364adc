"""From scheduled te kernels to loops over buffers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import Rewriter

from ....dialects import graph, te
from ....dialects.core import program
from ....dialects.core.locations import error_at
from ....dialects.targets.target import has_target, target_of
from ....dialects.te.target_legality import check_target, uses_threads
from ...rewriting.base import Pass
from ...rewriting.kernels import Names
from .functions import lower_function
from .gpu import BlockNest, BlockStages
from .nest import Nest
from .phases import Phases
from .stages import Stages


@dataclass(frozen=True)
class LowerToLoop(Pass):
    """Write out each kernel's schedule as loops over register tiles, and give tensors buffers.

        te.for i lanes 16 { te.run %y }    loop.for %i = 0 to 6 {
                                             %0 = loop.load %x[%i * 16] : vector<1x16xf32>
                                             ...
                                           }
                                           %1 = loop.load %x[96] : vector<1x4xf32>

    It decides nothing: tails, masks, gathers, halos and scratch buffers all follow from the
    schedule. A kernel whose parallel loops wait for each other becomes several. A GPU's kernel is
    left in `lockstep`, for `--place-barriers`.
    """

    name = "lower-to-loop"

    def run(self, module: ModuleOp) -> None:
        if program.level_of(module) == "loop":
            return
        names, phased = Names(module), dict[str, Phases]()
        for op in list(module.ops):
            if isinstance(op, graph.KernelOp):
                raise error_at(op, "run --lower-to-te first")
            if isinstance(op, te.KernelOp):
                nest = _lowered(op, module, names)
                Rewriter.replace_op(op, nest.phases.kernels if nest.phases else [nest.stages.op])
                phased |= {op.symbol_name: nest.phases} if nest.phases else {}
        for function in program.functions(module):
            Rewriter.replace_op(function, lower_function(function, phased))


def _lowered(op: te.KernelOp, module: ModuleOp, names: Names) -> Nest:
    if not op.is_scheduled:
        raise error_at(op, "the kernel has no schedule; run --schedule first")
    kernel, new_name = op.read(), partial(names.fresh, f"{op.symbol_name}_")
    if has_target(module):
        check_target(kernel, target_of(module))
    if uses_threads(kernel):
        nest = BlockNest(BlockStages(kernel), new_name)
    else:
        nest = Nest(Stages(kernel), new_name)
    nest.write_body(nest.stages.kernel.schedule or [])
    return nest
