"""Adding to Braze: operations, ONNX operators and plug-ins. `docs/guide/plugins.md` shows how."""

from .dialects.defined import Element, Elements, Input, operation
from .driver.plugins import load_plugin, register
from .frontends.common.plugged import onnx_operator

__all__ = ["Element", "Elements", "Input", "load_plugin", "onnx_operator", "operation", "register"]
