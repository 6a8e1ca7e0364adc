"""The attribute that says which inputs of `@main` are state.

    state = [{input = "h", output = "h_next"},
             {input = "past", output = "present", kind = "append", axis = 1 : i64,
              before = #braze.size<@past>, after = #braze.size<@past + 1>}]

The function itself stays pure, with all its inputs and outputs. Only a session reads this.
`initial` gives the first elements, if they are not zeros.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, StringAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from ...errors import BrazeError
from . import program
from .attributes import SizeAttr
from .sizes import expr
from .types.literal import Literal, LiteralAttr
from .types.spec import Port, Spec
from .types.state import Kind, State, misfits, next_sizes

Entry = dict[str, Any]
"""One state's part of the attribute, as plain values."""

_FIELDS: Mapping[str, Any] = {
    "input": StringAttr,
    "output": StringAttr,
    "kind": StringAttr,
    "axis": IntegerAttr,
    "before": SizeAttr,
    "after": SizeAttr,
    "initial": LiteralAttr,
}
_FORM = 'state must be a list such as [{input = "h", output = "h_next"}]'


def entries(function: FuncOp) -> list[Entry]:
    listed = function.attributes.get("state", ArrayAttr([]))
    if not isinstance(listed, ArrayAttr):
        raise BrazeError(_FORM)
    return list(map(_entry, listed.data))


def set_entries(function: FuncOp, listed: Sequence[Entry]) -> None:
    def attribute(key: str, value: Any) -> Attribute:
        return IntegerAttr(value, i64) if key == "axis" else _FIELDS[key](value)

    function.attributes["state"] = ArrayAttr(
        [DictionaryAttr({key: attribute(key, each[key]) for key in each}) for each in listed]
    )


def states(function: FuncOp) -> list[State]:
    """Refuses an attribute that does not fit the function."""
    if not (listed := entries(function)):
        return []
    for side in ("input", "output"):
        for name, count in Counter(each[side] for each in listed if side in each).items():
            if count > 1:
                raise BrazeError(f"state: the {side} {name!r} is in two pairs")
    inputs, outputs = program.signature(function)
    donations = program.donations(function)
    found = [_state(each, inputs, outputs) for each in listed]
    for state in found:
        is_shared = state.output is not None and donations.get(state.output) == state.input
        if is_shared != (state.kind in (Kind.APPEND, Kind.UPDATE, Kind.KEEP)):
            must = "cannot" if is_shared else "must"
            raise BrazeError(
                f"state: {state.name!r} is of the kind {state.kind}, so {must} be donated"
            )
    for misfit, state in misfits(found, next_sizes(found)).items():
        if isinstance(misfit, int):
            assert state.output is not None
            after = Port(outputs[state.output].name, state.before._replace(shape=state.after))
            raise _unlike(Port(state.name, state.before), after)
    return found


def _entry(attribute: Attribute) -> Entry:
    fields = attribute.data if isinstance(attribute, DictionaryAttr) else {}
    if "input" not in fields or not all(isinstance(fields[k], _FIELDS.get(k, ())) for k in fields):
        raise BrazeError(_FORM)
    values = dict[str, Any](fields)
    return {key: (each.value if key == "axis" else each).data for key, each in values.items()}


def _state(entry: Entry, inputs: Sequence[Port], outputs: Sequence[Port]) -> State:
    name, word = entry["input"], entry.get("kind", Kind.REPLACE)
    if word not in list(Kind):
        raise BrazeError(f"state: the kind of {name!r} must be one of {', '.join(Kind)}")
    kind, number = Kind(word), _number("input", name, inputs)
    spec = inputs[number].spec
    if kind is Kind.SIZES:
        if 0 not in spec.shape:
            raise BrazeError(f"state: {name!r} only gives sizes, so it must have no elements")
        return State(name, kind, number, None, spec, spec.shape)
    result = _number("output", entry.get("output"), outputs)
    after, axis = outputs[result].spec, entry.get("axis", 0)
    if (after.dtype, after.rank) != (spec.dtype, spec.rank):
        raise _unlike(inputs[number], outputs[result])
    if kind is Kind.APPEND:
        ends = entry.get("before", 0), entry.get("after")
        is_open = 0 <= axis < spec.rank and expr.as_symbol(spec.shape[axis])
        if not (is_open and expr.as_symbol(ends[0])) or ends[1] is None:
            raise BrazeError(f"state: {name!r} needs an open axis, and its size before and after")
        spec, after = (
            spec._replace(shape=(*spec.shape[:axis], end, *spec.shape[axis + 1 :])) for end in ends
        )
    data = _bytes(entry["initial"], name, spec) if "initial" in entry else b""
    return State(name, kind, number, result, spec, after.shape, axis, data)


def _bytes(initial: Literal, name: str, spec: Spec) -> bytes:
    """As in a constant, a single element stands for all."""
    size = spec.size
    if initial.dtype != spec.dtype or not isinstance(size, int) or initial.size not in (1, size):
        raise BrazeError(f"state: the initial value of {name!r} does not make a {spec}")
    try:
        return initial.array.tobytes() * (size if initial.size == 1 else 1)
    except (MemoryError, OverflowError):
        raise BrazeError(f"the state {name!r} is too large to allocate: it is {spec}") from None


def _number(side: str, name: str | None, ports: Sequence[Port]) -> int:
    names = [port.name for port in ports]
    if name not in names:
        raise BrazeError(f"state: there is no {side} {name!r}: the {side}s are {names}")
    return names.index(name)


def _unlike(before: Port, after: Port) -> BrazeError:
    return BrazeError(
        f"state: the output {after.name!r} is {after.spec},"
        f" so it cannot feed the input {before.name!r}, which is {before.spec}"
    )
