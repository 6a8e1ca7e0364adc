"""A program as the header and the sections of a file, and back."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import IO, Any

import numpy as np

from ...errors import BrazeError
from ..cpu.processors import Processor
from ..cpu.program import Entry, Program, Weights
from ..cpu.storage import Block, lasting_block
from .container import FileReader, write_file
from .header import (
    DATA_SIZES,
    STATE,
    check_features,
    features,
    read_signature,
    read_sizes,
    signature_data,
    sizes_data,
)

_OBJECTS = "objects"
"""The feature of a file whose entries each have their own code. Older ones share one object."""
_FEATURES = ("cpu", _OBJECTS, DATA_SIZES, STATE)


def write_program(file: IO[bytes], program: Program, notes: Mapping[str, Any] = {}) -> None:
    """`notes` are further keys of the header, which loading ignores."""
    arch, cpu, extensions = program.processor
    entries = {"main": program.main} | ({"init": program.init} if program.init else {})
    header = {
        "requires": ["cpu", _OBJECTS, *features(program.signature)],
        "target": {
            "arch": arch,
            "cpu": cpu,
            "features": sorted(extensions),
            "system": sys.platform,
        },
        **signature_data(program.signature),
        "symbols": program.symbols,
        "messages": program.messages,
        "entries": {name: _entry_data(entry) for name, entry in entries.items()},
    }
    sections: dict[str, Block] = {}
    for name, entry in entries.items():
        sections[f"{name}.code"] = np.frombuffer(b"".join(entry.objects), np.uint8)
        sections[f"{name}.weights"] = entry.weights.memory[: entry.weights.filled]
    write_file(file, {**notes, **header}, sections)


def read_program(reader: FileReader) -> Program:
    """Refuses a program that cannot run here, before it reads the weights."""
    header = reader.header
    check_features(header, _FEATURES)
    target = header["target"]
    if target["system"] != sys.platform:
        raise BrazeError(f"code for {target['system']} cannot run on {sys.platform}")
    processor = Processor(target["arch"], target["cpu"], frozenset(target["features"]))
    processor.check_runs_here()
    return Program(
        processor,
        read_signature(header),
        _entry(reader, "main"),
        _entry(reader, "init") if "init" in header["entries"] else None,
        header["symbols"],
        header["messages"],
    )


def _entry_data(entry: Entry) -> dict[str, Any]:
    return {
        "symbol": entry.symbol,
        "objects": list(map(len, entry.objects)),
        "parallel": entry.is_parallel,
        "thread_margins": sizes_data(entry.thread_slacks),
        "calls": entry.calls,
        "arena_ends": sizes_data(entry.arena_ends),
        "private_ends": sizes_data(entry.private_ends),
        "weights_size": entry.weights.memory.size,
        "statics": list(entry.weights.offsets.items()),
    }


def _entry(reader: FileReader, name: str) -> Entry:
    data, section = reader.header["entries"][name], f"{name}.weights"
    # Globals that are not in the file have yet to be written, by `@init`.
    if reader.is_mapped and reader.size_of(section) == data["weights_size"]:
        memory = reader.read(section)
    else:
        reader.read_into(section, memory := lasting_block(data["weights_size"]))
    return Entry(
        data["symbol"],
        _objects(reader, name),
        data["parallel"],
        data["calls"],
        read_sizes(data["arena_ends"]),
        read_sizes(data["private_ends"]),
        Weights(memory, reader.size_of(section), dict(data["statics"])),
        read_sizes(data.get("thread_margins", [0])),
    )


def _objects(reader: FileReader, name: str) -> tuple[bytes, ...]:
    if _OBJECTS not in reader.header["requires"]:
        return (reader.read("code").tobytes(),)
    code, sizes = reader.read(f"{name}.code"), reader.header["entries"][name]["objects"]
    return tuple(code[start:end].tobytes() for start, end in pairwise([0, *accumulate(sizes)]))
