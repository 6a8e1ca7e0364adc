"""Whether a plug-in's instruction does what its meaning says.

The evaluators know only the meaning, and a model's own numbers may never show the difference. So
each instruction runs alone, as native code, on numbers that reach to the ends of their types.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...backends import cpu
from ...dialects.core.text import parse_module
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Array
from ...dialects.core.types.spec import Spec
from ...dialects.core.types.values import tile_type
from ...dialects.targets.instructions import Instruction
from ...dialects.targets.target import Target, has_target, set_target, target_of
from ...errors import BrazeError
from ...passes.rewriting.reporting import warning
from ..code import code_text
from .comparison import Tolerance, distance
from .inputs import Inputs, variations
from .running import can_run, interpret, run_natively

# The accumulators in a sample. Four operands that must all be at one end meet about six times.
_ACCUMULATORS = 4096
_SMALL = 8


def wrong_meaning(
    row: Instruction, user: Operation, module: ModuleOp, tolerance: Tolerance
) -> str | None:
    """What is wrong with the instruction, which the operation `user` names."""
    target = _target_to_try(row, module)
    if target is None:
        warning(user, f"{row.name} does not run on this processor, so its meaning is not checked")
        return None
    lanes = row.lanes or target.lanes
    calls = -(-_ACCUMULATORS // lanes)
    alone = _calling(row, lanes, calls)
    set_target(alone, target)
    for op in alone.walk():
        op.location = user.location
    code_text(alone, "llvm")  # If LLVM refuses the instruction, that is the message.
    kinds, samples = zip(*_samples(row, lanes * calls), strict=True)
    outcomes = zip(interpret(alone, samples), run_natively(alone, samples), strict=True)
    for kind, inputs, (meant, done) in zip(kinds, samples, outcomes, strict=True):
        assert not isinstance(meant, BrazeError)
        if isinstance(done, BrazeError):
            return f"the instruction {row.name} does not run: {done}"
        is_wrong = distance(meant[0], done[0]) > tolerance.allowed(meant[0])
        if is_wrong.any():
            rows = _example(row, inputs, int(is_wrong.argmax()), meant[0], done[0])
            return (
                f"the instruction {row.name} does not do what its meaning says{row.place}: "
                f"{is_wrong.sum()} of {is_wrong.size} results differ on {kind} inputs, such as"
            ) + "".join(f"\n  {title:<9}  {value!s}" for title, value in rows.items())
    return None


def _target_to_try(row: Instruction, module: ModuleOp) -> Target | None:
    """An instruction does the same on every processor that has it."""
    host = cpu.host_target()
    own = target_of(module) if has_target(module) else host
    if can_run(module, [row]):
        return own
    return host if (row.feature or own.arch == host.arch) and not host.why_not(row) else None


def _calling(row: Instruction, lanes: int, calls: int) -> ModuleOp:
    """A program that takes one step, for `calls` registers of accumulators."""
    ports = {name: (dtype, lanes * each) for name, dtype, each in _ports(row)}
    tiles = {name: tile_type(Spec((1, width), dtype)) for name, (dtype, width) in ports.items()}
    loads = [f"%{x}_i = loop.load %{x}[%i * {n}] : {tiles[x]}" for x, (_, n) in ports.items()]
    buffers = ports | {"out": ports["acc"]}
    arguments = ", ".join(f"%{x}: !loop.buffer<{t}[{n * calls}]>" for x, (t, n) in buffers.items())
    inputs = ", ".join(f'"{name}"' for name in ports)
    return parse_module(f"""
        loop.kernel @step({arguments}) {{
          loop.for %i = 0 to {calls} {{
            {" ".join(loads)}
            %next = loop.contract {", ".join(f"%{name}_i" for name in ports)},
              using = {row.name} : {tiles["acc"]}
            loop.store %out[%i * {lanes}], %next
          }}
        }}
        func.func @main({arguments}) attributes {{inputs = [{inputs}], outputs = ["out"]}} {{
          loop.call @step({", ".join(f"%{name}" for name in buffers)})
          func.return
        }}""")


def _ports(row: Instruction) -> list[tuple[str, DType, int]]:
    """A name, a type, and the elements for each accumulator."""
    operands = [(f"operand{n}", dtype, row.depth) for n, dtype in enumerate(row.operands)]
    return [("acc", row.term.dtype, 1), *operands]


def _samples(row: Instruction, accumulators: int) -> Iterator[tuple[str, Inputs]]:
    """The plainest come first, since a mistake is easiest to see there."""
    random = np.random.default_rng(0)

    def drawn(kind: str, dtype: DType, limits: tuple[float, float], size: int) -> Array:
        if not dtype.is_integer:
            values = random.standard_normal(size)
            return (values if dtype.is_float else values > 0).astype(dtype.numpy)
        least, most = map(int, limits)
        if kind == "extreme":
            ends = np.clip(np.array([least, max(least, -1), 0, 1, most], dtype.numpy), least, most)
            return random.choice(ends, size)
        if kind != "large":
            small = (-_SMALL if kind == "negative" else 0, _SMALL)
            least, most = (min(max(end, least), most) for end in small)
        return random.integers(least, most, size, dtype.numpy, endpoint=True)

    def sample(kind: str) -> Inputs:
        ports = zip(_ports(row), [row.term.dtype.limits, *row.ranges], strict=True)
        return {x: drawn(kind, dtype, ends, accumulators * n) for (x, dtype, n), ends in ports}

    yield "ordinary", (ordinary := sample("ordinary"))
    if any(dtype.is_integer for _, dtype, _ in _ports(row)):
        yield from ((kind, sample(kind)) for kind in ("negative", "large", "extreme"))
    yield from variations(ordinary, may_be_sizes=True)  # which leaves the integers alone


def _example(
    row: Instruction, inputs: Inputs, place: int, meant: Array, done: Array
) -> dict[str, object]:
    group = slice(place * row.depth, (place + 1) * row.depth)
    accumulators, *operands = inputs.values()
    rows = {f"operand {n}": each[group].tolist() for n, each in enumerate(operands)}
    return {"acc": accumulators[place], **rows, "meaning": meant[place], "machine": done[place]}
