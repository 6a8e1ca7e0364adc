"""Applying rules until none fits: to operations here, and to terms in `term_rules.py`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.traits import IsTerminator, MemoryEffectKind, SymbolOpInterface, get_effects

from ...dialects import loop, te
from ...dialects.core.linking import walk
from ...dialects.core.locations import fused
from ...dialects.core.operation import Op, is_pure, used_values
from ...dialects.core.types.values import is_buffer, tile_shape
from ...dialects.core.verification.placement import blame
from ...dialects.graph import Builder, Tensor
from ...dialects.te.well_formed import check_kernel
from ...errors import BrazeError
from .base import Pass
from .provenance import inherit_locations
from .reporting import count
from .rule import ENDLESS, REWRITES_PER_OPERAND, Rule, rule
from .term_rules import rewrite_kernel
from .views import BlockView

__all__ = [
    "Rule", "dependencies", "erase", "erase_if_unused", "is_unused", "replace", "rewrite",
    "rewrite_pass", "rule",
]  # fmt: skip


def rewrite_pass(name: str, *rules: Rule) -> type[Pass]:
    """A pass that applies the rules. `name` is its flag in `opt-tool`."""
    if not isinstance(name, str) or not rules:
        raise BrazeError('a pass needs a name and rules, as in rewrite_pass("my-pass", my_rule)')
    _check_rules(f"the pass {name}", rules)

    def run(self: Pass, module: ModuleOp) -> None:
        rewrite(module, rules)

    members = {
        "name": name,
        "run": run,
        "__doc__": rules[0].__doc__ or "Apply rewrite rules.",
        "__module__": rules[0].build.__module__,
        "_function": staticmethod(rules[0].build) if len(rules) == 1 else None,
    }
    return dataclass(frozen=True)(type(name.title().replace("-", ""), (Pass,), members))


def rewrite(scope: Operation | te.Kernel, rules: Sequence[Rule]) -> None:
    """Apply rules to everything inside `scope` until none fits. Earlier rules are tried first.

    Operands are rewritten before their users, and what a rewrite leaves unused is erased. A match
    never reaches into or out of a fusion, a stage or a loop, and its replacement stays where the
    root was.
    """
    _check_rules("rewrite", rules)
    on_terms = [each for each in rules if each.fits_terms]
    if isinstance(scope, te.Kernel):
        rewrite_kernel(scope, on_terms)
        return
    if not isinstance(scope, Operation):
        raise BrazeError(f"rewrite needs a module, an operation or a te Kernel, not {scope!r}")
    _Driver(scope, rules).run()
    for op in [op for op in walk(scope) if isinstance(op, te.KernelOp)] if on_terms else ():
        if rewrite_kernel(kernel := op.read(), on_terms):
            with blame(op):
                check_kernel(kernel)
            op.write(kernel)


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    """Erase `op` and give its users `values` instead. New values inherit the names.

    An operation of the same kind that takes over also inherits the location.
    """
    for result, value in zip(op.results, values, strict=True):
        hint = value.name_hint
        result.replace_all_uses_with(value)
        if not isinstance(value, OpResult):
            value.name_hint = hint  # an input without a name of its own goes by its position
        elif type(value.op) is type(op) and result.index == 0:
            value.op.location = fused(value.op.location, op.location)
    erase(op)


def erase(op: Operation) -> None:
    op.detach()
    op.drop_all_references()


def is_unused(op: Operation) -> bool:
    """One that defines a size may be needed for that alone, which only `--dce` can tell."""
    for result in op.results:
        if result.first_use:
            return False
    if isinstance(op, Op):
        return is_pure(type(op)) and not op.defined_sizes
    # Another dialect may say in other ways that an operation changes nothing.
    effects = (
        None if op.has_trait(IsTerminator) or op.has_trait(SymbolOpInterface) else get_effects(op)
    )
    return effects is not None and all(each.kind is MemoryEffectKind.READ for each in effects)


def erase_if_unused(ops: Iterable[Operation], heirs: Sequence[Operation] = ()) -> list[SSAValue]:
    """Erase the pure operations that nothing uses, and so on upwards. Return what lost a use.

    `heirs` are the new operations that do their work. They inherit the locations.
    """
    pending, released, erased = list(ops), list[SSAValue](), list[Operation]()
    while pending:
        op = pending.pop()
        if op.parent is not None and is_unused(op):
            operands = [operand for inner in walk(op) for operand in inner.operands]
            erase(op)
            erased.append(op)
            released += operands
            pending += _producers(operands)
    if heirs and erased:
        inherit_locations(erased[::-1], heirs)
    return released


def dependencies(ops: Iterable[Operation], values: Iterable[SSAValue]) -> list[Operation]:
    """Those of `ops` that `values` are computed by, in the same order."""
    wanted, needed = set(values), list[Operation]()
    for op in reversed(list(ops)):
        if not wanted.isdisjoint(op.results):
            wanted.update(used_values(op))
            needed.append(op)
    return needed[::-1]


class _Driver:
    """One sweep in order. After each rewrite it goes back to what that may have changed."""

    def __init__(self, scope: Operation, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self.roots = tuple(kind for each in rules for kind in each.pattern.kinds)
        self.candidates: dict[tuple[type, ...], list[Rule]] = {}
        """The rules that may fit, by the classes of an operation and of its operands' owners."""
        self.pattern_depth = max((each.pattern.depth() for each in rules), default=0)
        self.sweep = walk(scope)
        self.ahead = set(self.sweep)
        self.revisits: dict[Operation, None] = {}
        self.rewrites_left = REWRITES_PER_OPERAND * sum([1 + len(op.operands) for op in self.sweep])

    def run(self) -> None:
        for op in self.sweep:
            self.ahead.remove(op)
            self.visit(op)
            while self.revisits:
                self.visit(self.revisits.popitem()[0])

    def visit(self, op: Operation) -> None:
        if op.parent is None or not isinstance(op, self.roots) or not op.results:
            return
        key = (type(op), *[type(operand.owner) for operand in op.operands])
        if (rules := self.candidates.get(key)) is None:
            rules = [each for each in self.rules if each.pattern.may_match_with(key[0], key[1:])]
            self.candidates[key] = rules
        if not rules or isinstance(op.parent.parent and op.parent.parent.parent, te.ComputeOp):
            return
        for each in rules:
            if outcome := _try(each, op):
                self.rewrites_left -= 1
                if self.rewrites_left < 0:
                    raise each.fault(op.location, op.name, ENDLESS)
                count(each.name)
                return self.commit(op, *outcome)

    def commit(self, op: Operation, values: list[SSAValue], created: list[Operation]) -> None:
        changed, operands = _users([op]), list(used_values(op))
        replace(op, values)
        released = operands + erase_if_unused([*_producers(operands), *created], created)
        # A value that is down to one use may now pass a `single_use` guard.
        changed += [use.operation for value in released if (use := value.get_unique_use())]
        self.revisits.update(dict.fromkeys(reversed([*created, *self.roots_above(changed)])))

    def roots_above(self, changed: list[Operation]) -> list[Operation]:
        """The operations behind the sweep from which a pattern could reach `changed`."""
        roots: list[Operation] = []
        for _ in range(self.pattern_depth):
            behind = [op for op in dict.fromkeys(changed) if op not in self.ahead]
            roots += behind
            changed = _users(behind)
        return roots


def _try(by: Rule, root: Operation) -> tuple[list[SSAValue], list[Operation]] | None:
    """The values that replace `root`'s results, and the new operations, which precede it."""
    pattern, value = by.pattern, root.results[0]
    matches = [{}] if pattern.takes_any else pattern.matches(value, BlockView(root.parent), {})
    for captures in matches:
        b = loop.Builder(root) if root.name.startswith(("scalar.", "loop.")) else Builder(root)
        replacement = by.call(b, root, partial(_capture, b, captures), root.location)
        if replacement is not None:
            return _checked(by, root, replacement, b), b.created
        for unwanted in reversed(b.created):
            if unwanted.parent is not None:  # or it has gone with a loop around it
                erase(unwanted)
    return None


def _capture(b: Builder | loop.Builder, captures: Mapping[str, SSAValue], name: str) -> object:
    if isinstance(b, Builder):
        return b.tensor(captures[name])
    return captures[name] if is_buffer(captures[name]) else b.value(captures[name])


def _checked(
    by: Rule, root: Operation, replacement: object, b: Builder | loop.Builder
) -> list[SSAValue]:
    fault = partial(by.fault, root.location, root.name)
    given = replacement if isinstance(replacement, Sequence) else [replacement]
    if isinstance(b, Builder):
        values, wanted = [each.value for each in given if isinstance(each, Tensor)], "tensors"
    else:
        tiles = [each for each in given if isinstance(each, loop.Value)]
        values, wanted = [_spread(b, each, root) for each in tiles], "values"
    if len(values) != len(given):
        raise fault(f"gave {replacement!r}, not {wanted} or None")
    if (types := tuple(value.type for value in values)) != tuple(root.result_types):
        have, want = (", ".join(map(str, each)) for each in (types, root.result_types))
        raise fault(f"gave {have or 'nothing'} for {want}")
    if root in _producers([*values, *(operand for op in b.created for operand in op.operands)]):
        raise fault("uses the result that it replaces")
    return values


def _spread(b: loop.Builder, tile: loop.Value, root: Operation) -> SSAValue:
    """A scalar, a row or a column can stand for a whole tile, as it can among operands."""
    if len(root.results) != 1 or is_buffer(root.results[0]):
        return tile.ssa
    shape = tile_shape(root.results[0])
    fits = all(own in (1, size) for own, size in zip(tile.shape, shape, strict=True))
    return b.broadcast(tile, shape).ssa if fits else tile.ssa


def _check_rules(user: str, rules: object) -> None:
    if not isinstance(rules, Sequence) or not all(isinstance(each, Rule) for each in rules):
        raise BrazeError(f"{user} needs rules: functions decorated with @rule(pattern)")


def _users(ops: Iterable[Operation]) -> list[Operation]:
    return [use.operation for op in ops for result in op.results for use in result.uses]


def _producers(values: Iterable[SSAValue]) -> list[Operation]:
    return [value.op for value in values if isinstance(value, OpResult)]
