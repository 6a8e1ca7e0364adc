"""Carrying the names in `typical=` over to the open sizes that an importer has left."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from ..dialects.core import program
from ..dialects.core.sizes import expr
from ..dialects.core.types.spec import Port
from .request import Request
from .rereading import importable

Typical = tuple[tuple[str, tuple[int, int]], ...]


def typical_in(module: ModuleOp, request: Request) -> Typical:
    """The source is read again only if a name is not one of the module's."""
    sizes = [size for port in _inputs(module) for size in port.spec.shape]
    if expr.symbols(*sizes).issuperset(dict(request.typical)):
        return request.typical
    source = importable(request)
    return carried_over(request.typical, source.inputs({}) if source else [], module)


def carried_over(typical: Typical, declared: Sequence[Port], module: ModuleOp) -> Typical:
    """A size that was found equal to another gives that its range. A fixed one needs none."""
    shapes = {name: spec.shape for name, spec in _inputs(module)}
    heirs = {
        expr.as_symbol(old): expr.as_symbol(new)
        for name, spec in declared
        for old, new in zip(spec.shape, shapes.get(name, ()), strict=False)
    }
    return tuple((heir, ends) for name, ends in typical if (heir := heirs.get(name, name)))


def _inputs(module: ModuleOp) -> list[Port]:
    return program.signature(program.main_function(module))[0]
