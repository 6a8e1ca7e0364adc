"""Running a module of any level, with numpy or, where that would be slow, as native code."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import irdl_op_definition
from xdsl.rewriter import InsertPoint, Rewriter

from ...backends import cpu, reference
from ...dialects import graph, loop, te
from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr_syntax import slot
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import spec_of
from ...dialects.targets.instructions import Instruction
from ...dialects.targets.rows import find_instruction
from ...dialects.targets.target import has_target, is_for_gpu, target_of
from ...errors import BrazeError
from ...passes.rewriting.base import Pass
from ...passes.rewriting.rules import erase
from .. import api
from ..interface import Run
from ..isolation import import_compiler, isolated
from ..pipeline import Pipeline
from ..targets import SIMULATOR, runs_here
from .inputs import Inputs

Outcome = list[Array] | BrazeError
Runner = Callable[[ModuleOp, Sequence[Inputs]], list[Outcome]]

# The te and loop evaluators take about a second for a module whose tensors hold this many
# elements. Larger modules are compiled from where they stand.
_MOST_ELEMENTS_TO_INTERPRET = 1 << 16

# The evaluator takes a GPU's threads one by one, and the simulator many at a time.
_MOST_GPU_ELEMENTS_TO_INTERPRET = 1 << 8

# Made-up inputs, or a wrong pass, can keep a loop from ever meeting its condition.
_MOST_WHILE_STEPS = 10_000
_ENDLESS = f"a loop has not ended after {_MOST_WHILE_STEPS} steps"


def interpret(module: ModuleOp, samples: Sequence[Inputs]) -> list[Outcome]:
    return outcomes(lambda inputs: reference.evaluate(_bounded(module), inputs), samples)


def run_natively(module: ModuleOp, samples: Sequence[Inputs]) -> list[Outcome]:
    """In another process, which a stray address may end. A GPU's code runs in the simulator."""
    if program.level_of(module) == "te" and (is_for_gpu(module) or not can_run(module)):
        module = _for_this_machine(module)
    target = SIMULATOR if is_for_gpu(module) else None
    passes = Pipeline.default()
    if not can_run(module, instructions_in(module)):
        passes = passes.insert_after("lower-to-loop", "expand-instructions")
    passes = Pipeline(*passes, _BoundLoops())
    import_compiler(passes)
    build = partial(api.compile, module, target=target, pipeline=passes)
    try:
        return isolated(lambda: outcomes(build().run, samples))
    except BrazeError as error:
        return [error for _ in samples]


def can_run(module: ModuleOp, using: Collection[Instruction] = ()) -> bool:
    """Whether this machine, or the simulator, runs its native code, with these instructions."""
    target = target_of(module) if has_target(module) else cpu.host_target()
    return not any(map(target.why_not, using)) and (target.is_gpu or runs_here(target, using))


def instructions_in(module: ModuleOp) -> dict[Instruction, Operation]:
    """Each with the first operation that names it."""
    found: dict[str, Operation] = {}
    for op in module.walk():
        if isinstance(op, te.RunOp | loop.ContractOp) and op.using:
            found.setdefault(op.using.data, op)
    return {find_instruction(name): op for name, op in found.items()}


def is_large(module: ModuleOp, sizes: Mapping[str, int]) -> bool:
    """Whether to compile it because numpy would be slow, which it never is at the graph level."""

    def number(size: expr.Size) -> int:
        """Sizes that come from the data are guessed."""
        return expr.hint(expr.substitute(size, sizes, of_symbols=True))

    def elements(values: Iterable[SSAValue]) -> int:
        return sum(number(spec_of(value).size) for value in values)

    def made(block: Block) -> int:
        """Those in a scan or a loop count once for each step."""
        total = sum(elements(op.results) for op in block.ops)
        for op in block.ops:
            if isinstance(op, graph.ScanOp | loop.ForOp):
                steps = op.steps.data if isinstance(op, graph.ScanOp) else op.stop.data
                repeats = expr.OPEN_SIZE_HINT if expr.variables(steps) else number(steps)
                total += repeats * made(op.block)
            elif not isinstance(op, graph.FusionOp):
                total += sum(made(region.block) for region in op.regions)
        return total

    if (level := program.level_of(module)) == "graph":
        return False
    blocks = [function.body.block for function in program.functions(module)]
    has_threads = level == "loop" and is_for_gpu(module)
    most = _MOST_GPU_ELEMENTS_TO_INTERPRET if has_threads else _MOST_ELEMENTS_TO_INTERPRET
    if sum(elements(each.args) + made(each) for each in blocks) <= most:
        return False
    if level == "loop" and not can_run(module):
        reason = "it is too large for numpy, and its target's code does not run here"
        raise BrazeError(f"cannot check the module: {reason}; give smaller shapes")
    return True


def _for_this_machine(module: ModuleOp) -> ModuleOp:
    """A schedule is no part of what a kernel means, so te can do without its target."""
    copy = module.clone()
    del copy.attributes["braze.target"]
    for schedule in [op for op in copy.walk() if isinstance(op, te.ScheduleOp)]:
        erase(schedule)
    return copy


def outcomes(run: Run, samples: Sequence[Inputs]) -> list[Outcome]:
    found: list[Outcome] = []
    for inputs in samples:
        try:
            found.append(run(inputs))
        except BrazeError as error:
            found.append(error)
    return found


@irdl_op_definition
class _StepOp(graph.GraphOp):
    """Counts the times that it runs. It is only ever in a copy that the evaluator gets."""

    name = "check.step"

    def numpy(self, *arrays: Any, **options: Any) -> list[Array]:
        notes = vars(self)
        notes["steps"] = notes.get("steps", 0) + 1
        if notes["steps"] > _MOST_WHILE_STEPS:
            raise BrazeError(_ENDLESS)
        return []


class _BoundLoops(Pass):
    """Stop each `loop.while` that takes too many steps, in native code as well as with numpy."""

    name = "bound-loops"

    def run(self, module: ModuleOp) -> None:
        for each in [op for op in module.walk() if isinstance(op, loop.WhileOp)]:
            body = Region(Block([loop.StopOp.make(message=_ENDLESS)]))
            stop = loop.IfOp.make(each.block.args, [], [body], low=_MOST_WHILE_STEPS, high=slot(0))
            for op in stop.walk():
                op.location = each.location
            Rewriter.insert_op(stop, InsertPoint.at_start(each.block))


def _bounded(module: ModuleOp) -> ModuleOp:
    if not any(isinstance(op, graph.WhileOp | loop.WhileOp) for op in module.walk()):
        return module
    _BoundLoops().run(copy := module.clone())
    for each in [op for op in copy.walk() if isinstance(op, graph.WhileOp)]:
        step = _StepOp.make()
        step.location = each.location
        each.block.insert_op_before(step, each.terminator)
    return copy
