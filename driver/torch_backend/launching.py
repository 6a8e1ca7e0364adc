"""Compiling a part's module, and passing PyTorch's tensors to its code."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.sizes import expr
from ...dialects.core.types.dtypes import DType
from ...errors import BrazeError
from ...frontends.torch.tensors import TORCH_DTYPES, array_of, tensor_of
from ...runtime.cpu.direct import DirectRunner
from ...runtime.cpu.program import Program
from ...runtime.cpu.storage import RECYCLED_BYTES, Recycler
from ...runtime.formulas import formulas
from ...runtime.signature import Signature
from ..building import build_program
from ..interface import Model
from ..lowering import lower
from ..model import program_model, reference_model
from .options import Options

Run: TypeAlias = Callable[[list[torch.Tensor]], Sequence[torch.Tensor]]
"""From contiguous inputs to new, contiguous outputs. It writes a donated output over its input."""


class Launcher:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self._slacks = formulas(signature.slacks)
        self.donated = [given for _, given in sorted(signature.donations.items())]
        """The places of the inputs that the last outputs are written over."""
        self.made = [spec for _, spec in signature.outputs[: -len(self.donated) or None]]
        """The other outputs."""
        self._extents = formulas(size for spec in self.made for size in spec.shape)

    def objection(self, sizes: Mapping[str, int]) -> str:
        """Why the code cannot take these sizes, if it cannot."""
        pairs = zip(self.signature.slacks, self._slacks(sizes), strict=True)
        return next((self.signature.complaint(slack) for slack, value in pairs if value < 0), "")

    def prepare(self, sizes: Mapping[str, int]) -> Run:
        raise NotImplementedError

    def made_types(self, sizes: Mapping[str, int]) -> list[tuple[tuple[int, ...], DType]]:
        extents = iter(self._extents(sizes))
        return [(tuple(next(extents) for _ in shape), dtype) for shape, dtype in self.made]

    def addresses(self, inputs: list[torch.Tensor], made: list[torch.Tensor]) -> list[int]:
        """Of all the code's inputs and outputs."""
        addresses = list(map(torch.Tensor.data_ptr, inputs))
        if 0 in addresses and any(x.numel() and not x.data_ptr() for x in inputs):
            raise BrazeError("a tensor has no memory: it is a fake one, or its storage was freed")
        addresses += [0] * (len(self.signature.inputs) - len(inputs))  # They only give a size.
        addresses += map(torch.Tensor.data_ptr, made)
        addresses += map(addresses.__getitem__, self.donated)
        return addresses


def cpu_launcher_of(module: ModuleOp, options: Options) -> Launcher:
    request = replace(options.request, source=module)
    if request.target == "reference":
        return _ByArrays(reference_model(lower(request)))
    program = build_program(request, options.threads, options.cache)
    if isinstance(program, Program) and not program.signature.data_sizes:
        return _ByAddresses(program, options.threads)
    return _ByArrays(program_model(program, options.threads))


class _ByAddresses(Launcher):
    """Each tensor's type has been checked, so all that the code needs is where it lies."""

    def __init__(self, program: Program, threads: int) -> None:
        super().__init__(program.signature)
        has_enough_threads = threads <= torch.get_num_threads()
        neighbour = torch._C.__file__ if has_enough_threads else None
        self._runner = DirectRunner(program, threads, neighbour)
        self._recyclers = [Recycler() for _ in self.made]

    def prepare(self, sizes: Mapping[str, int]) -> Run:
        run, pairs = (
            self._runner.prepare(sizes),
            zip(self.made_types(sizes), self._recyclers, strict=True),
        )
        makers = [_maker(shape, dtype, recycler) for (shape, dtype), recycler in pairs]

        def call(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
            outputs = [make() for make in makers]
            run(self.addresses(tensors, outputs))
            return outputs

        return call


def _maker(shape: tuple[int, ...], dtype: DType, recycler: Recycler) -> Callable[[], torch.Tensor]:
    if (nbytes := math.prod(shape) * dtype.numpy.itemsize) < RECYCLED_BYTES:
        return partial(torch.empty, shape, dtype=TORCH_DTYPES[dtype], device="cpu")
    return lambda: tensor_of(recycler.new_array(shape, dtype.numpy, nbytes))


class _ByArrays(Launcher):
    """For any model, through its public call."""

    def __init__(self, model: Model) -> None:
        super().__init__(model._signature)
        self._model = model

    def prepare(self, sizes: Mapping[str, int]) -> Run:
        ports, donations = self.signature.inputs, self.signature.donations

        def call(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
            arrays = list(map(array_of, tensors))
            for _, (shape, dtype) in ports[len(arrays) :]:
                arrays.append(np.empty([expr.evaluate(n, sizes) for n in shape], dtype.numpy))
            inputs = {port.name: array for port, array in zip(ports, arrays, strict=True)}
            outputs = self._model.run(inputs)
            for output, given in donations.items():
                arrays[given][...] = outputs[output]
            return list(map(tensor_of, outputs))

        return call
