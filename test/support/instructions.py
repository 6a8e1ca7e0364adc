"""Kernels for instructions that combine neighbouring lanes, and numpy's results for them."""

from contextlib import contextmanager

import numpy as np
from support.lit_files import ROOT

import braze
from braze.dialects.core import extensions
from braze.dialects.core.text import parse_module
from braze.dialects.targets.rows import find_instruction
from braze.passes import registry

ROWS = ROOT / "test" / "lit" / "instructions" / "Inputs" / "rows.py"
EXPANDING = braze.Pipeline.default().insert_after("lower-to-loop", "expand-instructions")


@contextmanager
def forgetting_plugins():
    try:
        yield
    finally:
        for table in ("OPERATIONS", "INSTRUCTIONS", "TARGETS", "VERSIONS"):
            getattr(extensions, table).clear()
        registry._plugged_in.pop("use-vpmaddwd", None)


def contraction_text(name, sizes, loops=None):
    """`y[i, j]` from `x[i, k]` and `w[j, k]`. `loops` are as in `i; j lanes 8; k lanes 2`."""
    row, (i, j, k) = find_instruction(name), sizes
    (a, b), wide = row.operands, row.term.dtype
    x, w, y = (_tensor(*each) for each in [((i, k), a), ((j, k), b), ((i, j), wide)])
    term = f"%t = scalar.mul %2, %3 : {wide}"
    if name == "vpsadbw":
        term = f"%d = scalar.sub %2, %3 : {wide}  %t = scalar.abs %d : {wide}"
    schedule = f"te.run %y, using = {name}"
    for loop in reversed((loops or "").split(";")):
        schedule = f"te.for {loop} {{ {schedule} }}"
    return f"""
        te.kernel @k(%x: {x}, %w: {w}) -> {y} {{
          %y = te.compute (i < {i}, j < {j}) reduce add (k < {k}) -> {y} {{
            %0 = te.load %x[i, k] : {a}
            %1 = te.load %w[j, k] : {b}
            %2 = scalar.cast %0 : {wide}
            %3 = scalar.cast %1 : {wide}
            {term}
            te.yield %t
          }}
          te.output %y -> 0[i, j]
          {f"te.schedule {{ {schedule} }}" if loops else ""}
        }}
        func.func @main(%x: {x}, %w: {w}) -> {y} {{
          %y = graph.call @k(%x, %w) : {y}
          func.return %y : {y}
        }}"""


def contraction(name, sizes, loops=None):
    return braze.parse(parse_module(contraction_text(name, sizes, loops)))


def case(name, sizes):
    """Inputs that reach the ends of their integer types, and the result for them."""
    row, (i, j, k), random = find_instruction(name), sizes, np.random.default_rng(sizes)

    def drawn(dtype, shape):
        least, most = map(int, dtype.limits)
        ends, plain = random.choice([least, most], shape), random.integers(least, most, shape)
        return np.where(random.random(shape) < 0.3, ends, plain).astype(dtype.numpy)

    x, w = drawn(row.operands[0], (i, k)), drawn(row.operands[1], (j, k))
    a, b = x.astype(np.int64)[:, None], w.astype(np.int64)
    terms = abs(a - b) if name == "vpsadbw" else a * b
    return {"x": x, "w": w}, terms.sum(-1).astype(row.term.dtype.numpy)


def _tensor(shape, dtype):
    """An open size is a name such as `@n`."""
    fixed = "x".join("?" if isinstance(size, str) else str(size) for size in shape)
    names = ", ".join(size for size in shape if isinstance(size, str))
    return f"tensor<{fixed}x{dtype}{names and f', #braze.sizes<[{names}]>'}>"
