"""The weights file: a preamble that says whose it is, and then each entry point's block."""

from __future__ import annotations

import hashlib

from ....runtime.cpu.program import Entry, Program
from ....runtime.cpu.storage import Block

MAGIC = b"\x89BRAZEW\n"


def entries(program: Program) -> list[Entry]:
    return [program.main, program.init] if program.init else [program.main]


def stored(entry: Entry) -> Block:
    return entry.weights.memory[: entry.weights.filled]


def preamble(program: Program) -> bytes:
    """The object file holds a copy of this, and refuses a weights file that begins otherwise."""
    digest = hashlib.sha256()
    for entry in entries(program):
        digest.update(repr(sorted(entry.weights.offsets.items())).encode())
        digest.update(stored(entry).data)
    return MAGIC + digest.digest()
