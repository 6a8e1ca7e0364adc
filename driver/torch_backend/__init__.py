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

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch._dynamo import config
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.fx import GraphModule, Node

from ...frontends.torch.captured import Part, Refused
from .cuda_attention import CUDA_ATTENTION
from .fallback import fall_back, forget_warnings
from .options import Options
from .parts import PartFunction, part_function
from .randomness import separate_draws
from .splitting import Split
from .stitching import Stitcher
from .training import lstm_by_steps, partition


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Sequence[Any]]:
    checked = Options.checked(options or {}, mode)
    compiler = aot_autograd(
        inference_compiler=partial(_compiler, checked, _parameters),
        fw_compiler=partial(_compiler, checked, partial(_parameters, is_training=True)),
        bw_compiler=partial(_compiler, checked, lambda _: ()),
        partition_fn=partition,
        decompositions=CUDA_ATTENTION,
        keep_inference_input_mutations=True,
    )
    is_by_steps = torch.is_grad_enabled() and config.allow_rnn and not checked.fallback
    with lstm_by_steps() if is_by_steps else nullcontext():
        return compiler(graph, example_inputs)


vars(backend)["reset"] = forget_warnings  # which `torch.compiler.reset()` calls


def _parameters(module: GraphModule, is_training: bool = False) -> list[Node]:
    """The inputs that are parameters or buffers, and that are not being trained."""
    about: Any = TracingContext.get().fw_metadata
    inputs = module.graph.find_nodes(op="placeholder")
    return [
        inputs[place]
        for place in about.static_input_indices
        if not about.input_info[place].mutates_data
        and not (is_training and about.input_info[place].requires_grad)
    ]


def _compiler(
    options: Options,
    parameters: Callable[[GraphModule], Collection[Node]],
    module: GraphModule,
    _example_inputs: Sequence[Any],
) -> Callable[[list[Any]], Any]:
    """The work waits for the first call, when PyTorch is no longer tracing and tensors are real."""
    frozen, lock = parameters(module) if options.frozen else (), threading.Lock()
    function: Callable[..., Any] | None = None

    def run(arguments: list[Any]) -> Any:
        nonlocal function
        if function is None:
            with lock:
                function = function or _function(module, options, set(frozen))
        return function(*arguments)

    vars(run)["_boxed_call"] = True
    return run


def _function(module: GraphModule, options: Options, frozen: set[Node]) -> Callable[..., Any]:
    separate_draws(module.graph)
    refused: dict[Node, str] = {}
    while True:
        stitcher, known = Stitcher(Split(module.graph, refused), frozen), len(refused)
        functions: list[PartFunction] = []
        for part in stitcher.parts:
            try:
                functions.append(part_function(part, options, _frozen_in(part, frozen)))
            except Refused as error:
                refused |= error.reasons
        if len(functions) == len(stitcher.parts):
            fall_back(refused, options.fallback)
            return stitcher.function(module, functions)
        assert len(refused) > known, "a node that PyTorch runs was imported"


def _frozen_in(part: Part, frozen: set[Node]) -> list[Node]:
    return [node for node in part.inputs if node in frozen]
