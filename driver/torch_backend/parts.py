"""The compiled forms of one part of a graph.

A part is compiled with dynamo's symbols as open sizes. A few things give it a further form:

- Symbols that were all equal when they were captured share one open size, until a call parts them.
  Dynamo gives each layer of a key-value cache its own, and equal layers would not share kernels.
- The importer takes an open size to be positive. So a symbol that is 0 in a call is fixed, and a
  negative one is minus an open size.
- Sizes that the open form cannot take, or all if there can be none, get a form with fixed sizes.
"""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import TypeAlias

import torch
from torch._dynamo.convert_frame import compile_lock
from torch.fx import Node
from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Shape
from ...frontends.torch.captured import Part, Refused, import_part
from ...runtime.float_environment import default_float_environment
from ..garbage import gc_paused
from .cuda import cuda_launcher_of
from .fallback import warn_once
from .launching import Launcher, Run, cpu_launcher_of
from .options import Options

PartFunction: TypeAlias = Callable[[tuple[int, ...], list[torch.Tensor]], Sequence[torch.Tensor]]
"""From the values of a part's symbols and its inputs to its outputs."""
Constants: TypeAlias = Callable[[], Mapping[Node, torch.Tensor]]

# How many sets of sizes stay prepared. Each may hold its own code and scratch memory.
_SIZES_KEPT = 64
# A batch and a length may well be equal by chance. Three sizes hardly are.
_FEWEST_TO_MERGE = 3


@contextmanager
def compiling() -> Iterator[None]:
    """The importer traces decompositions, and a trace changes PyTorch's state for all threads."""
    as_dynamo_does = torch.compiler._compile_session_context()
    with compile_lock, as_dynamo_does, gc_paused(), default_float_environment():
        yield


def part_function(part: Part, options: Options, frozen: Collection[Node]) -> PartFunction:
    """Raises `Refused` for the nodes that cannot be imported even with fixed sizes."""
    forms, examples = _Forms(part, options, dict), tuple(part.symbols.values())
    try:
        forms.import_ahead(_open_form(part, examples)[0])
    except Refused:
        forms.import_ahead(examples)
    constant = [node for node in part.inputs if node in frozen]
    return _with_frozen(part, options, constant) if constant else forms.function()


def launcher_of(module: ModuleOp, device: torch.device, options: Options) -> Launcher:
    if device.type == "cuda":
        return cuda_launcher_of(module, device, options)
    return cpu_launcher_of(module, options)


def _open_form(part: Part, values: Sequence[int]) -> tuple[Shape, dict[str, int]]:
    """A size for each of the part's symbols, and the value of each open size in those."""
    names, examples = list(map(str, part.symbols)), list(part.symbols.values())
    counts, shared = Counter(examples), dict(zip(examples, names, strict=True))
    merged = [
        shared[example] if counts[example] >= _FEWEST_TO_MERGE else name
        for name, example in zip(names, examples, strict=True)
    ]
    if len(set(zip(merged, values, strict=True))) == len(set(merged)):
        names = merged
    pairs = list(zip(names, values, strict=True))
    meanings = tuple(expr.symbol(name) * (1 if n > 0 else -1) if n else 0 for name, n in pairs)
    return meanings, {name: abs(n) for name, n in pairs}


class _Forms:
    """A form goes by its meanings: a size, open or fixed, for each of the part's symbols."""

    def __init__(self, part: Part, options: Options, constants: Constants) -> None:
        self._part, self._options, self._constants = part, options, constants
        self._imported: dict[Shape, ModuleOp] = {}
        self._open: dict[Shape, Launcher | str] = {}
        """Each one's code, or why there is none."""

    def import_ahead(self, meanings: Shape) -> None:
        self._imported[meanings] = import_part(self._part, meanings, self._constants())

    def function(self) -> PartFunction:
        prepared = lru_cache(_SIZES_KEPT)(self._prepare)

        def compiled(sizes: tuple[int, ...], tensors: list[torch.Tensor]) -> Sequence[torch.Tensor]:
            return prepared(sizes)(tensors)

        return compiled

    def _prepare(self, given: tuple[int, ...]) -> Run:
        values = tuple(map(int, given))
        meanings, sizes = _open_form(self._part, values)
        if meanings not in self._open:
            try:
                self._open[meanings] = self._compile(meanings)
            except Refused as error:
                self._open[meanings] = str(error)
        form = self._open[meanings]
        reason = form if isinstance(form, str) else form.objection(sizes)
        if isinstance(form, Launcher) and not reason:
            return form.prepare(sizes)
        run = self._compile(values).prepare({})
        warn_once(reason, f"Braze compiles again for each new size, since {reason}")
        return run

    @compiling()
    def _compile(self, meanings: Shape) -> Launcher:
        if meanings not in self._imported:
            self.import_ahead(meanings)
        return launcher_of(self._imported.pop(meanings), self._part.device, self._options)


def _with_frozen(part: Part, options: Options, frozen: Sequence[Node]) -> PartFunction:
    """Dynamo uses one graph for all modules that look alike, so each module gets its own code."""
    places = [place for place, node in enumerate(part.inputs) if node in frozen]
    others = sorted(set(range(len(part.inputs))).difference(places))
    known: dict[Hashable, tuple[object, PartFunction]] = {}

    def forget(key: Hashable, _: object) -> None:
        known.pop(key, None)

    def compiled(sizes: tuple[int, ...], tensors: list[torch.Tensor]) -> Sequence[torch.Tensor]:
        given = [tensors[place] for place in places]
        key, versions = tuple(map(id, given)), _versions(given)
        if (found := known.get(key)) is None or found[0] != versions:
            references = [weakref.ref(tensor, partial(forget, key)) for tensor in given]

            def constants() -> dict[Node, torch.Tensor]:
                pairs = zip(frozen, (each() for each in references), strict=True)
                return {node: tensor for node, tensor in pairs if tensor is not None}

            found = known[key] = versions, _Forms(part, options, constants).function()
        return found[1](sizes, [tensors[place] for place in others])

    return compiled


def _versions(tensors: Sequence[torch.Tensor]) -> list[int]:
    """PyTorch counts the writes to a tensor, unless it was made in inference mode."""
    try:
        return [tensor._version for tensor in tensors]
    except RuntimeError:
        return [tensor._version for tensor in tensors if not tensor.is_inference()]
