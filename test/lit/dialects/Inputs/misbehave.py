"""A pass that damages each operation as its attribute `fault` says."""

from dataclasses import dataclass

from xdsl.ir import Block, Region, SSAValues

from braze.dialects.core.attributes import Int
from braze.dialects.graph import Builder, FusionOp
from braze.passes import Pass


def bury(op):
    for _ in range(70):
        outer = FusionOp.make([], [], [Region(Block())])
        Builder(op, op.location).insert(outer)
        op.detach()
        outer.block.add_op(op)


def operand(op):
    return Builder(op).tensor(op.operands[0])


def rebuild(op, **options):
    Builder(op).build(type(op), operand(op), **options)


FAULTS = {
    "drop_results": lambda op: setattr(op, "results", SSAValues()),
    "read_itself": lambda op: setattr(op, "operands", op.results),
    "spell_axis": lambda op: op.properties.update(axis=Int("zero")),
    "bury": bury,
    "build_reshape": lambda op: Builder(op).reshape(operand(op), (3,)),
    "build_half": lambda op: operand(op) * 0.5,
    "build_without_option": rebuild,
    "build_with_other_option": lambda op: rebuild(op, to=2.0),
    "build_with_text": lambda op: rebuild(op, by="two"),
}


@dataclass(frozen=True)
class Misbehave(Pass):
    name = "misbehave"

    def run(self, module):
        for op in [op for op in module.walk() if "fault" in op.attributes]:
            FAULTS[op.attributes["fault"].data](op)
