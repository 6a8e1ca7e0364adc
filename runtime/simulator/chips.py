"""The GPU that a module's `.target` stands for: its instructions, and how much it holds."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

from .counts import WARP
from .faults import Fault

_RESERVED_BYTES = 1024
"""The shared memory that CUDA keeps for itself in each block."""

_SIZES = {
    80: (108, 2048, 32, 163),  # A100
    90: (132, 2048, 32, 227),  # H100
}
"""Multiprocessors; the threads and the blocks of one; and the KiB of shared memory of a block."""

_FIRST_TARGETS = {
    r"wgmma\.": "sm_90a",
    r"stmatrix\.|griddepcontrol\.|fence\.proxy\.async|cvt\.r[nz]\.(\w+\.)*tf32": "sm_90",
    r"(add|sub|mul|setp|ex2|tanh)\..*bf16": "sm_90",
    r"cp\.async\.|mma\.|.*\.(bf16|tf32)|cvt\..*f16x2\.f32": "sm_80",
    r"ldmatrix\.|tanh\.": "sm_75",
}
"""Later targets have these instructions too, unless the first one's name ends in a letter."""


@dataclass(frozen=True)
class Chip:
    target: str
    multiprocessors: int
    threads: int
    blocks: int
    """Like `threads`, the most on one multiprocessor."""
    shared_bytes: int
    """The most for one block."""

    @staticmethod
    def named(target: str) -> Chip:
        """A target that is not in the table has the sizes of the one before it, or of the first."""
        number = max((known for known in _SIZES if known <= _number(target)), default=min(_SIZES))
        multiprocessors, threads, blocks, kibibytes = _SIZES[number]
        return Chip(target, multiprocessors, threads, blocks, kibibytes * 1024)

    def check_instruction(self, opcode: str) -> None:
        first = _first_target(opcode)
        if first is None or first == self.target:
            return
        if first[-1].isalpha() or _number(first) > _number(self.target):
            raise Fault(f"wrong target: the instruction needs {first}, not {self.target}")

    def resident_blocks(self, threads: int, shared_bytes: int) -> int:
        """How many blocks run at once. Registers may allow fewer, but only ptxas knows them."""
        by_threads = self.threads // WARP // -(-threads // WARP)
        by_memory = (self.shared_bytes + _RESERVED_BYTES) // (shared_bytes + _RESERVED_BYTES)
        return self.multiprocessors * min(self.blocks, by_threads, by_memory)


@cache
def _first_target(opcode: str) -> str | None:
    return next((first for form, first in _FIRST_TARGETS.items() if re.match(form, opcode)), None)


def _number(target: str) -> int:
    return int(re.sub(r"\D", "", target))
