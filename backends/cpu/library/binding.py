"""From the caller's shapes to the open sizes, with the checks of `Signature.bind`, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial, reduce

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.spec import Port
from ....runtime.signature import Signature, check_bound
from ...llvm.builder import Unit
from ...llvm.values import I32, I64, PTR, Value, constant
from .interface import FROM_DATA, Input, Output, Status, input_word, output_word
from .routine import Routine
from .sizes import Sizes

Message = list[str | Value]


def define_bind(
    unit: Unit,
    signature: Signature,
    places: dict[str, int],
    routine: str,
    rank: int,
    kept: Mapping[str, bool] = {},
) -> None:
    """`routine(inputs, sizes, error)` fills in the table of sizes.

    It has those in `kept` already, from a session's state. For each, `kept` says whether it may be
    negative, and is then the inputs' to decide.
    """
    code = Routine(unit, routine, I32, PTR, PTR, PTR)
    inputs, table, _ = code.parameters
    sizes = Sizes(code)
    if signature.inputs:
        code.fail_if(code.is_null(inputs), Status.BAD_INPUT, "the array of inputs is null")
    shapes = [
        _read_shape(code, port, input_word(rank, n, 0)) for n, port in enumerate(signature.inputs)
    ]
    axes = [
        axis
        for port, shape in zip(signature.inputs, shapes, strict=True)
        for axis in zip(port.spec.shape, shape, strict=True)
    ]
    held = {name: code.read(I64, table, places[name]) for name in kept}
    sizes.symbols = {name: value for name, value in held.items() if not kept[name]}
    _solve(code, sizes, axes)
    for name in (name for name in kept if kept[name] and name in sizes.symbols):
        is_decided = code.compare("icmp sge", held[name], 0)
        sizes.symbols[name] = code.select(is_decided, held[name], sizes.symbols[name])
    slacks = signature.slacks
    check_bound(expr.symbols(*slacks), dict.fromkeys(sizes.symbols, 0))
    explained = partial(where, signature, sizes.symbols)
    for port, shape in zip(signature.inputs, shapes, strict=True):
        wanted = list(map(sizes.of, port.spec.shape))
        sizes.nbytes(shape, port.spec.dtype.itemsize)  # May overflow.
        sizes.check(f"input {port.name!r} is too large to allocate: it is ", *_listed(shape))
        if differences := list(map(partial(code.compare, "icmp ne"), shape, wanted)):
            is_wrong = reduce(partial(code.binary, "or"), differences)
            message = [_must_have(port), *_listed(shape), *explained(port.spec.shape)]
            if not expr.symbols(*port.spec.shape).isdisjoint(kept):
                message.append("; the session's state keeps its sizes until a reset")
            code.fail_if(is_wrong, Status.BAD_INPUT, *message)
    for slack in slacks:
        value = sizes.of(slack)
        sizes.check(f"the size {slack} is too large to allocate", *explained([slack]))
        is_broken = code.compare("icmp slt", value, 0)
        message = [signature.complaint(slack), *explained([slack])]
        code.fail_if(is_broken, Status.BAD_INPUT, *message)
    for name, value in sizes.symbols.items():
        code.write(value, table, places[name])
    code.finish(Status.OK)


def define_describe(
    unit: Unit,
    name: str,
    signature: Signature,
    places: dict[str, int],
    unknown: Sequence[str],
    rank: int,
) -> None:
    """`name(sizes, outputs, error)` fills in each output's shape and bytes."""
    code = Routine(unit, name, I32, PTR, PTR, PTR)
    table, outputs, _ = code.parameters
    sizes = Sizes(code)
    sizes.read(table, places)
    for place, port in enumerate(signature.outputs):
        first = output_word(rank, place, 0)
        shape: list[Value] = []
        for axis, size in enumerate(port.spec.shape):
            is_known = expr.symbols(size).isdisjoint(unknown)
            code.write(
                sizes.of(size if is_known else FROM_DATA), outputs, first + Output.SHAPE + axis
            )
            shape.append(sizes.of(size if is_known else 0))
        nbytes = sizes.nbytes(shape, port.spec.dtype.itemsize)
        explained = where(signature, sizes.symbols, port.spec.shape)
        sizes.check(f"output {port.name!r} is too large to allocate", *explained)
        _refuse_negative(code, shape, f"the data gives output {port.name!r} the shape ")
        code.write(port.spec.rank, outputs, first + Output.RANK)
        code.write(nbytes, outputs, first + Output.NBYTES)
    code.finish(Status.OK)


def where(signature: Signature, values: Mapping[str, Value], sizes: Sequence[Size]) -> Message:
    """The end of a message: the value of each open size in `sizes`, and the input that gave it."""
    parts: Message = []
    for name in sorted(expr.symbols(*sizes)):
        opening = ", " if parts else " ("
        parts += [f"{opening}{expr.symbol(name)} is ", values[name]]
    return [*parts, ")", signature.origins(sizes)] if parts else []


def _read_shape(code: Routine, port: Port, first: int) -> list[Value]:
    inputs = code.parameters[0]
    rank = code.read(I64, inputs, first + Input.RANK)
    is_wrong = code.compare("icmp ne", rank, port.spec.rank)
    code.fail_if(is_wrong, Status.BAD_INPUT, _must_have(port), "one of rank ", rank)
    shape = [code.read(I64, inputs, first + Input.SHAPE + axis) for axis in range(port.spec.rank)]
    _refuse_negative(code, shape, _must_have(port))
    return shape


def _refuse_negative(code: Routine, shape: Sequence[Value], opening: str) -> None:
    if shape:
        is_negative = code.compare("icmp slt", reduce(partial(code.binary, "or"), shape), 0)
        code.fail_if(is_negative, Status.BAD_INPUT, opening, *_listed(shape))


def _solve(code: Routine, sizes: Sizes, axes: Sequence[tuple[Size, Value]]) -> None:
    """Take each symbol from the first axis where it is the only unknown, and linear."""
    known = sizes.symbols
    for size, extent in axes:
        if (atom := expr.as_atom(size)) and atom.kind == "symbol":
            known.setdefault(atom.name, extent)
    solved = -1
    while solved < len(known):
        solved = len(known)
        for size, extent in axes:
            if len(unknown := expr.symbols(size) - known.keys()) != 1:
                continue
            (name,) = unknown
            at_0, at_1 = (expr.substitute(size, {name: x}, of_symbols=True) for x in (0, 1))
            if size == (slope := at_1 - at_0) * expr.symbol(name) + at_0:
                value, _ = sizes.divide(sizes.minus(extent, sizes.of(at_0)), sizes.of(slope))
                known[name] = code.intrinsic("smax", value, constant(I64, 0))


def _must_have(port: Port) -> str:
    return f"input {port.name!r} must have the shape {list(port.spec.shape)}, not "


def _listed(shape: Sequence[Value]) -> Message:
    return ["[", *[part for extent in shape for part in (", ", extent)][1:], "]"]
