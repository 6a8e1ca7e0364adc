"""Checking a whole module, in linear time.

xDSL's own verifier does not check that a value is defined before it is used, and its errors
print the whole module, weights and all.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, LocationAttr, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import IsolatedFromAbove

from ...graph import IfOp
from ...loop.overruns import check_overrun
from ...targets.target import TargetAttr
from ...te import ComputeOp
from ..attributes import Ints
from ..extensions import is_foreign
from ..locations import LocatedError, error_at
from ..operation import require
from ..program import FORMAT_VERSION, level_of
from ..sizes import expr
from ..sizes.open_sizes import values_of
from ..types.spec import Spec
from ..types.values import is_buffer, is_tensor, spec_of, tensor_type, tile_type
from .linkage import check_linkage
from .placement import blame, check_placement

# xDSL walks, clones and prints regions by recursion, and overflows the stack from about 150.
MAX_NESTING = 64

# Offsets are signed 64-bit numbers, and an arena adds the sizes of many tensors.
MAX_TENSOR_BYTES = 1 << 56


def verify_module(module: ModuleOp) -> None:
    """Raise a `BrazeError` at the first operation that breaks a rule."""
    _check_attributes(module)
    ops = list(_inner_first(module))
    level = level_of(module)
    checked_types: set[int] = set()
    for op in ops:
        with blame(op):
            check_placement(op, level)
            for value in () if is_foreign(op) else values_of(op):
                if id(value.type) not in checked_types:
                    _check_type(value)
                    checked_types.add(id(value.type))
    for op in ops:
        with blame(op):
            op.verify_()
            check_overrun(op)
    check_linkage(module)


def check_version(version: Attribute, location: LocationAttr) -> None:
    number = version.value.data if isinstance(version, IntegerAttr) else 0
    if number < 1:
        raise LocatedError(location, "braze.version must be a positive integer")
    if number > FORMAT_VERSION:
        reason = f"this IR is version {number}, and this Braze reads up to {FORMAT_VERSION}"
        raise LocatedError(location, f"{reason}: upgrade Braze")


def is_too_large(spec: Spec) -> bool:
    elements = math.prod(size for size in spec.shape if isinstance(size, int) and size)
    return elements * spec.dtype.itemsize > MAX_TENSOR_BYTES


def _check_attributes(module: ModuleOp) -> None:
    if (version := module.attributes.get("braze.version")) is not None:
        check_version(version, module.location)
    if not isinstance(module.attributes.get("braze.target"), TargetAttr | None):
        raise error_at(module, "braze.target must be a #braze.target<...>")
    typical = module.attributes.get("braze.typical", DictionaryAttr({}))
    if not (isinstance(typical, DictionaryAttr) and all(map(_is_range, typical.data.values()))):
        raise error_at(module, "braze.typical must give each name a #braze.ints<[low, high]>")


def _is_range(attribute: object) -> bool:
    ends = attribute.data if isinstance(attribute, Ints) else ()
    return len(ends) == 2 and 0 <= ends[0] <= ends[1]


class _Scope(NamedTuple):
    """An operation, and which of its regions is being walked."""

    op: Operation
    region: int
    rest: Iterator[Operation]
    visible: set[SSAValue]


def _inner_first(module: ModuleOp) -> Iterator[Operation]:
    """Each operation after those in its regions, checking that its operands are in scope."""
    stack = [_enter(module, 0, set())]
    while stack:
        op = next(stack[-1].rest, None)
        if op is None:
            op, region, _, visible = stack.pop()
            for block in op.regions[region].blocks:
                visible.difference_update(block.args, *(inner.results for inner in block.ops))
            if region + 1 < len(op.regions):
                stack.append(_enter(op, region + 1, visible))
                continue
        elif not stack[-1].visible.issuperset(op.operands):
            raise error_at(op, "an operand is not defined before this point")
        elif op.successors:
            raise error_at(op, "branches are not supported")
        elif op.regions:
            if len(stack) > MAX_NESTING:
                raise error_at(op, f"regions nest more than {MAX_NESTING} deep")
            stack.append(_enter(op, 0, stack[-1].visible))
            continue
        if stack:
            stack[-1].visible.update(op.results)
            yield op


def _enter(op: Operation, region: int, outside: set[SSAValue]) -> _Scope:
    if is_foreign(op) and not op.regions[region].blocks:
        return _Scope(op, region, iter(()), outside)
    has_spare_region = (
        len(op.regions) != 1 and not isinstance(op, IfOp | ComputeOp) and not is_foreign(op)
    )
    if has_spare_region or len(op.regions[region].blocks) != 1:
        raise error_at(op, "expected a body of one block")
    block = op.regions[region].block
    visible: set[SSAValue] = set() if op.has_trait(IsolatedFromAbove) else outside
    visible.update(block.args)
    return _Scope(op, region, iter(block.ops), visible)


def _check_type(value: SSAValue) -> None:
    if is_foreign(value.type):
        return
    spec = spec_of(value)
    is_negative = any(isinstance(size, int) and size < 0 for size in spec.shape)
    require(not is_negative and not expr.variables(*spec.shape), f"{spec} has an invalid size")
    require(not is_too_large(spec), f"{spec} is too large")
    if not is_buffer(value):
        # Passes compare types for equality, so each has one spelling.
        canonical = tensor_type(spec) if is_tensor(value) else tile_type(spec)
        require(value.type == canonical, f"write the type {value.type} as {canonical}")
