"""What a module's caller must know of it."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp

from ..dialects.core import program
from ..dialects.core.sizes.open_sizes import data_sizes
from ..dialects.core.state import states
from ..runtime.signature import Signature


def signature_of(main: FuncOp) -> Signature:
    inputs, outputs = program.signature(main)
    constraints, reasons = program.constraints(main), program.reasons(main)
    state, donations = states(main), program.donations(main)
    return Signature(inputs, outputs, constraints, data_sizes(main), reasons, state, donations)
