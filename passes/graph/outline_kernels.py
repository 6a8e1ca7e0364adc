"""Fusion groups become kernels, and equal kernels become one."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import count

from xdsl.dialects.builtin import LocationAttr, ModuleOp, UnknownLoc
from xdsl.ir import Block, Operation, Region, SSAValue

from ...dialects.core import program
from ...dialects.core.linking import operations
from ...dialects.core.locations import fused
from ...dialects.core.sizes.expr import Shape
from ...dialects.core.structural import block_key
from ...dialects.core.types.values import spec_of
from ...dialects.graph import (
    BroadcastOp,
    Builder,
    CallOp,
    ConstantOp,
    ControlFlow,
    FusionOp,
    KernelOp,
    ReshapeOp,
    SerialOp,
    StopFusionOp,
    Tensor,
    UpdateSliceOp,
    YieldOp,
)
from ...dialects.graph.folding import splat_value
from ..rewriting.base import Pass
from ..rewriting.kernels import needs_kernel
from ..rewriting.patterns import op
from ..rewriting.rules import dependencies, erase_if_unused, replace, rewrite, rule
from .decompose import decompose
from .share_slices import share_slices
from .ungroup import ungroup


@dataclass(frozen=True)
class OutlineKernels(Pass):
    """Turn each fusion, and each computing operation outside one, into a kernel and a call.

        %y = graph.fusion -> tensor<2x4xf32> {
          %0 = graph.mul %x, %half : tensor<8xf32>
          %1 = graph.reshape %0 : tensor<2x4xf32>
          graph.yield %1
        }

    becomes

        graph.kernel @k0(%x: tensor<8xf32>) -> tensor<8xf32> {
          %half = graph.constant f32 0.5 : tensor<f32>
          %0 = graph.mul %x, %half : tensor<8xf32>
          graph.yield %0
        }
        %0 = graph.call @k0(%x) : tensor<8xf32>
        %y = graph.reshape %0 : tensor<2x4xf32>

    Weights are arguments and reshapes at the boundary stay outside as views, so that groups which
    differ only in those share a kernel. Slices that many groups take alike, but at different
    places, stay outside as a `graph.view`. Splats are copied in, because they are never stored.
    A group with a cumulative or a scatter in it becomes a kernel for each operation.
    """

    name = "outline-kernels"

    def run(self, module: ModuleOp) -> None:
        _fuse_loose(module)
        rewrite(module, [decompose, _drop_barrier])
        ungroup(module, _cannot_share_a_kernel)
        _fuse_loose(module)
        share_slices(_operations_of_functions(module))
        kernels = _Kernels(module)
        for each in _operations_of_functions(module):
            if isinstance(each, FusionOp):
                _Group(each).outline(kernels)
        erase_if_unused(_operations_of_functions(module))
        for each in _operations_of_functions(module):
            if isinstance(each, ConstantOp) and each.is_splat:
                _store_splat(each, kernels)
        kernels.merge_locations()


def _cannot_share_a_kernel(inner: Operation) -> bool:
    return isinstance(inner, ControlFlow | SerialOp | UpdateSliceOp)


def _fuse_loose(module: ModuleOp) -> None:
    for each in _operations_of_functions(module):
        if needs_kernel(each):
            _fuse_alone(each)


@rule(op(StopFusionOp, "x"))
def _drop_barrier(b: Builder, x: Tensor) -> Tensor:
    return x


class _Kernels:
    """The module's kernels, by what they compute."""

    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.first_function = next(iter(program.functions(module)), None)
        taken = set(program.definitions(module))
        taken.update(function.sym_name.data for function in program.functions(module))
        self.free_names = (name for number in count() if (name := f"k{number}") not in taken)
        self.by_key = {block_key(k.block): k for k in module.ops if isinstance(k, KernelOp)}
        self.twins: dict[KernelOp, list[list[LocationAttr]]] = defaultdict(list)
        """For each further group that a kernel stands for, its location and its operations'."""

    def call(self, b: Builder, body: Block, arguments: list[SSAValue]) -> list[Tensor]:
        """Call the kernel that has this body, and define it if it is the first."""
        if (kernel := self.by_key.get(key := block_key(body))) is None:
            assert body.last_op is not None and self.first_function is not None
            kernel = KernelOp.define(next(self.free_names), body, body.last_op.operand_types)
            kernel.location = b.location
            self.module.body.block.insert_op_before(kernel, self.first_function)
            self.by_key[key] = kernel
        else:
            self.twins[kernel].append([b.location, *[each.location for each in operations(body)]])
        return b.insert(CallOp.make(arguments, kernel.output_types, symbol=kernel.symbol_name))

    def merge_locations(self) -> None:
        for kernel, twins in self.twins.items():
            for each, *locations in zip([kernel, *operations(kernel.block)], *twins, strict=True):
                each.location = fused(each.location, *locations)


class _Group:
    """One `graph.fusion`, while it is being turned into a kernel and a call."""

    def __init__(self, fusion: FusionOp) -> None:
        self.fusion, self.block = fusion, fusion.block
        self.builder = Builder(fusion)
        self.viewed: dict[SSAValue, SSAValue] = {}
        """For each reshape in the group, the value at the start of its chain of reshapes."""
        for inner in operations(fusion.block):
            if isinstance(inner, ConstantOp):
                inner.detach()
                Builder(fusion, inner.location).insert(inner)
            elif isinstance(inner, ReshapeOp):
                self.viewed[inner.result] = self.base(inner.input)
            elif isinstance(self.builder.location, UnknownLoc):
                self.builder.location = inner.location

    def base(self, value: SSAValue) -> SSAValue:
        return self.viewed.get(value, value)

    def is_computed(self, value: SSAValue) -> bool:
        return value.owner.parent is self.block

    def outline(self, kernels: _Kernels) -> None:
        yielded = list(self.fusion.terminator.operands)
        bases = [self.base(value) for value in yielded]
        outputs = [base for base in dict.fromkeys(bases) if self.is_computed(base)]
        stored: dict[SSAValue, SSAValue] = {}
        if outputs:
            results = kernels.call(self.builder, *self.body(outputs))
            stored = {base: result.value for base, result in zip(outputs, results, strict=True)}
        views = [
            self.view(stored.get(base, base), spec_of(value).shape)
            for base, value in zip(bases, yielded, strict=True)
        ]
        replace(self.fusion, views)

    def view(self, value: SSAValue, shape: Shape) -> SSAValue:
        return self.builder.reshape(self.builder.tensor(value), shape).value

    def body(self, outputs: list[SSAValue]) -> tuple[Block, list[SSAValue]]:
        """A copy of what `outputs` depend on, and the values to pass for its arguments."""
        live = dependencies(operations(self.block), outputs)
        needed = [inner for inner in live if not isinstance(inner, ReshapeOp)]
        inputs = self.inputs_of(needed)
        block = Block(arg_types=[value.type for value in inputs.values()])
        copies: dict[SSAValue, SSAValue] = dict(zip(inputs, block.args, strict=True))
        for base, argument in copies.items():
            argument.name_hint = base.name_hint
        for inner in needed:
            for operand in inner.operands:
                if operand not in copies:
                    copies[operand] = self.copy_of_view_or_splat(operand, block, copies)
            block.add_op(inner.clone_without_regions(copies))
        Builder(block, self.builder.location).insert(YieldOp.make([copies[v] for v in outputs]))
        return block, list(inputs.values())

    def inputs_of(self, ops: list[Operation]) -> dict[SSAValue, SSAValue]:
        """For each outside value that is read, what to pass to the kernel.

        If it is always read in one shape, that is a reshape of it.
        """
        shapes: dict[SSAValue, set[Shape]] = {}
        for operand in (operand for inner in ops for operand in inner.operands):
            if not self.is_computed(base := self.base(operand)) and splat_value(base) is None:
                shapes.setdefault(base, set()).add(spec_of(operand).shape)
        return {
            base: self.view(base, *read) if len(read) == 1 else base
            for base, read in shapes.items()
        }

    def copy_of_view_or_splat(
        self, value: SSAValue, block: Block, copies: dict[SSAValue, SSAValue]
    ) -> SSAValue:
        assert isinstance(value.owner, Operation)
        b, base, shape = (
            Builder(block, value.owner.location),
            self.base(value),
            spec_of(value).shape,
        )
        if isinstance(base.owner, ConstantOp) and base.owner.is_splat:
            copy = b.constant(base.owner.value.data, shape=shape).value
        else:
            copy = b.reshape(b.tensor(copies[base]), shape).value
        copy.name_hint = copy.name_hint or value.name_hint
        return copy


def _fuse_alone(lone: Operation) -> None:
    fusion = FusionOp.make([], lone.result_types, [Region(Block())])
    Builder(lone).insert(fusion)
    for result, outer in zip(lone.results, fusion.results, strict=True):
        result.replace_all_uses_with(outer)
    lone.detach()
    fusion.block.add_ops([lone, YieldOp.make(lone.results)])


def _store_splat(splat: ConstantOp, kernels: _Kernels) -> None:
    """A splat that is returned, or is a global, has to be in memory after all."""
    inside = Builder(body := Block(), splat.location)
    scalar = inside.constant(splat.value.data)
    inside.insert(YieldOp.make([inside.build(BroadcastOp, scalar, shape=splat.spec.shape).value]))
    (stored,) = kernels.call(Builder(splat), body, [])
    replace(splat, [stored.value])


def _operations_of_functions(module: ModuleOp) -> list[Operation]:
    return [each for function in program.functions(module) for each in program.statements(function)]
