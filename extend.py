"""Adding to Braze: operations, ONNX operators, instructions, targets and plug-ins.

`docs/guide/plugins.md` and `docs/guide/instructions.md` show how.
"""

from .dialects.defined import Element, Elements, Input, operation
from .dialects.defined.gradients import gradient
from .dialects.targets.rows import instruction
from .driver.plugins import load_plugin, register
from .driver.targets import add_target
from .frontends.common.plugged import onnx_operator

__all__ = [
    "Element", "Elements", "Input", "add_target", "gradient", "instruction", "load_plugin",
    "onnx_operator", "operation", "register",
]  # fmt: skip
