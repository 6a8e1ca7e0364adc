"""From any source to a valid module of our own."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

from xdsl.dialects.builtin import ModuleOp

from ..dialects.core.text import decode, parse_module, quoting
from ..dialects.core.verification.verify import verify_module
from ..errors import BrazeError
from ..frontends.mlir import find_importer
from .arguments import Shapes, is_text
from .functions import Function
from .plugins import load_installed_plugins
from .shapes import fix_shapes

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch.export import ExportedProgram

Source: TypeAlias = "str | os.PathLike[str] | ModuleOp | Function | ModelProto | ExportedProgram"

_ONNX_SUFFIXES = (".onnx", ".onnxtxt")
MODEL_SUFFIXES = (*_ONNX_SUFFIXES, ".pt2", ".pb")
"""The files that are plainly not IR text."""

_SUPPORTED = (
    "Braze reads .onnx, .onnxtxt, .pt2, .pb and .mlir files, an onnx.ModelProto,"
    " a program from torch.export.export, a function with @braze.function, IR text"
    " and an xDSL module"
)


def load_module(source: Source, shapes: Shapes, outputs: Sequence[str] = ()) -> ModuleOp:
    load_installed_plugins()
    if isinstance(source, str | os.PathLike) and os.fsdecode(source).lower().endswith(".pb"):
        from ..frontends.tensorflow import import_graph_def

        return import_graph_def(Path(os.fsdecode(source)), shapes, outputs)
    if outputs:
        raise BrazeError("outputs can be chosen only for a TensorFlow .pb file")
    if isinstance(source, ModuleOp):
        verify_module(source)
        return _with_shapes(source.clone(), shapes)
    if isinstance(source, Function):
        return _with_shapes(source.module(shapes), shapes)
    if isinstance(source, str) and is_text(source):
        return load_text(source, "<text>", shapes)
    if _is_model_proto(source):
        return _import_onnx(source, shapes)
    if _is_exported_program(source):
        return _import_torch(source, shapes)
    if not isinstance(source, str | os.PathLike):
        raise BrazeError(f"a {type(source).__name__} is not supported as a source: {_SUPPORTED}")
    name = os.fsdecode(source)
    if not name or "\0" in name:
        raise BrazeError(f"{name!r} is neither the path of a source nor IR text")
    path = Path(name)
    if path.suffix.lower() in _ONNX_SUFFIXES:
        return _import_onnx(path, shapes)
    if path.suffix.lower() == ".pt2":
        return _import_torch(path, shapes)
    if path.suffix.lower() == ".braze":
        raise BrazeError(f"{name}: this model is compiled already: use braze.load or braze run")
    if path.suffix.lower() != ".mlir":
        raise BrazeError(f"{name}: this kind of file is not supported: {_SUPPORTED}")
    return load_text(read_text(name), name, shapes)


def onnx_source(source: Source) -> Path | ModelProto | None:
    """The source, if it is an ONNX model."""
    if isinstance(source, str | os.PathLike):
        path = Path(os.fsdecode(source))
        return path if path.suffix.lower() in _ONNX_SUFFIXES and "\n" not in str(path) else None
    return source if _is_model_proto(source) else None


def torch_source(source: Source) -> Path | ExportedProgram | None:
    """The source, if it is from `torch.export`."""
    if isinstance(source, str | os.PathLike):
        path = Path(os.fsdecode(source))
        return path if path.suffix.lower() == ".pt2" and "\n" not in str(path) else None
    return source if _is_exported_program(source) else None


def load_text(text: str, filename: str, shapes: Shapes, unregistered: bool = False) -> ModuleOp:
    """Braze's own IR, StableHLO or linalg. For `unregistered`, see `parse_module`."""
    with quoting(text, filename):
        importer = find_importer(text)
        module = (
            importer(text, filename) if importer else parse_module(text, filename, unregistered)
        )
        verify_module(module)
        return _with_shapes(module, shapes)


def read_text(filename: str) -> str:
    try:
        with open(filename, "rb") as file:
            return decode(file.read(), filename)
    except OSError as error:
        raise BrazeError(f"{filename}: cannot read the file: {error.strerror}") from None


def _with_shapes(module: ModuleOp, shapes: Shapes) -> ModuleOp:
    if shapes:
        fix_shapes(module, shapes)
        verify_module(module)
    return module


def _is_model_proto(source: object) -> TypeGuard[ModelProto]:
    # Importing onnx takes seconds, and whoever holds a model has imported it already.
    return "onnx" in sys.modules and isinstance(source, sys.modules["onnx"].ModelProto)


def _is_exported_program(source: object) -> TypeGuard[ExportedProgram]:
    export = sys.modules.get("torch.export")
    return export is not None and isinstance(source, export.ExportedProgram)


def _import_torch(source: Path | ExportedProgram, shapes: Shapes) -> ModuleOp:
    if find_spec("torch") is None:
        raise BrazeError(f"{source}: reading it needs PyTorch: pip install 'braze[torch]'")
    from ..frontends.torch import import_program

    return _with_shapes(import_program(source, shapes), shapes)


def _import_onnx(source: Path | ModelProto, shapes: Shapes) -> ModuleOp:
    from ..frontends.onnx import import_model

    return import_model(source, shapes or None)
