"""A program's inputs: their types, the names of their open sizes, and the range of each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.fx import Node

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.spec import Port
from ...errors import BrazeError
from .mutation import last_write
from .sizes import Symbols
from .tensors import check_on_cpu

# PyTorch traces as if no size were 0 or 1, and so reports ranges that start here. Like PyTorch,
# we take such a range to start at 0.
_LEAST_TRACED_SIZE = 2


def user_inputs(program: ExportedProgram) -> list[Node]:
    """What a caller passes. Arguments that `torch.export` took as constants are left out."""
    nodes = program.graph.find_nodes(op="placeholder")
    return [
        node
        for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True)
        if spec.kind is InputKind.USER_INPUT and not isinstance(spec.arg, ConstantArgument)
    ]


def mutated_buffers(program: ExportedProgram) -> dict[str, Node]:
    """The buffers that a call changes, by their names in the module. They become state."""
    nodes, signature = program.graph.find_nodes(op="placeholder"), program.graph_signature
    written = set(signature.buffers_to_mutate.values())
    return {
        str(spec.target): node
        for node, spec in zip(nodes, signature.input_specs, strict=True)
        if spec.kind is InputKind.BUFFER
        and (spec.target in written or last_write(node) is not node)
    }


def input_port(node: Node, symbols: Symbols) -> Port:
    try:
        if not isinstance(example := node.meta.get("val"), torch.Tensor):
            raise BrazeError("only tensors are supported")
        if example.is_complex():
            raise BrazeError("it is complex; take torch.view_as_real of it instead")
        check_on_cpu(example)
        return Port(node.name, symbols.spec(example))
    except BrazeError as error:
        raise BrazeError(f"the input {node.name!r}: {error}") from None


def name_symbols(inputs: Sequence[Node], shapes: Mapping[str, Sequence[int]]) -> Symbols:
    """Each symbol is fixed by `shapes`, or called after the first axis that has it, as `x_0`."""
    symbols = Symbols()
    for name, axis, formula in _open_axes(inputs):
        if formula.is_symbol and axis < len(shapes.get(name, ())):
            symbols.meanings.setdefault(formula, shapes[name][axis])
    for name, axis, formula in sorted(_open_axes(inputs), key=lambda each: not each[2].is_symbol):
        for symbol in formula.free_symbols:
            suffix = "" if formula.is_symbol else f"_{symbol}"
            symbols.meanings.setdefault(symbol, expr.symbol(f"{name}_{axis}{suffix}"))
    return symbols


def example_sizes(inputs: Sequence[Node], symbols: Symbols) -> dict[str, int]:
    """The value that each open size had during the export."""
    examples: dict[str, int] = {}
    for size in [size for node in inputs for size in node.meta["val"].shape]:
        for symbol in size.node.expr.free_symbols if isinstance(size, torch.SymInt) else ():
            example = size.node.shape_env.backed_var_to_val.get(symbol, expr.OPEN_SIZE_HINT)
            examples |= dict.fromkeys(expr.symbols(symbols.meanings[symbol]), int(example))
    return examples


def range_slacks(program: ExportedProgram, symbols: Symbols) -> Iterator[Size]:
    """What must be at least 0, for each size to be in the range that it was exported for."""
    for name, axis, formula in _open_axes(user_inputs(program)):
        if (bounds := program.range_constraints.get(formula)) is None:
            continue
        size, slacks = symbols.translate(formula), []
        if bounds.lower > _LEAST_TRACED_SIZE:
            slacks.append(size - int(bounds.lower))
        if isinstance(bounds.upper, sympy.Integer):
            slacks.append(int(bounds.upper) - size)
        if any(isinstance(slack, int) and slack < 0 for slack in slacks):
            upper = bounds.upper if isinstance(bounds.upper, sympy.Integer) else "any"
            raise BrazeError(
                f"axis {axis} of the input {name!r} was exported for sizes"
                f" from {bounds.lower} to {upper}, not {size}"
            )
        yield from slacks


def _open_axes(inputs: Sequence[Node]) -> Iterator[tuple[str, int, Any]]:
    """The input's name, the axis and the size in sympy."""
    for node in inputs:
        for axis, size in enumerate(getattr(node.meta.get("val"), "shape", ())):
            if isinstance(size, torch.SymInt):
                yield node.name, axis, size.node.expr
