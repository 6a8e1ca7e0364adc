"""The rows for a GPU's tensor cores. `dialects/loop/matrices.py` says which thread holds what."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from ..core.types.dtypes import DType
from .instructions import Instruction, described

# A warp is 8 quads of 4 threads, and a warpgroup is 4 warps.
QUAD, QUADS, WARPGROUP_THREADS = 4, 8, 128
# Every instruction takes this much of each row of its operands.
STEP_BYTES = 32
# A swizzle moves pieces within rows of this many bytes, the width of shared memory's banks.
SWIZZLE_ROW_BYTES = 128

_FLOATS = {"bf16": DType.BF16, "f16": DType.F16, "tf32": DType.F32}
_BYTES = {"s8": DType.I8, "u8": DType.U8}


def _mma(name: str, a: DType, b: DType, suffix: str) -> Instruction:
    wide, depth = "f32" if a.is_float else "i32", STEP_BYTES // a.itemsize
    row = described(
        f"mma.{name}",
        [a, b],
        lambda a, b: a.cast(wide) * b.cast(wide),
        f"llvm.nvvm.mma.m16n8k{depth}.row.col.{suffix}(a, b, acc)",
        lanes=QUADS,
        depth=depth,
        feature="sm_80",
        rows=2 * QUADS,
    )
    return replace(row, threads=QUAD * QUADS, precision=name if a is DType.F32 else None)


def tensor_core_rows() -> Iterator[Instruction]:
    for name, dtype in _FLOATS.items():
        yield (row := _mma(name, dtype, dtype, "f32.f32" if name == "f16" else name))
        # LLVM has no intrinsic for it, so the row has the end of its name in PTX.
        group = replace(row, name=f"wgmma.{name}", intrinsic=f"k{row.depth}.f32.{name}.{name}")
        yield replace(group, feature="sm_90a", rows=4 * row.rows, threads=WARPGROUP_THREADS)
    yield _mma("tf32x3", DType.F32, DType.F32, "tf32")
    for a, b in product(_BYTES, repeat=2):
        name = a if a == b else f"{a}.{b}"
        yield _mma(name, _BYTES[a], _BYTES[b], name)
