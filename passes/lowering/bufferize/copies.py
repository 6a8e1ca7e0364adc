"""Telling which kernels copy a tensor: the plain copies, and scatters before they update."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from ....dialects import te
from ....dialects.core import program
from ....dialects.scalar.terms import Load

# A larger kernel is no plain copy or scatter: a scatter has two stages and their outputs.
_MAX_OPERATIONS = 5


class Copiers:
    def __init__(self, module: ModuleOp) -> None:
        self.copies: dict[str, te.Kernel] = {}
        self.scatters: set[str] = set()
        """Those whose one result is their first argument with updates, and can skip the copy."""
        self.scattering: set[str] = set()
        """All that store at positions from the data."""
        for name, op in program.definitions(module).items():
            if not isinstance(op, te.KernelOp):
                continue
            kernel = op.peek()
            if any(serial.positions for _, serial in kernel.serial_outputs()):
                self.scattering.add(name)
            is_small = len(kernel.stages) + len(kernel.outputs) + op.is_scheduled <= _MAX_OPERATIONS
            might_copy = name in self.scattering or len(kernel.arguments) == 1
            if is_small and might_copy and copying_stage(kernel):
                if name in self.scattering:
                    self.scatters.add(name)
                elif len(kernel.stages) == 1:
                    self.copies[name] = op.read()


def copying_stage(kernel: te.Kernel) -> te.Stage | None:
    """The stage that fills the only result with the first argument, if nothing else reads that."""
    fills = [output for output in kernel.outputs if not (output.serial and output.serial.positions)]
    if len(fills) != 1 or fills[0].serial or len(kernel.results) != 1 or not kernel.arguments:
        return None
    (fill,), source, (result,) = fills, kernel.arguments[0], kernel.results
    stage = kernel.producers()[fill.source]
    load, *others = stage.values
    if others or stage.combiner or not isinstance(load, Load) or load.source is not source:
        return None
    flatten = stage.bounds().flatten
    is_copy = flatten(load.index, source.shape) == flatten(fill.at, result.shape)
    read = {each.source for other in kernel.stages if other is not stage for each in other.loads()}
    is_alone = read.isdisjoint([source, fill.source]) and len(kernel.outputs_of(stage)) == 1
    return stage if is_copy and is_alone and source.spec.size == result.size else None
