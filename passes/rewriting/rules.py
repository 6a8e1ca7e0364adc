"""Rules, and the driver that applies them until none fits."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.traits import Pure

from ...dialects.core.locations import error_at
from ...dialects.core.operation import used_values
from ...dialects.core.sizes.open_sizes import defined_sizes
from ...dialects.graph import Builder, Tensor
from ...errors import BrazeError
from .base import Pass
from .patterns import OpPattern
from .reporting import count

Replacement: TypeAlias = Tensor | Sequence[Tensor] | None

# Rules that make progress need a few rewrites for each operation, and one for each operand where
# they take a wide operation apart. Only rules that undo each other reach this limit.
_REWRITES_PER_OPERAND = 32


class Rule:
    """A pattern, and a function that builds what replaces a match. `rule` makes one."""

    def __init__(self, pattern: OpPattern, build: Callable[..., Replacement]) -> None:
        self.pattern = pattern
        self.build = build
        self.name = build.__name__
        self.__doc__ = build.__doc__
        parameters = list(inspect.signature(build).parameters)
        if not parameters or parameters[0] in {"root", *pattern.names()}:
            raise BrazeError(f"the rule {self.name} must take a builder first, then its captures")
        self._parameters = parameters[1:]
        for name in self._parameters:
            if name != "root" and name not in pattern.names():
                raise BrazeError(f"the rule {self.name} takes {name!r}, which its pattern lacks")

    def try_on(self, root: Operation) -> tuple[list[SSAValue], list[Operation]] | None:
        """The values that replace `root`'s results, and the new operations, which precede it."""
        for captures in self.pattern.match_root(root):
            builder = Builder(root)
            arguments: dict[str, Any] = {
                name: root if name == "root" else builder.tensor(captures[name])
                for name in self._parameters
            }
            if (replacement := self.build(builder, **arguments)) is not None:
                return self._checked(root, replacement, builder.created), builder.created
            for unwanted in reversed(builder.created):
                erase(unwanted)
        return None

    def _checked(
        self, root: Operation, replacement: object, new: list[Operation]
    ) -> list[SSAValue]:
        given = replacement if isinstance(replacement, Sequence) else [replacement]
        values = [each.value for each in given if isinstance(each, Tensor)]
        if len(values) != len(given):
            raise error_at(root, f"the rule {self.name} gave {replacement!r}, not tensors or None")
        if (types := tuple(value.type for value in values)) != tuple(root.result_types):
            have, want = (", ".join(map(str, each)) for each in (types, root.result_types))
            raise error_at(root, f"the rule {self.name} gave {have or 'nothing'} for {want}")
        if root in _producers([*values, *(operand for op in new for operand in op.operands)]):
            raise error_at(root, f"the rule {self.name} uses the result that it replaces")
        return values


def rule(pattern: OpPattern) -> Callable[[Callable[..., Replacement]], Rule]:
    """Make a rule of a function that returns the replacement of a match, or None to leave it.

    Its first parameter is a `Builder`. The others are the captures that it wants, as `Tensor`s,
    and `root`, the operation that is replaced.
    """
    if not isinstance(pattern, OpPattern):
        raise BrazeError('a rule starts from an operation, as in @rule(op("neg", "x"))')
    return lambda build: Rule(pattern, build)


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
    }
    return dataclass(frozen=True)(type(name.title().replace("-", ""), (Pass,), members))


def rewrite(scope: Operation, rules: Sequence[Rule]) -> None:
    """Apply rules to everything inside `scope` until none fits. Earlier rules are tried first.

    Operands are rewritten before their users, and what a rewrite leaves unused is erased. A match
    never reaches into or out of a fusion, and its replacement stays where the root was.
    """
    _check_rules("rewrite", rules)
    _Driver(scope, rules).run()


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    """Erase `op` and give its users `values` instead. New values inherit the names."""
    for result, value in zip(op.results, values, strict=True):
        hint = value.name_hint
        result.replace_all_uses_with(value)
        if not isinstance(value, OpResult):
            value.name_hint = hint  # an input without a name of its own goes by its position
    erase(op)


def erase(op: Operation) -> None:
    op.detach()
    op.drop_all_references()


def is_unused(op: Operation) -> bool:
    """One that defines a size may be needed for that alone, which only `--dce` can tell."""
    is_read = any(result.first_use for result in op.results)
    return not is_read and op.has_trait(Pure) and not defined_sizes(op)


def erase_if_unused(ops: Iterable[Operation]) -> list[SSAValue]:
    """Erase the pure operations that nothing uses, and so on upwards. Return what lost a use."""
    pending, released = list(ops), list[SSAValue]()
    while pending:
        op = pending.pop()
        if op.parent is not None and is_unused(op):
            operands = [operand for inner in op.walk() for operand in inner.operands]
            erase(op)
            released += operands
            pending += _producers(operands)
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
        self.rules_by_kind: dict[type[Operation], list[Rule]] = {}
        self.pattern_depth = max((each.pattern.depth() for each in rules), default=0)
        self.sweep = list(scope.walk())
        self.ahead = set(self.sweep)
        self.revisits: dict[Operation, None] = {}
        self.rewrites_left = _REWRITES_PER_OPERAND * sum(1 + len(op.operands) for op in self.sweep)

    def run(self) -> None:
        for op in self.sweep:
            self.ahead.remove(op)
            self.visit(op)
            while self.revisits:
                self.visit(self.revisits.popitem()[0])

    def visit(self, op: Operation) -> None:
        if op.parent is None or not op.results:
            return
        if (kind := type(op)) not in self.rules_by_kind:
            self.rules_by_kind[kind] = [r for r in self.rules if issubclass(kind, r.pattern.kinds)]
        for each in self.rules_by_kind[kind]:
            if outcome := each.try_on(op):
                self.rewrites_left -= 1
                if self.rewrites_left < 0:
                    reason = "never stops applying: it matches what it, or another rule, builds"
                    raise error_at(op, f"the rule {each.name} {reason}")
                count(each.name)
                return self.commit(op, *outcome)

    def commit(self, op: Operation, values: list[SSAValue], created: list[Operation]) -> None:
        changed, operands = _users([op]), list(used_values(op))
        replace(op, values)
        released = operands + erase_if_unused([*_producers(operands), *created])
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


def _check_rules(user: str, rules: object) -> None:
    if not isinstance(rules, Sequence) or not all(isinstance(each, Rule) for each in rules):
        raise BrazeError(f"{user} needs rules: functions decorated with @rule(pattern)")


def _users(ops: Iterable[Operation]) -> list[Operation]:
    return [use.operation for op in ops for result in op.results for use in result.uses]


def _producers(values: Iterable[SSAValue]) -> list[Operation]:
    return [value.op for value in values if isinstance(value, OpResult)]
