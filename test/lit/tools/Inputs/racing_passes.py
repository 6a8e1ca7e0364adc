"""Passes that keep every result on one thread, and are wrong on several."""

from dataclasses import dataclass

from xdsl.rewriter import Rewriter

from braze.dialects import loop
from braze.passes import Pass


@dataclass(frozen=True)
class DropBarriers(Pass):
    """Remove every barrier."""

    name = "drop-barriers"

    def run(self, module):
        for op in [op for op in module.walk() if isinstance(op, loop.BarrierOp)]:
            Rewriter.erase_op(op)


@dataclass(frozen=True)
class ShareAll(Pass):
    """Make the outermost loop of every kernel parallel."""

    name = "share-all"

    def run(self, module):
        for op in list(module.walk()):
            if isinstance(op, loop.ForOp) and isinstance(op.parent_op(), loop.KernelOp):
                body = op.detach_region(op.body)
                Rewriter.replace_op(
                    op, loop.ParallelOp.create(properties=op.properties, regions=[body])
                )
