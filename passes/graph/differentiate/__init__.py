"""Reverse-mode differentiation of `@main`. `reverse.py` has the sweep; this file, the ports."""

from __future__ import annotations

import glob
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ....dialects.core import program
from ....dialects.core.locations import LocatedError
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.open_sizes import data_sizes, mentioned_sizes
from ....dialects.core.types.values import spec_of
from ....dialects.graph import AttentionOp, Builder, Composite, ConstantOp, GraphOp, Tensor
from ....dialects.graph.attention import expanded
from ....errors import BrazeError
from ...registry import suggestion
from ...rewriting.base import Pass
from ...rewriting.patterns import op
from ...rewriting.rules import replace, rewrite, rule
from ..dce import Dce
from ..hoist_from_scan import HoistFromScan
from ..hoist_invariants import HoistInvariants
from ..ungroup import ungroup
from .reverse import Reverse, rule_for


@dataclass(frozen=True)
class Differentiate(Pass):
    """Make `@main` also return its gradients, by reverse mode.

        func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
          %y = graph.exp %x : tensor<8xf32>
          func.return %y : tensor<8xf32>

    becomes

        func.func @main(%x: tensor<8xf32>, %cotangent_output0: tensor<8xf32>) -> ... {
          %y = graph.exp %x : tensor<8xf32>
          %grad_x = graph.mul %cotangent_output0, %y : tensor<8xf32>
          func.return %y, %grad_x : tensor<8xf32>, tensor<8xf32>

    An output of one element needs no cotangent. With several outputs, the gradient is that of
    their sum. Composites without a rule of their own are decomposed first, and work is hoisted
    out of loops, so that its gradient is outside them too.
    """

    name = "differentiate"
    changes_ports: ClassVar[bool] = True

    wrt: tuple[str, ...] = ()
    """The inputs to differentiate by, or patterns such as `w*`. By default, all that are floats.
    A constant, given by its SSA name, becomes an input."""
    of: tuple[str, ...] = ()
    """The outputs to differentiate. By default, all that are floats."""
    values: bool = True
    """Whether to keep the outputs, before the gradients."""

    def run(self, module: ModuleOp) -> None:
        main = program.main_function(module)
        if (
            program.level_of(module) != "graph"
            or program.definitions(module)
            or program.init_function(module)
        ):
            raise BrazeError("differentiate must come before hoist-constants and outline-kernels")
        block = main.body.block
        end = block.last_op
        assert end is not None
        in_ports, out_ports = ([port.name for port in side] for side in program.signature(main))
        inputs = dict[str, SSAValue](zip(in_ports, block.args, strict=True))

        def add_input(name: str, like: SSAValue) -> SSAValue:
            inputs[name] = block.insert_arg(like.type, len(block.args))
            return _hinted(inputs[name], name)

        constants = [each.result for each in main.walk() if isinstance(each, ConstantOp)]
        weights = {each.name_hint: each for each in constants if each.name_hint and self.wrt}
        wrt = _chosen(main, "input or weight", self.wrt, weights | inputs)
        for name in [name for name in wrt if name not in inputs]:
            if sum(each.name_hint == name for each in constants) > 1:
                raise LocatedError(main.location, f"several constants are called {name!r}")
            replace(weights[name].op, [add_input(name, weights[name])])

        ungroup(main, lambda _: True)
        rewrite(main, [_decompose, _sigmoid])
        HoistFromScan().run(module)
        HoistInvariants().run(module)

        ops, b = list(block.ops)[:-1], Builder(end)
        outputs = dict(zip(out_ports, end.operands, strict=True))
        seeds: list[tuple[SSAValue, SSAValue]] = []
        for name in _chosen(main, "output", self.of, outputs):
            spec = spec_of(y := outputs[name])
            if not expr.symbols(*spec.shape).isdisjoint(data_sizes(main)):
                reason = f"the size of {name!r} comes from the data, so no cotangent can be passed"
                raise LocatedError(main.location, reason)
            if spec.size == 1:
                seeds.append((y, b.constant(1, spec.dtype, spec.shape).value))
            else:
                seeds.append((y, add_input(_new_name("cotangent", name, inputs), y)))
        found = Reverse(mentioned_sizes(main)).sweep(b, ops, [inputs[n] for n in wrt], seeds)

        outputs = outputs if self.values else {}
        for name in wrt:
            spec, port = spec_of(inputs[name]), _new_name("grad", name, outputs)
            slope = found.get(inputs[name]) or b.constant(0, spec.dtype, spec.shape).value
            outputs[port] = _hinted(slope, port)
        end.operands = list(outputs.values())
        main.update_function_type()
        program.set_port_names(main, list(inputs), list(outputs))
        Dce().run(module)


@rule(op(Composite))
def _decompose(b: Builder, root: Composite) -> Tensor | Sequence[Tensor] | None:
    operands = [*map(b.tensor, root.operands)]
    if isinstance(root, AttentionOp):
        return b.cast(expanded(*operands, finite=True, **root.options).output, root.spec.dtype)
    return None if rule_for(root) else root.decompose(*operands, **root.options)


@rule(op("div", 1, op("add", 1, op("exp", op("neg", "x")))))
def _sigmoid(b: Builder, root: GraphOp, x: Tensor) -> Tensor:
    """JAX spells it so. Where that `exp` overflows, its gradient would be NaN."""
    return b.broadcast(b.sigmoid(x), root.spec.shape)


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """A name stands for itself, even if it has a `*` in it."""
    escaped = "*".join(map(glob.escape, pattern.split("*")))
    return [pattern] if pattern in names else [each for each in names if fnmatchcase(each, escaped)]


def _chosen(
    main: FuncOp, kind: str, patterns: Sequence[str], values: dict[str, SSAValue]
) -> list[str]:
    floats = [name for name, value in values.items() if spec_of(value).dtype.is_float]
    chosen: list[str] = []
    for pattern in patterns or ["*"]:
        if pattern in values and pattern not in floats:
            reason = f"{pattern!r} has no gradient: it is {spec_of(values[pattern])}, not floats"
            raise LocatedError(main.location, reason)
        if not (found := matching(pattern, floats)):
            called = f" is called {pattern!r}{suggestion(pattern, floats)}" if patterns else ""
            reason = f"no {kind} of floats{called or ' is there to differentiate'}"
            raise LocatedError(main.location, reason)
        chosen += found
    return list(dict.fromkeys(chosen))


def _new_name(prefix: str, name: str, taken: Collection[str]) -> str:
    name = f"{prefix}_{name}"
    return _new_name(prefix, name, taken) if name in taken else name


def _hinted(value: SSAValue, name: str) -> SSAValue:
    if value.name_hint is None and name.isascii() and name.isidentifier():
        value.name_hint = name
    return value
