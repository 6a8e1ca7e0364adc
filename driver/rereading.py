"""How a compiled model gets at its source again, to compile a variant of itself."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from ..dialects.core.types.files import Stamp, stamp_of
from ..errors import BrazeError
from .arguments import Shapes
from .request import Request

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from ..dialects.core.types.spec import Port

# A larger source in memory is not copied only for the sake of rare shapes: memory would double.
_MOST_ELEMENTS_TO_COPY = 2**22


class Importable(Protocol):
    """A front end's model, read but not yet imported. `given` are the names in a call."""

    def inputs(self, shapes: Shapes, given: Collection[str] = ()) -> list[Port]: ...
    def outputs(self, shapes: Shapes) -> list[Port]: ...
    def module(
        self, shapes: Shapes, given: Collection[str], values: Mapping[str, Any]
    ) -> ModuleOp: ...


Reread: TypeAlias = Callable[[], Importable]


class SourceChanged(BrazeError):
    pass


def kept(request: Request) -> Importable | None:
    """A copy of the source that depends on nothing else, if its front end can wait for a call."""
    return importable(request, is_copied=True)


def importable(request: Request, is_copied: bool = False) -> Importable | None:
    from .sources import onnx_source, torch_source

    if (proto := onnx_source(request.source)) is not None:
        from ..frontends.onnx import OnnxModel

        model = OnnxModel(deepcopy(proto) if is_copied else proto)
        if is_copied:
            model.read_weights()
        return model
    if (program := torch_source(request.source)) is not None:
        from ..frontends.torch.deferred import TorchModel

        return None if (model := TorchModel(program)).has_state else model
    return None


def reader(request: Request, stamps: Mapping[str, Stamp | None]) -> Reread | None:
    """A function that reads an ONNX model again, or `None` if no call can need that.

    A file is not opened to find that out, because a model from the cache must not import onnx.
    Compiling fills `stamps` later, with the versions of the files that it reads.
    """
    if request.filename is not None:
        path = os.path.abspath(request.filename)
        is_onnx = path.lower().endswith((".onnx", ".onnxtxt"))
        return partial(read_unchanged, path, stamp_of(path), stamps) if is_onnx else None
    onnx, source = sys.modules.get("onnx"), request.source
    if onnx is None or not isinstance(source, onnx.ModelProto):
        return None
    from ..frontends.onnx import OnnxModel
    from ..frontends.onnx.ports import has_open_inputs, has_optional_inputs

    proto: Any = source
    is_small = sum(math.prod(x.dims) for x in proto.graph.initializer) <= _MOST_ELEMENTS_TO_COPY
    if has_optional_inputs(proto) or (is_small and has_open_inputs(proto, request.shapes)):
        return partial(OnnxModel, deepcopy(proto))
    return None


def read_unchanged(
    path: str, stamp: Stamp | None, stamps: Mapping[str, Stamp | None] = {}
) -> Importable:
    """Read a model again, unless it or its external data has changed since it was compiled."""
    from ..frontends.onnx import OnnxModel

    for name, known in {path: stamp, **stamps}.items():
        if os.path.isabs(name) and stamp_of(name) != known:  # The working folder may be another.
            raise SourceChanged(f"{name} has changed")
    return OnnxModel(Path(path))
