"""The parts of a saved model's header that every back end has: its signature, and sizes."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from typing import Any

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Atom, Size
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.spec import Port, Spec
from ...dialects.core.types.state import Kind, State
from ...errors import BrazeError
from ..signature import Signature

DATA_SIZES = "data-sizes"
"""The feature of a model whose caller gives it capacities, and room for the sizes that it finds."""
STATE = "state"
"""The feature of a model that runs in sessions."""


def features(signature: Signature) -> list[str]:
    return [DATA_SIZES] * bool(signature.data_sizes) + [STATE] * bool(signature.state)


def check_features(header: Mapping[str, Any], known: Iterable[str]) -> None:
    """`requires` lists what a reader must understand, so an older one refuses a newer kind."""
    if unknown := [name for name in header["requires"] if name not in known]:
        raise BrazeError(f"the file uses {unknown[0]!r}: it needs a newer Braze")


def signature_data(signature: Signature) -> dict[str, Any]:
    return {
        "inputs": [_port_data(port) for port in signature.inputs],
        "outputs": [_port_data(port) for port in signature.outputs],
        "constraints": sizes_data(signature.constraints),
        "data_sizes": list(signature.data_sizes),
        "reasons": [signature.reasons.get(slack, "") for slack in signature.constraints],
        "state": [_state_data(state) for state in signature.state],
        "donations": sorted(signature.donations.items()),
    }


def read_signature(header: Mapping[str, Any]) -> Signature:
    inputs, outputs = ([_port(data) for data in header[key]] for key in ("inputs", "outputs"))
    constraints = read_sizes(header["constraints"])
    texts = zip(constraints, header.get("reasons", ()), strict=False)
    reasons = {slack: text for slack, text in texts if text}
    state = [_state(data) for data in header.get("state", ())]
    data_sizes, donations = header.get("data_sizes", ()), dict(header.get("donations", ()))
    return Signature(inputs, outputs, constraints, data_sizes, reasons, state, donations)


def sizes_data(sizes: Iterable[Size]) -> list[Any]:
    """Each is a number, or a list of terms: a coefficient and then its factors.

    One with long atoms is `{"let": those, "in": terms}`, where `["let", n]` is the n-th of them.
    """
    return list(map(_size_data, sizes))


def read_sizes(data: Iterable[Any]) -> tuple[Size, ...]:
    return tuple(map(_read_size, data))


def _size_data(whole: Size) -> Any:
    numbers = {atom: number for number, atom in enumerate(expr.long_atoms(whole))}

    def written_out(atom: Atom) -> list[Any]:
        return [atom.kind, *(map(terms, atom.args) if atom.args else [atom.name])]

    def factor(atom: Atom) -> list[Any]:
        return ["let", numbers[atom]] if atom.is_long else written_out(atom)

    def terms(size: Size) -> Any:
        if not isinstance(size, expr.Expr):
            return int(size)
        return [[coefficient, *map(factor, atoms)] for atoms, coefficient in size.terms.items()]

    return {"let": list(map(written_out, numbers)), "in": terms(whole)} if numbers else terms(whole)


def _read_size(data: Any) -> Size:
    named: list[Size] = []
    leaves = {"symbol": expr.symbol, "variable": expr.variable, "let": named.__getitem__}

    def factor(kind: Any, *rest: Any) -> Size:
        return leaves[kind](*rest) if kind in leaves else expr.FUNCTIONS[kind](*map(size, rest))

    def term(coefficient: int, *factors: Any) -> Size:
        return expr.product(factor(*each) for each in factors) * coefficient

    def size(terms: Any) -> Size:
        return terms if isinstance(terms, int) else expr.total(term(*each) for each in terms)

    if not isinstance(data, dict):
        return size(data)
    for each in data["let"]:
        named.append(factor(*each))
    return size(data["in"])


def _port_data(port: Port) -> dict[str, Any]:
    return {"name": port.name, "type": port.spec.dtype.value, "shape": sizes_data(port.spec.shape)}


def _port(data: Mapping[str, Any]) -> Port:
    return Port(data["name"], Spec(read_sizes(data["shape"]), DType(data["type"])))


def _state_data(state: State) -> dict[str, Any]:
    return _port_data(Port(state.name, state.before)) | {
        "kind": state.kind.value,
        "input": state.input,
        "output": state.output,
        "after": sizes_data(state.after),
        "axis": state.axis,
        "initial": b64encode(state.initial).decode(),
    }


def _state(data: Mapping[str, Any]) -> State:
    (name, before), after = _port(data), read_sizes(data["after"])
    places, initial = (data["input"], data["output"]), b64decode(data["initial"])
    return State(name, Kind(data["kind"]), *places, before, after, data["axis"], initial)
