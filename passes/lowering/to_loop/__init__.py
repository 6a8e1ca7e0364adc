"""From scheduled te kernels to loops over buffers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from ....dialects import graph, te
from ....dialects.core import program
from ....dialects.core.attributes import Symbol
from ....dialects.core.locations import error_at
from ....dialects.targets.target import has_target, target_of
from ....dialects.te.target_legality import check_target, uses_threads
from ...rewriting.base import Pass
from ...rewriting.in_place import in_place
from ...rewriting.kernels import Names, call_sites
from ...schedule.default import DefaultSchedule
from ..bufferize import Bufferize
from ..bufferize.checking import check_in_place
from .functions import lower_function
from .gpu import PipelinedNest, WarpStages
from .nest import Nest
from .phases import Phases
from .stages import Stages
from .updates import Variant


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
    left in `lockstep`, for `--place-barriers`. A kernel whose result is an update stores it in its
    box, and a scatter that is `in_place` loses its copy.
    """

    name = "lower-to-loop"

    def run(self, module: ModuleOp) -> None:
        if program.level_of(module) == "loop":
            return
        for op in module.ops:
            if isinstance(op, graph.KernelOp):
                raise error_at(op, "run --lower-to-te first")
        ops = [op for each in program.functions(module) for op in program.statements(each)]
        if any(isinstance(op, graph.UpdateSliceOp) and not in_place(op) for op in ops):
            # Importers make updates, and a user's own list of passes need not know of that.
            Bufferize().run(module)
            if has_target(module):
                DefaultSchedule().run(module)  # for the copies
        check_in_place(module)
        names, sites, phased = Names(module), call_sites(module), dict[str, Phases]()
        for op in [op for op in module.ops if isinstance(op, te.KernelOp)]:
            lowered: list[Operation] = []
            for variant, name in _variants(op.symbol_name, sites[op.symbol_name], names).items():
                nest = _lowered(op, variant, name, module, names)
                lowered += nest.phases.kernels if nest.phases else [nest.stages.op]
                phased |= {name: nest.phases} if nest.phases else {}
            Rewriter.replace_op(op, lowered)
        for function in program.functions(module):
            Rewriter.replace_op(function, lower_function(function, phased))


def _variants(kernel: str, calls: list[graph.CallOp], names: Names) -> dict[Variant, str]:
    """Name each way in which a kernel is wanted, and point the calls at theirs."""
    found: dict[Variant, str] = {}
    for call in calls:
        if (variant := Variant.of(call)) not in found:
            found[variant] = names.fresh(f"{kernel}_") if found else kernel
        call.symbol = Symbol(found[variant])
    return found or {Variant(): kernel}


def _lowered(op: te.KernelOp, variant: Variant, name: str, module: ModuleOp, names: Names) -> Nest:
    if not op.is_scheduled:
        raise error_at(op, "the kernel has no schedule; run --schedule first")
    kernel = op.peek() if variant == Variant() else op.read()
    new_name = partial(names.fresh, f"{name}_")
    if has_target(module):
        check_target(kernel, target_of(module))
    kernel.name, is_for_block = name, uses_threads(kernel)
    variant.apply(kernel)
    if is_for_block:
        nest = PipelinedNest(WarpStages(kernel), new_name)
    else:
        nest = Nest(Stages(kernel), new_name)
    nest.write_body(nest.stages.kernel.schedule or [])
    return nest
