"""A program as the header and the sections of a file, and back."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import IO, Any

import numpy as np

from ...dialects import expr
from ...dialects.dtypes import DType
from ...dialects.expr import Atom, Size
from ...dialects.spec import Port, Spec
from ...errors import BrazeError
from ..signature import Signature
from .file_format import FileReader, write_file
from .processors import Processor
from .program import Entry, Program, Weights
from .storage import Block, lasting_block

# What a reader must understand. A later kind of file that this version cannot run lists more.
_FEATURES = ("cpu",)


def write_program(file: IO[bytes], program: Program, notes: Mapping[str, Any] = {}) -> None:
    """`notes` are further keys of the header, which loading ignores."""
    arch, cpu, features = program.processor
    signature = program.signature
    entries = {"main": program.main} | ({"init": program.init} if program.init else {})
    header = {
        "requires": _FEATURES,
        "target": {"arch": arch, "cpu": cpu, "features": sorted(features), "system": sys.platform},
        "inputs": [_port_data(port) for port in signature.inputs],
        "outputs": [_port_data(port) for port in signature.outputs],
        "constraints": _sizes_data(signature.constraints),
        "symbols": program.symbols,
        "messages": program.messages,
        "entries": {name: _entry_data(entry) for name, entry in entries.items()},
    }
    sections = {"code": np.frombuffer(program.object_code, np.uint8)}
    for name, entry in entries.items():
        sections[f"{name}.weights"] = entry.weights.memory[: entry.weights.filled]
    write_file(file, {**notes, **header}, sections)


def read_program(reader: FileReader) -> Program:
    """Refuses a program that cannot run here, before it reads the weights."""
    header = reader.header
    if unknown := [name for name in header["requires"] if name not in _FEATURES]:
        raise BrazeError(f"the file uses {unknown[0]!r}: it needs a newer Braze")
    target = header["target"]
    if target["system"] != sys.platform:
        raise BrazeError(f"code for {target['system']} cannot run on {sys.platform}")
    processor = Processor(target["arch"], target["cpu"], frozenset(target["features"]))
    processor.check_runs_here()
    inputs, outputs = ([_port(data) for data in header[key]] for key in ("inputs", "outputs"))
    code: Block = np.zeros(reader.size_of("code"), np.uint8)
    reader.read_into("code", code)
    return Program(
        processor,
        code.tobytes(),
        Signature(inputs, outputs, _sizes(header["constraints"])),
        _entry(reader, "main"),
        _entry(reader, "init") if "init" in header["entries"] else None,
        header["symbols"],
        header["messages"],
    )


def _entry_data(entry: Entry) -> dict[str, Any]:
    return {
        "symbol": entry.symbol,
        "parallel": entry.is_parallel,
        "calls": entry.calls,
        "arena_ends": _sizes_data(entry.arena_ends),
        "private_ends": _sizes_data(entry.private_ends),
        "weights_size": entry.weights.memory.size,
        "statics": list(entry.weights.offsets.items()),
    }


def _entry(reader: FileReader, name: str) -> Entry:
    data, section = reader.header["entries"][name], f"{name}.weights"
    memory = lasting_block(data["weights_size"])
    reader.read_into(section, memory)
    return Entry(
        data["symbol"],
        data["parallel"],
        data["calls"],
        _sizes(data["arena_ends"]),
        _sizes(data["private_ends"]),
        Weights(memory, reader.size_of(section), dict(data["statics"])),
    )


def _port_data(port: Port) -> dict[str, Any]:
    return {"name": port.name, "type": port.spec.dtype.value, "shape": _sizes_data(port.spec.shape)}


def _port(data: Mapping[str, Any]) -> Port:
    return Port(data["name"], Spec(_sizes(data["shape"]), DType(data["type"])))


def _sizes_data(sizes: Iterable[Size]) -> list[Any]:
    """Each is a number, or a list of terms: a coefficient and then its factors."""

    def factor(atom: Atom) -> list[Any]:
        return [atom.kind, *(_sizes_data(atom.args) or [atom.name])]

    return [
        [[coefficient, *map(factor, atoms)] for atoms, coefficient in size.terms.items()]
        if isinstance(size, expr.Expr)
        else int(size)
        for size in sizes
    ]


def _sizes(data: Iterable[Any]) -> tuple[Size, ...]:
    def factor(kind: Any, *rest: Any) -> Size:
        return expr.symbol(*rest) if kind == "symbol" else expr.FUNCTIONS[kind](*_sizes(rest))

    def term(coefficient: int, *factors: Any) -> Size:
        return expr.product(factor(*each) for each in factors) * coefficient

    return tuple(
        size if isinstance(size, int) else expr.total(term(*each) for each in size) for size in data
    )
