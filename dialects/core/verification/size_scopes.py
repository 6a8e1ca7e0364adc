"""The rule that an open size is known wherever it is used: from an input's shape, or the data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ... import graph, loop
from .. import program
from ..operation import Call, require
from ..sizes import expr
from ..sizes.capacity import capacity_name
from ..sizes.expr import Size
from ..sizes.open_sizes import data_sizes, defined_sizes, mentioned_sizes, own_sizes
from ..types.values import spec_of
from .placement import blame


def check_sizes(
    function: FuncOp,
    inputs: Iterable[SSAValue],
    kernel_sizes: Mapping[str, Set[str]],
    is_lowered: bool,
) -> None:
    """`kernel_sizes` are the symbols that each kernel mentions."""
    given = _bound_by(_extents(inputs))
    defined = set(data_sizes(function))
    capacities = set(map(capacity_name, defined))
    with blame(function):
        require(not (defined and function.sym_name.data == "init"), "@init cannot define a size")
        _require_new(capacities | defined, given)
        _require_new(capacities, defined)
        _require_known(own_sizes(function), given | defined)
        _require_known(expr.symbols(*program.constraints(function)), given)
    if is_lowered:
        _check_lowered(function, given | capacities, defined, kernel_sizes)
    else:
        _check_block(function.body.block, given, set(), kernel_sizes)


def _check_block(
    block: Block, outside: Set[str], defined: set[str], kernel_sizes: Mapping[str, Set[str]]
) -> None:
    """Before lowering: a size is defined once, and is known for the rest of its block."""
    known = {*outside, *expr.symbols(*_extents(block.args))}
    for op in block.ops:
        new = set(defined_sizes(op))
        with blame(op):
            _require_new(new, defined)
            _require_known(_used(op, kernel_sizes) - new, known)
        defined |= new
        for region in op.regions if isinstance(op, graph.ControlFlow) else ():
            _check_block(region.block, known, defined, kernel_sizes)
        known |= new


def _check_lowered(
    function: FuncOp, given: Set[str], defined: Set[str], kernel_sizes: Mapping[str, Set[str]]
) -> None:
    """At the loop level: a size from the data is known everywhere, as it starts at 0.

    But no buffer's size may use one, because memory is laid out before the run.
    """
    known = given | defined
    for op in program.statements(function):
        with blame(op):
            used = _used(op, kernel_sizes)
            _require_known(used, known)
            if isinstance(op, loop.AllocOp):
                require(used <= given, "a buffer is allocated for a size's capacity, not its value")


def _used(op: Operation, kernel_sizes: Mapping[str, Set[str]]) -> set[str]:
    if isinstance(op, Call):
        return own_sizes(op).union(kernel_sizes[op.callee])
    return mentioned_sizes(op) if isinstance(op, graph.FusionOp) else own_sizes(op)


def _extents(values: Iterable[SSAValue]) -> list[Size]:
    return [size for value in values for size in spec_of(value).shape]


def _bound_by(extents: list[Size]) -> set[str]:
    """The symbols that a call can solve for: each from an axis where it is the only unknown."""
    bound: set[str] = set()
    while solved := {name for size in extents if (name := _linear_unknown(size, bound))}:
        bound |= solved
    return bound


def _linear_unknown(size: Size, known: set[str]) -> str | None:
    factors = [atom for monomial in expr.terms_of(size) for atom in monomial]
    unknown = [atom for atom in factors if not atom.symbols <= known]
    return unknown[0].name if len(unknown) == 1 and unknown[0].kind == "symbol" else None


def _require_known(used: Set[str], known: Set[str]) -> None:
    if unknown := used - known:
        require(False, f"no input's shape gives the size {expr.symbol(min(unknown))}")


def _require_new(names: Set[str], taken: Set[str]) -> None:
    if repeated := names & taken:
        require(False, f"the size {expr.symbol(min(repeated))} is defined twice")
