"""The `out=` of a call: the caller's own arrays, for some or all of the outputs.

All that can be wrong with them but their shapes and types is checked before the call. They are then
offered to the back end, which writes into them only if each is exactly the array that it would have
made. Otherwise it makes its own, and those are copied once all are known to fit. So no back end
has checks of its own, and a refusal never comes after a write.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..dialects.core.types.spec import Port
from ..errors import BrazeError
from .arrays import exportable, host_array, is_on_gpu, is_tensor

Offer: TypeAlias = tuple[NDArray[Any] | None, ...] | None
"""For each output, any writable array that overlaps no other array of the call."""

RunWithOffer: TypeAlias = Callable[[Mapping[str, Any], Offer], list[NDArray[Any]]]

_PLAIN = np.ndarray, list, tuple, int, float


def run_into(run: RunWithOffer, ports: Sequence[Port], inputs: Any, out: Any) -> list[Any]:
    """The outputs, with the caller's own objects in their places."""
    given = by_number(ports, out)
    arrays = {n: _writable(ports[n].name, value) for n, value in given.items()}
    if isinstance(inputs, Mapping):
        inputs = {name: _viewed(name, value) for name, value in inputs.items()}
        _check_apart(ports, arrays, inputs)
    results = run(inputs, tuple(map(arrays.get, range(len(ports)))))
    left = [n for n, array in arrays.items() if results[n] is not array]
    for n in left:
        name, given_type, wanted_type = ports[n].name, arrays[n].dtype, results[n].dtype
        if given_type != wanted_type:
            raise BrazeError(f"out {name!r} must have the type {wanted_type}, not {given_type}")
        check_shape(name, arrays[n].shape, results[n].shape)
    for n in left:
        arrays[n][...] = results[n]
    return handed_back(list(map(exportable, results)), given)


def declining(run: Callable[[Mapping[str, Any]], list[NDArray[Any]]]) -> RunWithOffer:
    return lambda inputs, _: run(inputs)


def by_number(ports: Sequence[Port], out: Any) -> dict[int, Any]:
    """From one array, a sequence in the outputs' order, or a mapping by name. `None` skips one."""
    if isinstance(out, Mapping):
        names = [port.name for port in ports]
        if unknown := [name for name in out if name not in names]:
            raise BrazeError(f"there is no output {unknown[0]!r}: the outputs are {names}")
        return {names.index(name): value for name, value in out.items() if value is not None}
    values = out if isinstance(out, list | tuple) else [out]
    if len(values) != len(ports):
        raise BrazeError(
            f"out needs an array for each output: {len(values)} given, but the model has"
            f" {len(ports)}; a mapping may name fewer"
        )
    return {number: value for number, value in enumerate(values) if value is not None}


def check_tensor(name: str, value: Any) -> None:
    if not is_tensor(value):
        return
    if value.requires_grad:
        raise BrazeError(f"out {name!r} requires gradients, so it cannot be written in place")
    if value.is_neg():
        raise BrazeError(f"out {name!r} has the negative bit, so it cannot be written in place")


def check_shape(name: str, given: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if given != wanted:
        raise BrazeError(f"out {name!r} must have the shape {list(wanted)}, not {list(given)}")


def handed_back(results: list[Any], given: Mapping[int, Any]) -> list[Any]:
    for number, value in given.items():
        results[number] = value
        if is_tensor(value):  # So that autograd refuses a gradient that needs the old values.
            sys.modules["torch"].autograd.graph.increment_version(value)
    return results


def _writable(name: str, value: Any) -> NDArray[Any]:
    check_tensor(name, value)
    array = host_array(value, "out", name, must_share=True)
    if not array.flags.writeable:
        raise BrazeError(f"out {name!r} is read-only")
    if 0 in array.strides and array.size and 0 in array.squeeze().strides:
        raise BrazeError(f"out {name!r} is broadcast, so its elements overlap each other")
    return array


def _viewed(name: str, value: Any) -> Any:
    """An input as a numpy array, if it is in the host's memory. The call says what is wrong."""
    if not isinstance(value, _PLAIN) and not is_on_gpu(value):
        with suppress(BrazeError):
            return host_array(value, "input", name)
    return value


def _check_apart(
    ports: Sequence[Port], arrays: Mapping[int, NDArray[Any]], inputs: Mapping[str, Any]
) -> None:
    others = [("input", name, x) for name, x in inputs.items() if isinstance(x, np.ndarray)]
    for number, array in arrays.items():
        for role, name, other in others:
            if np.shares_memory(array, other):
                raise BrazeError(f"out {ports[number].name!r} overlaps {role} {name!r}")
        others.append(("out", ports[number].name, array))
