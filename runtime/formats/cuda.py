"""A launch plan as the header and the sections of a file, and back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import IO, Any

import numpy as np

from ...dialects.core.sizes import expr
from ..cuda.plan import PARTS, LaunchPlan
from .container import Block, FileReader, write_file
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

FEATURE = "ptx"
DONATIONS = "donations"
"""The feature of a plan that expects some inputs in the memory of their outputs."""
LAUNCH_OPTIONS = "launch-options"
"""The feature of a plan with dynamic shared memory or a cooperative launch."""
_OPTIONS = ("shared_bytes", "is_cooperative")


def write_plan(file: IO[bytes], plan: LaunchPlan, notes: Mapping[str, Any] = {}) -> None:
    """`notes` are further keys of the header, which loading ignores."""
    header, blocks = {**_header(plan), "constants": len(plan.constants)}, plan.blocks
    sections = {"code": _code(plan)} | {f"constant.{n}": block for n, block in enumerate(blocks)}
    if plan.native:
        numbers = {id(block): number for number, block in enumerate(blocks)}
        constants = [numbers[id(block)] for block in plan.native.constants]
        header["native"] = {**_header(plan.native), "constants": constants}
        sections["native.code"] = _code(plan.native)
    write_file(file, {**notes, **header}, sections)


def _header(plan: LaunchPlan) -> dict[str, Any]:
    donations = [DONATIONS] * bool(plan.signature.donations)
    launches = [*plan.main.launches, *(plan.init.launches if plan.init else ())]
    options = [LAUNCH_OPTIONS] * any(each.shared_bytes or each.is_cooperative for each in launches)
    return {
        "requires": [FEATURE, *features(plan.signature), *donations, *options],
        **signature_data(plan.signature),
        "main": _data(plan.main),
        "init": _data(plan.init),
        "globals": plan.global_bytes,
        "messages": plan.messages,
        "simulated": plan.is_simulated,
    }


def _code(plan: LaunchPlan) -> Block:
    return np.frombuffer(plan.ptx.encode(), np.uint8)


def read_plan(reader: FileReader) -> LaunchPlan:
    @cache
    def constant(number: int) -> Block:
        return reader.read(f"constant.{number}")

    def read(header: Mapping[str, Any], code: str, constants: Iterable[int]) -> LaunchPlan:
        check_features(header, [FEATURE, DATA_SIZES, STATE, DONATIONS, LAUNCH_OPTIONS])
        return LaunchPlan(
            reader.read(code).tobytes().decode(),
            read_signature(header),
            _value(header["main"]),
            _value(header["init"]),
            list(map(constant, constants)),
            header["globals"],
            header["messages"],
            header["simulated"],
        )

    plan = read(reader.header, "code", range(reader.header["constants"]))
    if native := reader.header.get("native"):
        return replace(plan, native=read(native, "native.code", native["constants"]))
    return plan


def _data(value: Any) -> Any:
    """What JSON lacks is an object with one key, which says what it is."""
    if type(value) in PARTS.values():
        # An option that is not used is left out, so that a Braze without it reads the file.
        unused = [name for name in _OPTIONS if not getattr(value, name, True)]
        fields = {name: _data(each) for name, each in vars(value).items() if name not in unused}
        return {type(value).__name__: fields}
    if isinstance(value, expr.Expr):
        return {"size": sizes_data([value])}
    if isinstance(value, Mapping):
        return {"pairs": _data(list(value.items()))}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(map(_data, value))
    return value


def _value(data: Any) -> Any:
    match data:
        case {"size": sizes}:
            return read_sizes(sizes)[0]
        case {"pairs": pairs}:
            return dict(_value(pairs))
        case dict():
            ((kind, fields),) = data.items()
            return PARTS[kind](**{name: _value(each) for name, each in fields.items()})
        case list():
            return list(map(_value, data))
        case _:
            return data
