"""Braze's dialects for stock `xdsl-opt`, which finds them by the `xdsl.universe` entry point.

A name that xDSL has too would break `xdsl-opt` for the whole environment, so those are left out.
"""

import warnings
from functools import partial

from xdsl.ir import Dialect
from xdsl.universe import XDSL_UNIVERSE, Universe

from ..dialects.core.extensions import OWN_DIALECTS


def _dialect(name: str) -> Dialect:
    from ..dialects.core.text.registry import DIALECTS  # only once a file uses one

    # Our syntax leaves out the types of operands, which only our own parser takes in silence.
    warnings.filterwarnings("ignore", r"Calling parse_\w*operand\(\) without a type")
    return next(each for each in DIALECTS if each.name == name)


_NAMES = [name for name in OWN_DIALECTS if name not in XDSL_UNIVERSE.all_dialects]
UNIVERSE = Universe(all_dialects={name: partial(_dialect, name) for name in _NAMES})
