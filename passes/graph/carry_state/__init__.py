"""`state=`: outputs feed inputs, and a call pays only for the part of them that it writes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import unquote

from xdsl.dialects.builtin import ModuleOp

from ....dialects.core import program, state
from ....dialects.core.types.state import Kind
from ....errors import BrazeError
from ...rewriting.base import Pass
from ...rewriting.reporting import count, remark
from .appending import append_in_place
from .ports import Ports
from .updating import update_in_place

_ESCAPES = {ord(mark): f"%{ord(mark):X}" for mark in "=,%"}


@dataclass(frozen=True)
class CarryState(Pass):
    """Mark inputs as state, and let a call extend or update them in place.

        func.func @main(%past: tensor<?x8xf32, #braze.sizes<[@past]>>, %key: tensor<1x8xf32>)
          %present = graph.concat %past, %key, axis = 0 : tensor<?x8xf32, #braze.sizes<[@past + 1]>>

    becomes

        func.func @main(%past: tensor<?x8xf32, #braze.sizes<[@past_capacity]>>, ..., %sizes: ...)
          %0 = graph.update_slice %past, %key, starts = [@past, 0] : tensor<?x8xf32, ...>
          %present = graph.slice %0, starts = [0, 0], steps = [1, 1] : tensor<?x8xf32, ...>

    `state=` puts this pass first. `@main` gets the attribute `state`, which a session reads, and
    returns `%0` in the memory of `%past`. `%sizes` has no elements: its shape gives `@past`. States
    that grow by the same amount get one name for their size.

    A state that one `graph.scatter` or `graph.update_slice` changes is also returned in its own
    memory. It gets a journal: further state that holds the write, which the next call repeats on
    the session's other buffer. One that is returned unchanged is not written at all. Any other
    state is left as it is, and written whole by each call.
    """

    name = "carry-state"
    changes_ports: ClassVar[bool] = True
    """So `--check-each` starts again after it, with seeded inputs."""

    pairs: tuple[str, ...] = ()
    """Each is `INPUT=OUTPUT`, or a pattern such as `past_*=present_*`.
    In a name, write `=`, `,` and `%` as `%3D`, `%2C` and `%25`."""
    remarks: bool = False
    """Name each state that every call writes whole."""

    @staticmethod
    def of(pairs: Iterable[tuple[str, str]]) -> CarryState:
        return CarryState(
            tuple("=".join(name.translate(_ESCAPES) for name in pair) for pair in pairs)
        )

    def run(self, module: ModuleOp) -> None:
        main = program.main_function(module)
        listed = state.entries(main)
        known = {(each["input"], each.get("output")) for each in listed}
        inputs = [port.name for port in program.signature(main)[0]]
        pairs = [each for pair in self.pairs for each in _matches(*_names(pair), inputs)]
        added = [pair for pair in pairs if pair not in known]
        listed += [{"input": first, "output": second} for first, second in added]
        if not listed:
            return
        state.set_entries(main, listed)
        state.states(main)  # which refuses what does not fit
        if program.level_of(module) == "graph" and not program.definitions(module):
            append_in_place(module)
            with Ports(main) as ports:
                update_in_place(ports)
        for each in state.states(main):
            if not each.is_hidden:
                count(f"states of the kind {each.kind}")
            if self.remarks and each.kind is Kind.REPLACE:
                remark(main, f"each call writes all of the state {each.name!r}")


def _names(pair: str) -> tuple[str, str]:
    if len(names := pair.split("=")) != 2:
        raise BrazeError(f"carry-state: a pair is INPUT=OUTPUT, not {pair!r}")
    return unquote(names[0]), unquote(names[1])


def _matches(name: str, output: str, inputs: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs that a pattern stands for. Without any, it is a name like another."""
    start, star, end = name.partition("*")
    rests = [each.removeprefix(start) for each in inputs if each.startswith(start)]
    texts = [rest.removesuffix(end) for rest in rests if rest.endswith(end)]
    if name in inputs or not (star and texts):
        return [(name, output)]
    return [(start + text + end, output.replace("*", text)) for text in texts]
