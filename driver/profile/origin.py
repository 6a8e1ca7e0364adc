"""What a model keeps of its source, so that it can be compiled again with timers in it."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

from ...dialects.core.types.files import stamp_of
from ...errors import BrazeError
from ..request import Request

# A larger model does not keep a source in memory alive, which would double its memory.
_MOST_BYTES_TO_KEEP = 2**24


class Origin:
    def __init__(self, request: Request, threads: int, nbytes: int) -> None:
        """`nbytes` is the size of the compiled model."""
        self._request, self._threads = replace(request, source=""), threads
        self._source: Callable[[], Any] = lambda: None
        self._loss = "it is large, and was not kept: compile the model from a file"
        if request.filename is not None:
            stamp = stamp_of(path := os.path.abspath(request.filename))
            self._source = lambda: path if stamp_of(path) == stamp else None
            self._loss = f"{path} has changed"
        elif nbytes <= _MOST_BYTES_TO_KEEP or isinstance(request.source, str):
            copy = _snapshot(request.source)
            self._source = lambda: copy
        else:
            with suppress(TypeError):  # An ONNX model takes no weak reference.
                self._source = weakref.ref(request.source)

    def profile(self, *arguments: Any) -> Any:
        from .report import profile

        if (source := self._source()) is None:
            raise BrazeError(f"a profile needs the model's source, but {self._loss}")
        return profile(replace(self._request, source=source), self._threads, *arguments)


def _snapshot(source: Any) -> Any:
    """Its owner may go on to change a module or an ONNX model."""
    from xdsl.dialects.builtin import ModuleOp

    if "onnx" in sys.modules and isinstance(source, sys.modules["onnx"].ModelProto):
        return deepcopy(source)
    return source.clone() if isinstance(source, ModuleOp) else source
