"""The memory of a program's constants and globals.

What `@main` reads is copied, so that the model does not depend on what happens to its source. What
only `@init` reads is most of a model, and is needed just once. So if `@init` runs at once, it reads
that where it lies: in the caller's array, or in the system's cache of the file.
"""

from __future__ import annotations

import mmap
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import accumulate

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.types.file_span import FileSpan
from ...dialects.core.types.files import mapped
from ...dialects.core.types.literal import Literal, LiteralAttr
from ...runtime.cpu.head_start import Reserve, in_background
from ...runtime.cpu.program import Weights
from ...runtime.cpu.storage import lasting_block, round_up

# A smaller constant is copied, which is as quick as mapping it.
_LENT_FROM_BYTES = 2**16
# `@init` reads some tens of megabytes in this time.
_SECONDS_BETWEEN_RELEASES = 0.02


def constant_bytes(module: ModuleOp) -> int:
    """At any level. It foretells the size of the weights, unless a pass narrows them."""
    values = (op.properties.get("value") for op in module.walk())
    return sum(map(_nbytes, {value.data for value in values if isinstance(value, LiteralAttr)}))


def copied(
    statics: Mapping[Literal | str, int], global_bytes: Mapping[str, int], reserve: Reserve | None
) -> Weights:
    """One block, with the constants and then room for the globals."""
    constants = {key: _nbytes(key) for key in statics if isinstance(key, Literal)}
    sizes = constants | {key: global_bytes[key] for key in statics if isinstance(key, str)}
    starts = [0, *accumulate(map(round_up, sizes.values()))]
    memory = (reserve.take if reserve else lasting_block)(starts[-1])
    for (literal, nbytes), start in zip(constants.items(), starts, strict=False):
        literal.copy_into(memory[start : start + nbytes])
    offsets = {statics[key]: start for key, start in zip(sizes, starts, strict=False)}
    return Weights(memory, starts[len(constants)], offsets)


def worth_lending(statics: Mapping[Literal | str, int]) -> dict[Literal, int]:
    constants = {key: number for key, number in statics.items() if isinstance(key, Literal)}
    return {key: number for key, number in constants.items() if _nbytes(key) >= _LENT_FROM_BYTES}


@contextmanager
def lent(constants: Mapping[Literal, int]) -> Iterator[list[Weights]]:
    """Each constant where it lies, perhaps unaligned. If a file changes meanwhile, this raises."""
    with ExitStack() as stack:
        parts: list[Weights] = []
        mappings: set[mmap.mmap] = set()
        for literal, number in constants.items():
            if isinstance(source := literal.source, FileSpan):
                path, _ = stack.enter_context(source.reading(literal.dtype.itemsize))
                mappings.add(mapping := mapped(path))
                source = np.frombuffer(mapping, np.uint8, _nbytes(literal), source.offset)
            parts.append(Weights(source.view(np.uint8), source.nbytes, {number: 0}))
        if mappings:
            stack.enter_context(_releasing_pages(mappings))
        yield parts


@contextmanager
def _releasing_pages(mappings: Collection[mmap.mmap]) -> Iterator[None]:
    """Pages that have been read count as this process's memory, until they are unmapped.

    So a thread unmaps them all now and then. One that is still needed comes back from the cache.
    """
    is_over = threading.Event()

    def keep_releasing() -> None:
        is_last = False
        while not is_last:
            is_last = is_over.wait(_SECONDS_BETWEEN_RELEASES)
            for mapping in mappings:
                with suppress(OSError):  # The process may have locked its memory.
                    mapping.madvise(mmap.MADV_DONTNEED)

    with in_background(keep_releasing):
        try:
            yield
        finally:
            is_over.set()


def _nbytes(literal: Literal) -> int:
    return literal.size * literal.dtype.itemsize
