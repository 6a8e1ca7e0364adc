"""From graph kernels to te kernels."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue

from ....dialects import graph, te
from ....dialects.core.locations import error_at
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import Bounds
from ....dialects.core.sizes.expr import Shape
from ....dialects.core.types.values import spec_of
from ....dialects.scalar import terms
from ....dialects.scalar.functions import identity
from ....dialects.scalar.merges import Combiner, Merge
from ....dialects.scalar.terms import Source, Term
from ....dialects.te.definition import numbered_axes, stage_of
from ...rewriting.base import Pass
from ...rewriting.kernels import replace_kernel
from ...schedule.cpu.tiling import MAX_PEELED_COPIES
from ..constraints import record_constraints
from ..destinations import copy_stage, separate_results
from .serial_stages import serial_stages
from .tiled_stages import tiled_chains, tiled_stage

# How many operations at the end of a kernel become store maps. Each concat multiplies the stores,
# and each reshape can double the length of an index.
MAX_STORE_MAP_DEPTH = 4


@dataclass(frozen=True)
class LowerToTe(Pass):
    """Write each operation of a graph kernel as a stage, from the operation's own definition.

        %e = graph.exp %x                  %e = te.compute (i0 < 2, i1 < 3) { exp(%x[i0, i1]) }
        %t = graph.transpose %e, [1, 0]    te.output %e -> 0[i1, i0]
        graph.yield %t

    Rearranging at the end of a kernel becomes the place where a stage stores. Every result of
    a function, and every value that a scan carries or stacks, is memory of its own. So a kernel
    stores twice what is needed in two such places, and what no kernel computes is copied.
    """

    name = "lower-to-te"

    def run(self, module: ModuleOp) -> None:
        record_constraints(module)
        for op in [op for op in module.ops if isinstance(op, graph.KernelOp)]:
            replace_kernel(op, [_KernelLowering(op).kernel])
        separate_results(module)


class _KernelLowering:
    def __init__(self, op: graph.KernelOp) -> None:
        arguments = [Source(spec_of(value), value.name_hint) for value in op.block.args]
        results = [spec_of(type_) for type_ in op.output_types]
        self.kernel = te.Kernel(op.symbol_name, arguments, results, [], [], None, op.location)
        self.sources: dict[SSAValue, Source] = dict(zip(op.block.args, arguments, strict=True))
        self.computed: dict[SSAValue, Source] = {}
        """The values that a stage has, and so can store."""
        self.outputs: dict[SSAValue, list[te.Output]] = {}
        """The values that are whole only in memory, with the stores that make them."""
        chains = tiled_chains(op.block)
        for inner in op.block.ops:
            if isinstance(inner, graph.SerialOp) and inner.spec.size != 0:
                self._add_serial(inner, op)
                continue
            if chain := chains.get(inner):
                if inner is chain[-1]:
                    stage, self.outputs[inner.results[0]] = tiled_stage(chain, self.sources)
                    self.kernel.stages.append(stage)
                continue
            for result in inner.results:
                if result not in self.computed:  # One stage has all the states of a merge.
                    stage = self._stage(inner, result)
                    self.kernel.stages.append(stage)
                    for value, source in zip(
                        inner.results[result.index :], stage.results, strict=False
                    ):
                        self.sources[value] = self.computed[value] = source
        for number, value in enumerate(op.terminator.operands):
            if value in self.outputs:
                self.kernel.outputs += [o._replace(number=number) for o in self.outputs[value]]
            else:
                self._store(value, number)

    def _add_serial(self, op: graph.SerialOp, kernel: graph.KernelOp) -> None:
        (result,) = op.results
        if any(use.operation is not kernel.terminator for use in result.uses):
            raise error_at(
                op, "its result is whole only when the kernel ends, so it cannot be read"
            )
        stages, outputs = serial_stages(op, [self.sources[operand] for operand in op.operands])
        self.kernel.stages += stages
        self.outputs[result] = outputs

    def _stage(self, op: Operation, result: OpResult) -> te.Stage:
        spec = spec_of(result)
        reduction = op.reduction() if isinstance(op, graph.Primitive) else None
        if isinstance(op, graph.ConstantOp) and op.is_splat:
            value = terms.constant(op.value.data.array, spec.dtype)
        elif spec.size == 0:
            value = terms.constant(0, spec.dtype)
        elif reduction and 0 in reduction.extents:
            value = _identity(reduction.combiner, result)
        elif isinstance(op, graph.Primitive):
            return stage_of(op, [self.sources[operand] for operand in op.operands], result.index)
        else:
            raise error_at(op, "only primitives and single numbers can be lowered in a kernel")
        axes = numbered_axes("i", spec.shape)
        stage = te.Stage.of(axes, [value], result.name_hint)
        stage.location = op.location
        return stage

    def _store(self, result: SSAValue, number: int) -> None:
        """Rearranging is undone while the pieces have one shape, and so share a loop nest."""
        pieces = [(result, _index_of(result))]
        for _ in range(MAX_STORE_MAP_DEPTH):
            earlier = [piece for value, at in pieces for piece in _placed_operands(value, at)]
            is_forced = any(is_wide_concat(value.owner) for value, _ in pieces)
            if len({spec_of(value).shape for value, _ in earlier}) > 1 and not is_forced:
                break
            pieces = earlier
        for value, at in pieces:
            if value not in self.computed:
                self.kernel.stages.append(copy := copy_stage(self.sources[value]))
                self.computed[value] = copy.results[0]
            self.kernel.outputs.append(te.Output(self.computed[value], number, at))


def _identity(combiner: Combiner, result: OpResult) -> Term:
    if isinstance(combiner, Merge):
        return combiner.identities[result.index]
    dtype = spec_of(result).dtype
    return terms.constant(identity(combiner, dtype), dtype)


def is_wide_concat(op: object) -> bool:
    """Whether its guards are too many to peel, so that each element would read every piece."""
    return isinstance(op, graph.ConcatOp) and len(op.operands) > MAX_PEELED_COPIES


def _placed_operands(value: SSAValue, at: Shape) -> list[tuple[SSAValue, Shape]]:
    """The operands that `value` only rearranges and where they go; or else itself, at `at`."""
    op = value.owner
    if not isinstance(op, graph.Primitive) or not _is_store_map(op):
        return [(value, at)]
    pieces = []
    for position, operand in enumerate(op.operands):
        moved = op.destination(position, _index_of(operand)) or ()
        bindings = dict(zip(numbered_axes("i", op.spec.shape), moved, strict=True))
        simplify = Bounds(numbered_axes("i", spec_of(operand).shape)).simplify
        pieces.append((operand, tuple(simplify(expr.substitute(i, bindings)) for i in at)))
    return pieces


def _is_store_map(op: graph.Primitive) -> bool:
    """An argument has no stage to store it, and gets one only where the guards would be worse."""
    return (
        bool(op.operands)
        and (all(isinstance(operand, OpResult) for operand in op.operands) or is_wide_concat(op))
        and op.destination(0, _index_of(op.operands[0])) is not None
        and op.spec.size != 0
    )


def _index_of(value: SSAValue) -> Shape:
    return tuple(map(expr.variable, numbered_axes("i", spec_of(value).shape)))
