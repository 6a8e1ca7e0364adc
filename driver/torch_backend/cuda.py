"""Passing PyTorch's CUDA tensors to compiled code, in order with PyTorch's current stream.

PyTorch allocates the outputs. It reuses a freed tensor's memory only for later work on the same
stream, so no tensor need be kept until the GPU has caught up.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from operator import or_

import torch
from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.sizes import expr
from ...errors import BrazeError
from ...frontends.torch.tensors import TORCH_DTYPES
from ...runtime.cuda.device import KERNEL_ALIGNMENT
from ...runtime.cuda.direct import DirectRunner
from ...runtime.cuda.driver import cuda_device
from ...runtime.cuda.plan import LaunchPlan
from ...runtime.cuda.runner import Runner
from ..building import build_program
from ..gpu import native_target
from ..targets import SIMULATORS, names_gpu
from .launching import Launcher, Run
from .options import Options

_GPU = torch.device("cuda", 0)


def cuda_launcher_of(module: ModuleOp, device: torch.device, options: Options) -> Launcher:
    if device != _GPU:
        raise BrazeError(
            f"Braze runs on the first GPU, and these tensors are on {device}: "
            "choose the GPU with CUDA_VISIBLE_DEVICES"
        )
    target = options.request.target or "cuda"
    if not names_gpu(target) or target in SIMULATORS:
        raise BrazeError(f"the target {target!r} cannot take tensors on {device}")
    # The code is never saved for another machine, so it needs no portable form.
    if target == "cuda" and options.request.tuning is None:
        target = native_target() or target
    request = replace(options.request, source=module, target=target)
    plan = build_program(request, options.threads, options.cache)
    assert isinstance(plan, LaunchPlan)
    return _WithDataSizes(plan) if plan.signature.data_sizes else _ByAddresses(plan)


class _ByAddresses(Launcher):
    def __init__(self, plan: LaunchPlan) -> None:
        super().__init__(plan.signature)
        self._runner = DirectRunner(plan, cuda_device())

    def prepare(self, sizes: Mapping[str, int]) -> Run:
        run = self._runner.prepare(sizes)
        makers = [
            partial(torch.empty, shape, dtype=TORCH_DTYPES[dtype], device=_GPU)
            for shape, dtype in self.made_types(sizes)
        ]

        def call(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
            stream, outputs = _current_stream(), [make() for make in makers]
            addresses = self.addresses(tensors, outputs)
            if reduce(or_, addresses[: len(tensors)], 0) % KERNEL_ALIGNMENT:
                return call_with_aligned(tensors)
            run(addresses, stream)
            return outputs

        def call_with_aligned(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
            """A slice may start anywhere, but kernels load whole vectors."""
            aligned = [x.clone() if x.data_ptr() % KERNEL_ALIGNMENT else x for x in tensors]
            outputs = call(aligned)
            for place in self.donated:
                if aligned[place] is not tensors[place]:
                    tensors[place].copy_(aligned[place])
            return outputs

        return call


class _WithDataSizes(Launcher):
    """Only the run finds the outputs' shapes, so it waits for the GPU, and has its own memory."""

    def __init__(self, plan: LaunchPlan) -> None:
        super().__init__(plan.signature)
        self._runner = Runner(plan, cuda_device())

    def prepare(self, sizes: Mapping[str, int]) -> Run:
        ports, donations = self.signature.inputs, self.signature.donations

        def call(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
            _current_stream()  # The runner waits for it, unless this refuses.
            inputs = {port.name: x.detach() for port, x in zip(ports, tensors, strict=False)}
            for name, (shape, dtype) in ports[len(tensors) :]:
                extents = [expr.evaluate(size, sizes) for size in shape]
                inputs[name] = torch.empty(extents, dtype=TORCH_DTYPES[dtype], device=_GPU)
            outputs = list(map(torch.from_dlpack, self._runner.run_on_device(inputs)))
            for output, given in donations.items():
                tensors[given].copy_(outputs[output])
            return outputs

        return call


def _current_stream() -> int:
    stream = torch._C._cuda_getCurrentRawStream(_GPU.index)
    if stream and torch.cuda.is_current_stream_capturing():
        raise BrazeError(
            "Braze replays CUDA graphs of its own, which cannot be captured in another"
        )
    return stream
