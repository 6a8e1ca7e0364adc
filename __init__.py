"""Braze: an MLIR-style tensor compiler.

model = braze.compile("bert.onnx", shapes={"input_ids": (1, 128)})
outputs = model.run({"input_ids": ids})
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _moved, _system  # noqa: F401 (each does its part when it is imported)
from .errors import BrazeError

__all__ = ["BrazeError", "Model", "Pipeline", "Session", "compile", "evaluate", "load", "parse"]
__all__ += ["analyze", "check", "compare", "function", "grad", "read_trials", "tune", "view"]

if TYPE_CHECKING:
    from .driver.api import compile, evaluate, load, parse
    from .driver.checking.check import check
    from .driver.functions import function
    from .driver.gradients import grad
    from .driver.interface import Model
    from .driver.measuring.compare import compare
    from .driver.pipeline import Pipeline
    from .driver.profile.analysis import analyze
    from .driver.session import Session
    from .driver.tuning.tune import read_trials, tune
    from .tools.view.notebook import view
else:
    # Each name is imported when it is first used, so that a tool pays only for what it needs.
    _HOMES = {
        "Model": "interface",
        "Pipeline": "pipeline",
        "Session": "session",
        "analyze": "profile.analysis",
        "read_trials": "tuning.tune",
        "tune": "tuning.tune",
        "check": "checking.check",
        "compare": "measuring.compare",
        "compile": "api",
        "evaluate": "api",
        "function": "functions",
        "grad": "gradients",
        "load": "api",
        "parse": "api",
    }

    def __getattr__(name: str) -> object:
        if name == "view":
            return import_module(".tools.view.notebook", __name__).view
        if name not in _HOMES:
            raise AttributeError(f"module 'braze' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f".driver.{_HOMES[name]}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
