"""A schedule apart from its kernel, and the key that says which kernel it is for.

A recipe can only copy operands, order loops and call primitives, so no recipe changes what a kernel
computes.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.utils.exceptions import ParseError, VerifyException

from ....dialects import te
from ....dialects.core import program
from ....dialects.core.locations import LocatedError
from ....dialects.core.text import print_ir
from ....dialects.core.text.parser import BrazeParser, Lines
from ....dialects.core.text.registry import new_context
from ....dialects.scalar import terms
from ....dialects.targets.target import Target, target_of
from ....errors import BrazeError
from ...analysis.nests import factors
from ...rewriting.kernels import call_sites, constant_arguments, unscheduled_kernels
from ..primitives import Schedule
from .steps import RecordedSchedule, replay

S = TypeVar("S", bound=Schedule)

_STAGE, _PACK = "stage", "pack"


class Pack(NamedTuple):
    """One of the two operands of a contraction, copied with its axes in this order."""

    stage: int
    operand: int
    axes: tuple[str, ...]

    def __str__(self) -> str:
        return f"operand {self.operand} of stage {self.stage} as [{', '.join(self.axes)}]"


class Recipe(NamedTuple):
    packs: tuple[Pack, ...]
    loops: tuple[str, ...]
    """The lines of a `te.schedule`. It runs `%stage0`, `%pack0` and so on, by position."""
    steps: tuple[str, ...] = ()
    """The calls of primitives that give those lines, where packs cannot say what they did."""


class Subject(NamedTuple):
    """All that a kernel's best schedule depends on."""

    op: te.KernelOp
    constants: frozenset[int]
    """The positions of the arguments that are known before a run, and so are packed for free."""
    target: Target

    def text(self) -> str:
        """Without the names that the kernel and its values happen to have."""
        kernel = self.read()
        kernel.name = "kernel"
        return print_ir(te.KernelOp.of(kernel))

    def key(self) -> str:
        return digest(f"{self.text()}{sorted(self.constants)}")

    def read(self) -> te.Kernel:
        """With the names that recipes use."""
        kernel = self.op.read()
        for source in (*kernel.arguments, *kernel.producers()):
            source.name = None
        for number, stage in enumerate(kernel.stages):
            stage.results[0].name = f"{_STAGE}{number}"
        return kernel

    def plain(self, kind: type[S] = Schedule) -> S:
        """A copy of the kernel, in plain loops."""
        kernel = self.read()
        return kind(kernel, self.target, [kernel.arguments[n] for n in self.constants])

    def scheduled(self, recipe: Recipe) -> te.KernelOp:
        """A new, verified kernel. A recipe that does not fit is a `BrazeError`."""
        s = self.plain()
        if recipe.steps:
            replay(s, recipe.steps)
            if tuple(str(s).splitlines()) != recipe.loops:
                raise BrazeError("its steps do not give its schedule")
            return te.KernelOp.of(s.kernel)
        kernel, stages = s.kernel, list(s.kernel.stages)
        for number, pack in enumerate(recipe.packs):
            operands = factors(stages[pack.stage]) if 0 <= pack.stage < len(stages) else None
            if not operands or pack.operand not in (0, 1):
                raise BrazeError(f"stage {pack.stage} has no operand {pack.operand} to pack")
            operand = s.operands(stages[pack.stage])[pack.operand]
            if sorted(pack.axes) != (axes := sorted(terms.free_variables([operand.term]))):
                raise BrazeError(f"the axes of pack {number} must be {axes}, in any order")
            s.pack(operand, None, pack.axes).results[0].name = f"{_PACK}{number}"
        kernel.schedule = None
        op = te.KernelOp.of(kernel)
        try:
            op.block.add_op(_parse_schedule("\n".join(recipe.loops), op))
            for inner in op.walk(region_first=True):
                inner.verify_()
        except LocatedError as error:
            raise BrazeError(error.reason) from None
        except VerifyException as error:
            raise BrazeError(str(error)) from None
        return op


def subjects(module: ModuleOp) -> list[Subject]:
    """The kernels that have no schedule yet."""
    sites, main = call_sites(module), program.main_function(module)
    return [
        Subject(op, frozenset(constant_arguments(sites[op.symbol_name], main)), target_of(module))
        for op in unscheduled_kernels(module)
    ]


def recipe_of(kernel: te.Kernel) -> Recipe:
    """Of a kernel from `Subject.read` that has been scheduled since."""
    packs: list[Pack] = []
    for copy, reader, operand in copies_in(kernel):
        copy.results[0].name = f"{_PACK}{len(packs)}"
        number = int(str(reader.results[0].name).removeprefix(_STAGE))
        packs.append(Pack(number, operand, tuple(copy.axes)))
    *_, schedule = te.KernelOp.of(kernel).block.ops
    return Recipe(tuple(packs), tuple(print_ir(schedule).splitlines()))


def recorded_recipe(s: RecordedSchedule) -> Recipe:
    return Recipe((), tuple(str(s).splitlines()), s.steps)


def copies_in(kernel: te.Kernel) -> Iterator[tuple[te.Stage, te.Stage, int]]:
    """Each stage that scheduling added, its reader, and which of the reader's operands it is."""
    for copy, reads in kernel.reads().items():
        if not str(copy.results[0].name).startswith(_STAGE):
            ((reader, load),) = reads
            yield copy, reader, reader.values[0].operands.index(load)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _parse_schedule(text: str, kernel: te.KernelOp) -> Operation:
    try:
        parser = BrazeParser(new_context(), text, Lines(text, "schedule"))
        stages = [op.results[0] for op in kernel.block.ops if op.results]
        parser.ssa_values.update({str(value.name_hint): (value,) for value in stages})
        schedule = parser.parse_operation()
    except ParseError as error:
        raise BrazeError(error.msg) from None
    except LocatedError:
        raise
    except Exception as error:  # xDSL's constructors refuse bad text with errors of many kinds
        raise BrazeError(str(error) or "the schedule is malformed") from None
    if not isinstance(schedule, te.ScheduleOp) or text[parser.pos :].strip():
        raise BrazeError("expected one te.schedule")
    return schedule
