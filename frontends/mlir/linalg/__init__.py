"""linalg on tensors, with arith, math, tensor and scf.

`syntax` reads the text with xDSL. `importer` walks the functions, and turns every value into a
tensor of the graph: a scalar has no axes, and an `index` is an i64. `named` writes each named
operation as a generic one, and `generics` finds the matmuls, convolutions and reductions in those.
"""

from .importer import import_linalg

__all__ = ["import_linalg"]
