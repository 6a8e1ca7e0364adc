"""The `out=` of `run_on_device`: the caller's own arrays on the GPU, and their checks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import BrazeError
from ..destinations import check_tensor
from ..signature import Signature
from .arrays import Borrowed, as_input
from .binding import Binder
from .device import Memory


def borrow_outputs(
    signature: Signature, binder: Binder, given: Mapping[int, Any]
) -> dict[int, Borrowed]:
    """Each must be all that an input on the GPU must be, and writable."""
    arrays: dict[int, Borrowed] = {}
    for number, value in given.items():
        port = signature.outputs[number]
        check_tensor(port.name, value)
        try:
            binder.accept([port], [array := as_input(port, value)])
        except BrazeError as error:
            raise BrazeError("out" + str(error).removeprefix("input")) from None
        if not isinstance(array, Borrowed):
            raise BrazeError(f"out {port.name!r} is not on the GPU: `run` takes the host's arrays")
        if not array.is_writable:
            raise BrazeError(f"out {port.name!r} is read-only")
        arrays[number] = array
    return arrays


def check_apart(
    signature: Signature,
    arrays: Mapping[int, Borrowed],
    inputs: Sequence[Memory],
    input_bytes: Sequence[int],
) -> None:
    others = [
        ("input", port.name, start, start + nbytes)
        for port, start, nbytes in zip(signature.inputs, inputs, input_bytes, strict=False)
        if isinstance(start, int)
    ]
    for number, array in arrays.items():
        name, spec = signature.outputs[number]
        start, end = array.address, array.address + math.prod(array.shape) * spec.dtype.itemsize
        for role, other, other_start, other_end in others:
            if max(start, other_start) < min(end, other_end):
                raise BrazeError(f"out {name!r} overlaps {role} {other!r}")
        others.append(("out", name, start, end))
