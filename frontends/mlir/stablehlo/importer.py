"""From StableHLO text to a module of graph IR."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ....dialects.core.locations import LocatedError
from ....dialects.core.program import new_module
from ....dialects.core.types.spec import Port
from ....errors import BrazeError
from ..lacking import refuse_lacking
from . import operators as operators  # which fills the table
from .builder import CONVERTERS, HloBuilder
from .program import Body
from .reader import main_of, read

# What `as_text(debug_info=True)` puts after an operation. MLIR then forgets where that stood.
_DEBUG_LOCATION = re.compile(r"(?<!=) loc\(#loc\d*\)")


def import_text(text: str, file_name: str) -> ModuleOp:
    try:
        return _import(text, file_name)
    except LocatedError:
        if (bare := _DEBUG_LOCATION.sub("", text)) != text:
            _import(bare, file_name)  # fails again, with the lines of the text
        raise


def _import(text: str, file_name: str) -> ModuleOp:
    functions = read(text, file_name, CONVERTERS)
    refuse_lacking(file_name, [each for body in functions.values() for each in _lacking(body)])
    main = main_of(functions, file_name)
    if not main.returned:
        raise BrazeError(f"{file_name}: the program has no outputs")
    b = HloBuilder([Port(f"arg{n}", x.spec) for n, x in enumerate(main.arguments)], functions)
    with np.errstate(all="ignore"):
        outputs = b.run(main, [b.tensor(argument) for argument in b.block.args])
    return new_module(b.finish(outputs, [f"output{n}" for n in range(len(outputs))]))


def _lacking(body: Body) -> Iterator[tuple[str, int, int]]:
    for op in body.walk():
        at = op.location
        line, column = (at.line.data, at.column.data) if at else (0, 0)
        if op.name not in CONVERTERS and not op.name.endswith(".return"):
            yield op.name, line, column
        elif op.lacking:
            yield f"{op.name} of {op.lacking}", line, column
