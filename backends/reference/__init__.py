"""Running a module with numpy, at any level, so that a pass can be checked against its input."""

from __future__ import annotations

import re
from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core import program
from ...dialects.core.types.literal import Array
from ...errors import BrazeError
from ...runtime.float_environment import default_float_environment
from ..signatures import signature_of
from .graph import evaluate_tensors
from .loop import evaluate_buffers

__all__ = ["evaluate", "outputs_and_sizes"]

# What numpy says of a size beyond 64 bits, for which it does not even ask for memory.
_TOO_LARGE = re.compile("is too big|is too large|Maximum allowed")


def evaluate(module: ModuleOp, inputs: Mapping[str, Array]) -> list[Array]:
    """Run `@init` and then `@main`. The outputs are new arrays, in the graph's order."""
    return outputs_and_sizes(module, inputs)[0]


@default_float_environment()
def outputs_and_sizes(
    module: ModuleOp, inputs: Mapping[str, Array]
) -> tuple[list[Array], Mapping[str, int]]:
    arrays, sizes = signature_of(program.main_function(module)).bind(inputs)
    run = evaluate_buffers if program.level_of(module) == "loop" else evaluate_tensors
    try:
        return run(module, arrays, sizes), sizes
    except (MemoryError, ValueError) as error:
        if isinstance(error, ValueError) and not _TOO_LARGE.search(str(error)):
            raise
        raise BrazeError(f"there is not enough memory to evaluate the model: {error}") from None
