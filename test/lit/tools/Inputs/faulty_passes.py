"""Passes with one fault each."""

from dataclasses import dataclass

from xdsl.passes import ModulePass

from braze.passes import Pass, op, rewrite_pass, rule


@rule(op("tanh", "x"))
def tanh_is_nearly_x(b, x):
    return x


Linearize = rewrite_pass("linearize", tanh_is_nearly_x)


@dataclass(frozen=True)
class Crash(ModulePass):
    """A plain xDSL pass that raises."""

    name = "crash"
    saying: str = "oops"

    def apply(self, ctx, op):
        raise KeyError(self.saying)


@dataclass(frozen=True)
class Reverse(Pass):
    """Move each function's first operation after its users."""

    name = "reverse"

    def run(self, module):
        for function in module.ops:
            block = function.body.block
            block.insert_op_before(block.detach_op(block.first_op), block.last_op)
