"""The compiled forms of one part of a graph.

A part is compiled once, with dynamo's symbols as open sizes. A call with sizes that this form
cannot take gets a form of its own, with those sizes fixed.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import TypeAlias

import torch
from torch.fx import Node
from xdsl.dialects.builtin import ModuleOp

from ...frontends.torch.captured import Part, Refused, import_part
from ...runtime.float_environment import default_float_environment
from ..garbage import gc_paused
from .cuda import cuda_launcher_of
from .fallback import warn_once
from .launching import Launcher, Run, cpu_launcher_of
from .options import Options

PartFunction: TypeAlias = Callable[[tuple[int, ...], list[torch.Tensor]], Sequence[torch.Tensor]]
"""From the values of a part's symbols and its inputs to its outputs."""

# How many sets of sizes stay prepared. Each may hold its own code and scratch memory.
_SIZES_KEPT = 64


def part_function(part: Part, options: Options, frozen: Sequence[Node]) -> PartFunction:
    """Raises `Refused` for the nodes that cannot be imported even with fixed sizes."""
    module = None
    try:
        module = _imported(part)
    except Refused as error:
        if not part.symbols:
            raise
        _imported(part, list(part.symbols.values()))
        warn_once(str(error), f"Braze compiles again for each new size, because of {error}")
    if frozen:
        return _with_frozen(part, options, frozen, is_open=module is not None)
    return _for_any_sizes(part, options, module, dict)


def launcher_of(module: ModuleOp, device: torch.device, options: Options) -> Launcher:
    if device.type == "cuda":
        return cuda_launcher_of(module, device, options)
    return cpu_launcher_of(module, options)


def _imported(
    part: Part, sizes: Sequence[int] | None = None, constants: Mapping[Node, torch.Tensor] = {}
) -> ModuleOp:
    with gc_paused(), default_float_environment():
        return import_part(part, sizes, constants)


def _for_any_sizes(
    part: Part,
    options: Options,
    module: ModuleOp | None,
    constants: Callable[[], Mapping[Node, torch.Tensor]],
) -> PartFunction:
    """`module` has open sizes, if they are possible."""
    names, modules = list(map(str, part.symbols)), [module] if module else []
    launchers: list[Launcher] = []

    @lru_cache(_SIZES_KEPT)
    def prepared(sizes: tuple[int, ...]) -> Run:
        if modules:
            launchers.append(launcher_of(modules[0], part.device, options))
            modules.clear()
        known = dict(zip(names, map(int, sizes), strict=True))
        if launchers and launchers[0].takes(known):
            return launchers[0].prepare(known)
        if launchers:
            text = "Braze compiles again for each size that its code for open sizes cannot take"
            warn_once(text, f"{text}, such as {sizes}")
        fixed = _imported(part, list(known.values()), constants())
        return launcher_of(fixed, part.device, options).prepare({})

    def compiled(sizes: tuple[int, ...], tensors: list[torch.Tensor]) -> Sequence[torch.Tensor]:
        return prepared(sizes)(tensors)

    return compiled


def _with_frozen(
    part: Part, options: Options, frozen: Sequence[Node], is_open: bool
) -> PartFunction:
    """Dynamo uses one graph for all modules that look alike, so each module gets its own code."""
    places = [place for place, node in enumerate(part.inputs) if node in frozen]
    others = sorted(set(range(len(part.inputs))).difference(places))
    forms: dict[Hashable, tuple[object, PartFunction]] = {}

    def forget(key: Hashable, _: object) -> None:
        forms.pop(key, None)

    def compiled(sizes: tuple[int, ...], tensors: list[torch.Tensor]) -> Sequence[torch.Tensor]:
        given = [tensors[place] for place in places]
        key, versions = tuple(map(id, given)), _versions(given)
        if (form := forms.get(key)) is None or form[0] != versions:
            references = [weakref.ref(tensor, partial(forget, key)) for tensor in given]

            def constants() -> dict[Node, torch.Tensor]:
                pairs = zip(frozen, (each() for each in references), strict=True)
                return {node: tensor for node, tensor in pairs if tensor is not None}

            module = _imported(part, None, constants()) if is_open else None
            form = forms[key] = versions, _for_any_sizes(part, options, module, constants)
        return form[1](sizes, [tensors[place] for place in others])

    return compiled


def _versions(tensors: Sequence[torch.Tensor]) -> list[int] | None:
    """PyTorch counts the writes to a tensor, unless it was made in inference mode."""
    with suppress(RuntimeError):
        return [tensor._version for tensor in tensors]
    return None
