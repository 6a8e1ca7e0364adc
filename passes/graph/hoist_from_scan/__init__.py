"""What a scan computes from its slices alone is computed for all steps at once, before it.

`analysis.py` finds the values that do not depend on an earlier step, `exposing.py` rewrites the
body so that there are more of them, and `batching.py` gives their operations an axis for the steps.
The scan then takes its slices of those results. `sinking.py` moves sums of products after it.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ....dialects.core import program
from ....dialects.graph import Builder, GraphOp, ScanOp
from ...rewriting.base import Pass
from ...rewriting.rules import dependencies, erase_if_unused
from ..control_flow import drop_from
from .analysis import Body, Dependence
from .batching import batch
from .exposing import regroup_sums, split_joined_products
from .sinking import sink_sums_of_products


@dataclass(frozen=True)
class HoistFromScan(Pass):
    """Turn a matrix-vector product in every step of a scan into one matrix product before it.

        %last = graph.scan 99 carry(%h = %h0) over(%x = %xs) -> tensor<1x8xf32> {
          %seen = graph.matmul %x, %w : tensor<1x8xf32>
          %recalled = graph.matmul %h, %r : tensor<1x8xf32>
          %sum = graph.add %seen, %recalled : tensor<1x8xf32>
          %next = graph.add %sum, %bias : tensor<1x8xf32>

    becomes, but for reshapes,

        %product = graph.matmul %xs, %w : tensor<99x1x8xf32>
        %all = graph.add %product, %bias : tensor<99x1x8xf32>
        %last = graph.scan 99 carry(%h = %h0) over(%seen = %all) -> tensor<1x8xf32> {
          %recalled = graph.matmul %h, %r : tensor<1x8xf32>
          %next = graph.add %recalled, %seen : tensor<1x8xf32>

    Sums are reordered, and `concat(x, h) @ w` is taken apart, to free such work from the carried
    values. Cheap work stays in the body: storing it for all steps would cost more than doing it.
    A carried sum of products, such as the gradient of `%r`, becomes one product after the scan.
    """

    name = "hoist-from-scan"

    def run(self, module: ModuleOp) -> None:
        for function in program.functions(module):
            scans = [op for op in program.statements(function) if isinstance(op, ScanOp)]
            for scan in reversed(scans):  # inner ones first
                if scan.steps.data not in (0, 1):
                    scan = sink_sums_of_products(Body(scan))
                    split_joined_products(Body(scan))
                    regroup_sums(Body(scan))
                    _hoist(Body(scan))


def _hoist(body: Body) -> None:
    scan = body.scan
    if not body.worth_hoisting:
        return
    outside = _compute_all_steps(body)
    for value in reversed(body.worth_hoisting):
        if value.first_use:
            scan.operands = [*scan.operands, outside[value]]
            value.replace_all_uses_with(scan.block.insert_arg(value.type, len(scan.block.args)))
            erase_if_unused([value.op])
    slices = scan.block.args[scan.carries.data :]
    drop_from(scan, [each.index for each in slices if not each.first_use], [])


def _compute_all_steps(body: Body) -> dict[SSAValue, SSAValue]:
    """Compute the hoisted values before the scan, and map each to its new value there.

    One that differs from step to step becomes a stack. The others are plain copies.
    """
    scan = body.scan
    outside = dict(zip(scan.sliced(scan.block.args), scan.sliced(scan.operands), strict=True))
    for op in dependencies(scan.block.ops, body.worth_hoisting):
        assert isinstance(op, GraphOp)
        b = Builder(scan, op.location)
        if body.dependence(op.results[0]) is Dependence.FIXED:
            b.insert(op.clone_without_regions(outside))
        else:
            operands = [b.tensor(outside.get(each, each)) for each in op.operands]
            results = batch(b, op, operands, body.varying_operands(op), scan.steps.data)
            outside.update(zip(op.results, [each.value for each in results], strict=True))
    return outside
