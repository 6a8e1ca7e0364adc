"""Some of xDSL's dialects, as a plug-in that imports them would load them."""

from xdsl.dialects.arith import Arith
from xdsl.dialects.memref import MemRef
from xdsl.dialects.scf import Scf
from xdsl.dialects.tensor import Tensor

__all__ = ["Arith", "MemRef", "Scf", "Tensor"]
