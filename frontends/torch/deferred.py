"""A program that is imported again for each call's shapes."""

from __future__ import annotations

import io
import warnings
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from pathlib import Path

import torch
from torch.export import ExportedProgram
from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.sizes.input_shapes import match_shapes, with_sizes
from ...dialects.core.types.literal import Array
from ...dialects.core.types.spec import Port
from .importer import declared_outputs, import_program
from .inputs import input_port, mutated_buffers, name_symbols, user_inputs
from .mutation import functionalized
from .reader import read_program

_Shapes = Mapping[str, Sequence[int]]


class TorchModel:
    """It has its own weights, so the user's module may change afterwards."""

    def __init__(self, source: Path | ExportedProgram) -> None:
        with warnings.catch_warnings(action="ignore"):  # A copy makes deprecated objects again.
            self._program = read_program(source) if isinstance(source, Path) else deepcopy(source)

    def __reduce__(self) -> tuple[object, ...]:
        torch.export.save(self._program, file := io.BytesIO())
        return _from_bytes, (file.getvalue(),)

    @property
    def has_state(self) -> bool:
        return bool(mutated_buffers(functionalized(self._program)))

    def inputs(self, shapes: _Shapes, given: Collection[str] = ()) -> list[Port]:
        nodes = user_inputs(self._program)
        symbols = name_symbols(nodes, {})
        ports = [input_port(node, symbols) for node in nodes]
        sizes = match_shapes(ports, shapes)
        return [Port(name, with_sizes(spec, sizes)) for name, spec in ports]

    def outputs(self, shapes: _Shapes) -> list[Port]:
        return declared_outputs(self._program, name_symbols(user_inputs(self._program), shapes))

    def module(
        self, shapes: _Shapes, given: Collection[str] = (), values: Mapping[str, Array] = {}
    ) -> ModuleOp:
        return import_program(self._program, shapes)


def _from_bytes(data: bytes) -> TorchModel:
    return TorchModel(torch.export.load(io.BytesIO(data)))
