"""`torch.compile(module, backend="braze")`. PyTorch finds `backend` by an entry point.

AOTAutograd turns what dynamo captured into graphs of ATen's operators: one for inference, or a
forward and a backward one. It deals with autocast, aliases and `requires_grad`. At a graph's first
call:

1. `splitting.py` divides its nodes into parts to compile and the rest, which PyTorch runs.
2. Each part is imported. If some nodes are refused, they join the rest and the split is made again.
3. `stitching.py` writes the function that calls the parts and PyTorch in turn.
4. `parts.py` compiles each part, and `launching.py` or `cuda.py` passes tensors to its code.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import _disable_current_modes

from ...frontends.torch.captured import Refused
from .cuda_attention import CUDA_ATTENTION
from .fallback import fall_back, forget_warnings
from .inputs import guard_offsets, parameters, unwritten
from .options import Options
from .parts import PartFunction, compiling, part_function
from .randomness import separate_draws
from .splitting import Split
from .stitching import Stitcher
from .training import differentiable_lstms, partition


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Sequence[Any]]:
    checked = Options.checked(options or {}, mode)
    guard_offsets(graph.graph)
    frozen = parameters(graph.graph, example_inputs) if checked.frozen else {}
    untrained = [place for place, is_trained in frozen.items() if not is_trained]
    trace = aot_autograd(
        inference_compiler=partial(_compiler, checked, frozen),
        fw_compiler=partial(_compiler, checked, untrained),
        bw_compiler=partial(_compiler, checked, (), is_guarded=False),
        partition_fn=partition,
        decompositions=CUDA_ATTENTION,
        keep_inference_input_mutations=True,
    )
    with differentiable_lstms(graph.graph):
        return trace(graph, example_inputs)


vars(backend)["reset"] = forget_warnings  # which `torch.compiler.reset()` calls


def _compiler(
    options: Options,
    frozen: Collection[int],
    module: GraphModule,
    _example_inputs: Sequence[Any],
    is_guarded: bool = True,
) -> Callable[[list[Any]], Any]:
    """The work waits for the first call, when PyTorch is no longer tracing and tensors are real."""
    function: Callable[..., Any] | None = None

    def run(arguments: list[Any]) -> Any:
        nonlocal function
        if function is not None:
            return function(*arguments)
        # PyTorch watches a first call with a mode that refuses subclasses of `Tensor`.
        with _disable_current_modes():
            with compiling():
                function = function or _function(module, options, frozen, is_guarded)
            return function(*arguments)

    vars(run)["_boxed_call"] = True
    return run


def _function(
    module: GraphModule, options: Options, places: Collection[int], is_guarded: bool
) -> Callable[..., Any]:
    separate_draws(module.graph)
    frozen, refused = unwritten(module.graph, places), dict[Node, str]()
    while True:
        stitcher, known = Stitcher(Split(module.graph, refused), frozen, is_guarded), len(refused)
        functions: list[PartFunction] = []
        for part in stitcher.parts:
            try:
                functions.append(part_function(part, options, frozen))
            except Refused as error:
                refused |= error.reasons
        if len(functions) == len(stitcher.parts):
            fall_back(refused, options.fallback)
            return stitcher.function(module, functions)
        assert len(refused) > known, "a node that PyTorch runs was imported"
