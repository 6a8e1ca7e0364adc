"""Braze: an MLIR-style tensor compiler.

model = braze.compile("bert.onnx", shapes={"input_ids": (1, 128)})
outputs = model.run({"input_ids": ids})
"""

import time as _time
from importlib import import_module
from typing import TYPE_CHECKING

from .errors import BrazeError

__all__ = ["BrazeError", "Model", "Pipeline", "compile", "evaluate", "load", "parse"]

# The cache takes a source file that has changed since then for one that may not be running.
_IMPORTED_AT = _time.time_ns()

if TYPE_CHECKING:
    from .driver.api import compile, evaluate, load, parse
    from .driver.model import Model
    from .driver.pipeline import Pipeline
else:
    # Each name is imported when it is first used, so that a tool pays only for what it needs.
    _HOMES = {
        "Model": "model",
        "Pipeline": "pipeline",
        "compile": "api",
        "evaluate": "api",
        "load": "api",
        "parse": "api",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'braze' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f".driver.{_HOMES[name]}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
