"""PyTorch's own decompositions, for the operators that are not in the table.

One node is traced at a time, so the rest of the program is not traced again and keeps its names.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import torch
from torch._C import DispatchKey
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import ConstantSource
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils import _pytree as pytree

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Atom, Expr, Size
from ...dialects.graph import Builder, Tensor
from ...errors import BrazeError
from .mutation import is_functional
from .pairs import Complex
from .sizes import Symbols
from .tensors import TORCH_DTYPES

# Python's min and max would compare the example sizes, and require that outcome of every call.
_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": torch.sym_min,
    "max": torch.sym_max,
}

_Argument: TypeAlias = Tensor | Complex | Expr


class _Trace(NamedTuple):
    module: GraphModule
    meanings: Mapping[Any, Size]
    slacks: list[Size]


class Decomposition(NamedTuple):
    module: GraphModule
    arguments: list[_Argument]
    """For its placeholders."""
    symbols: Symbols
    slacks: list[Size]
    """It is right only where these are at least 0."""


# For each builder, the traces so far. A model's layers mostly repeat the first one's operators.
_TRACES: WeakKeyDictionary[Builder, dict[str, _Trace | None]] = WeakKeyDictionary()


def decompose(
    b: Builder,
    target: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    examples: Mapping[str, int],
) -> Decomposition | None:
    """One step towards simpler operators. Where sizes matter, it is for sizes like `examples`."""
    if (formula := _formula(target)) is None:
        return None
    # Some decompositions write to a list that they are given, and fx's lists forbid that.
    args = [list(each) if isinstance(each, list) else each for each in args]
    leaves, structure = pytree.tree_flatten((args, dict(kwargs)))
    arguments = [leaf for leaf in leaves if isinstance(leaf, _Argument)]
    # The fake operands are on the CPU, wherever the real ones are.
    leaves = [torch.device("cpu") if isinstance(leaf, torch.device) else leaf for leaf in leaves]

    def call(*fakes: Any) -> Any:
        given = iter(fakes)
        filled = [next(given) if isinstance(leaf, _Argument) else leaf for leaf in leaves]
        positional, named = pytree.tree_unflatten(filled, structure)
        results = formula(*positional, **named)
        if results is NotImplemented:
            raise NotImplementedError("it has no decomposition for these arguments")
        return list(results) if isinstance(results, tuple) else results  # and never a named tuple

    traces, key = _TRACES.setdefault(b, {}), signature(target, args, kwargs)
    if key not in traces:
        traces[key] = _trace(call, arguments, examples)
    if (trace := traces[key]) is None:
        return None
    return Decomposition(trace.module, arguments, Symbols(dict(trace.meanings)), trace.slacks)


def signature(target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """All that a decomposition depends on. A tensor prints as its type, a module as its code."""
    return f"{target}{list(args)}{dict(kwargs)}"


def _trace(
    call: Callable[..., Any], arguments: list[_Argument], examples: Mapping[str, int]
) -> _Trace | None:
    tracer = _Tracer(examples)
    try:
        module = tracer.trace(call, arguments)
        if not is_functional(module.graph):
            module = tracer.trace(torch.func.functionalize(module), arguments)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise BrazeError(f"not supported, and PyTorch cannot decompose it: {reason}") from error
    if not is_functional(module.graph):
        return None
    slacks = [tracer.symbols.translate(guard.expr) for guard in tracer.environment.guards]
    module.graph.eliminate_dead_code()
    return _Trace(module, tracer.symbols.meanings, slacks)


def _formula(target: Any) -> Callable[..., Any] | None:
    if not isinstance(target, OpOverload):
        return target if isinstance(target, GraphModule) else None
    if not target._can_decompose():
        return decomposition_table.get(target)
    # A composite that also has a kernel, as `silu_backward` does, may decompose to itself.
    has_kernel = target.namespace == "aten" and target.has_kernel_for_dispatch_key(DispatchKey.CPU)
    return (has_kernel and decomposition_table.get(target)) or target.decompose


class _Tracer:
    """Has symbols of its own, so that what a trace assumes never changes the user's program."""

    def __init__(self, examples: Mapping[str, int]) -> None:
        self.environment = ShapeEnv()
        self.symbols = Symbols()
        self._sizes = {name: self._new_size(name, size) for name, size in examples.items()}
        self._atoms = expr.AtomTable(self._fake_atom)
        self._mode = FakeTensorMode(shape_env=self.environment)

    def trace(self, function: Callable[..., Any], arguments: list[_Argument]) -> GraphModule:
        # Without the Python dispatcher, kernels in C++ infer the shapes, and fix the open sizes.
        # The caller's autocast is not the program's, whose casts are nodes already.
        with self._mode, torch.no_grad(), enable_python_dispatcher(), torch._C._DisableAutocast():
            return make_fx(function)(*map(self._fake, arguments))

    def _new_size(self, name: str, example: int) -> Any:
        symbol = self.environment.create_symbol(example, ConstantSource(name), DimDynamic.DYNAMIC)
        self.symbols.meanings[symbol] = expr.symbol(name)
        return self.environment.create_symintnode(symbol, hint=example)

    def _fake_atom(self, atom: Atom) -> Any:
        if not atom.args:
            return self._sizes[atom.name]
        return _FUNCTIONS[atom.kind](*map(self._fake, atom.args))

    def _fake(self, value: _Argument | Size) -> Any:
        if isinstance(value, Complex):
            shape, dtype = value.real.spec
            return torch.empty(list(map(self._fake, shape)), dtype=TORCH_DTYPES[dtype].to_complex())
        if not isinstance(value, Tensor):
            terms = expr.terms_of(value).items()
            return sum(math.prod([self._atoms[a] for a in atoms], start=n) for atoms, n in terms)
        return torch.empty(list(map(self._fake, value.shape)), dtype=TORCH_DTYPES[value.dtype])
