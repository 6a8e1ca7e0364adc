"""Editing the inputs and outputs of `@main`, together with its state."""

from __future__ import annotations

from collections.abc import Collection
from typing import Self

from xdsl.dialects.builtin import FunctionType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ....dialects.core import program, state
from ....dialects.core.sizes.expr import Size, symbol
from ....dialects.core.sizes.open_sizes import data_sizes, mentioned_sizes
from ....dialects.core.types.spec import Spec
from ....dialects.core.types.state import Kind
from ....dialects.core.types.values import spec_of, tensor_type
from ....dialects.graph import BroadcastOp, CastOp, ConcatOp, ReshapeOp, SliceOp, TransposeOp


class Ports:
    """The function's type and attributes are written when the `with` block ends."""

    def __init__(self, main: FuncOp) -> None:
        self.main, self.block = main, main.body.block
        assert self.block.last_op is not None
        self.terminator: Operation = self.block.last_op
        self.entries = state.entries(main)
        self.data_sizes = frozenset(data_sizes(main))
        inputs, outputs = program.signature(main)
        self._inputs, self._outputs = [p.name for p in inputs], [p.name for p in outputs]
        self._donations = {
            self._outputs[output]: self._inputs[number]
            for output, number in program.donations(main).items()
        }
        self._sizes = mentioned_sizes(main)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        types = self.block.arg_types, self.terminator.operand_types
        self.main.function_type = FunctionType.from_lists(*types)
        program.set_port_names(self.main, self._inputs, self._outputs)
        state.set_entries(self.main, self.entries)
        if self._donations:
            program.set_donations(self.main, self._donations)

    def replaced_whole(self) -> list[state.Entry]:
        """Those that can be changed. A donation could not tell two outputs of one name apart."""
        plain = [each for each in self.entries if each.get("kind", Kind.REPLACE) == Kind.REPLACE]
        return [each for each in plain if self._outputs.count(each["output"]) == 1]

    def argument(self, entry: state.Entry) -> SSAValue:
        return self.block.args[self._inputs.index(entry["input"])]

    def result(self, entry: state.Entry) -> SSAValue:
        return self.terminator.operands[self._outputs.index(entry["output"])]

    def return_in_place(self, entry: state.Entry, value: SSAValue, kind: Kind) -> None:
        self.terminator.operands[self._outputs.index(entry["output"])] = value
        self._donations[entry["output"]] = entry["input"]
        entry["kind"] = kind.value

    def add(self, name: str, kind: Kind, spec: Spec, result: SSAValue | None = None) -> SSAValue:
        """A further state. This returns its argument."""
        self._inputs.append(_unused(name, self._inputs))
        self.entries.append(entry := {"input": self._inputs[-1], "kind": kind.value})
        if result is not None:
            self._outputs.append(_unused(f"{name}.next", self._outputs))
            entry["output"] = self._outputs[-1]
            self.terminator.operands = [*self.terminator.operands, result]
        argument = self.block.insert_arg(tensor_type(spec), len(self.block.args))
        argument.name_hint = kind.value
        return argument

    def new_size(self, name: str) -> Size:
        self._sizes.add(name := _unused(name, self._sizes))
        return symbol(name)


def origin(value: SSAValue) -> SSAValue:
    """The same tensor, before any operations that change nothing."""
    while isinstance(op := value.owner, Operation) and _changes_nothing(op):
        value = op.operands[0]
    return value


def _changes_nothing(op: Operation) -> bool:
    if isinstance(op, TransposeOp):
        return list(op.perm.data) == sorted(op.perm.data)
    if isinstance(op, SliceOp):
        is_plain = not any(op.starts.data) and set(op.steps.data) <= {1}
    else:
        is_plain = isinstance(op, BroadcastOp | CastOp | ConcatOp | ReshapeOp)
    return is_plain and len(op.operands) == 1 and spec_of(op.operands[0]) == spec_of(op.results[0])


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
