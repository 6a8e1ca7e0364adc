"""Checks of the arguments of public functions."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from ..errors import BrazeError
from ..runtime.arrays import host_array
from ..runtime.cpu.affinity import core_count
from ..runtime.cpu.quota import quota_cores

Shapes: TypeAlias = Mapping[str, Sequence[int]]

PRECISIONS = ("f32", "bf16", "tf32", "tf32x3")
WEIGHT_TYPES = ("int8", "int4", "bf16")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise BrazeError(f"{name} must be True or False, not {value!r}")


def check_count(name: str, value: object) -> int:
    if not _is_integer(value) or int(value) < 1:
        raise BrazeError(f"{name} must be an integer of at least 1, not {value!r}")
    return int(value)


def check_amount(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise BrazeError(f"{name} must be 0 or more, not {value!r}")
    return float(value)


def check_inputs(inputs: object) -> dict[str, Any]:
    if not isinstance(inputs, Mapping | None):
        raise BrazeError(f"inputs must map names to arrays, not be a {type(inputs).__name__}")
    return {name: host_array(value, "input", name) for name, value in (inputs or {}).items()}


def check_narrowing(precision: object, weights: object) -> None:
    for name, value, choices in (
        ("precision", precision, PRECISIONS),
        ("weights", weights, (*WEIGHT_TYPES, None)),
    ):
        if not isinstance(value, str | None) or value not in choices:
            known = ", ".join(filter(None, choices))
            raise BrazeError(f"{name}={value!r} is unknown: choose from {known}")


def choose_threads(threads: object) -> int:
    """Never more than the cores, as they would only queue. By default, within the CPU quota too."""
    wanted = quota_cores() if threads is None else check_count("threads", threads)
    cores = core_count()
    return min(wanted or cores, cores)


def is_text(source: object) -> bool:
    """Whether a source is IR itself, and not the path of a file."""
    return isinstance(source, str) and ("\n" in source or source.rstrip().endswith("}"))


def check_path(path: object) -> str:
    if not isinstance(path, str | os.PathLike) or "\0" in (name := os.fsdecode(path)) or not name:
        raise BrazeError(f"expected the path of a file, not {path!r}")
    return name


def check_shapes(shapes: object) -> dict[str, tuple[int, ...]]:
    if not isinstance(shapes, Mapping | None):
        raise BrazeError('shapes must map names to shapes, as in {"x": (1, 128)}')
    checked: dict[str, tuple[int, ...]] = {}
    for name, shape in (shapes or {}).items():
        sizes = shape.tolist() if isinstance(shape, np.ndarray) else shape
        is_list = isinstance(sizes, tuple | list)
        if not isinstance(name, str) or not is_list or not all(map(_is_size, sizes)):
            raise BrazeError(f"the shape of {name!r} must be integers of at least 0, not {shape!r}")
        checked[name] = tuple(map(int, sizes))
    return checked


def check_typical(typical: object) -> tuple[tuple[str, tuple[int, int]], ...]:
    """Each open size with its lowest and highest typical value."""
    if not isinstance(typical, Mapping | None):
        raise BrazeError('typical must map open sizes to values, as in {"batch": 1, "n": (8, 512)}')
    checked: dict[str, tuple[int, int]] = {}
    for name, value in (typical or {}).items():
        ends = value if isinstance(value, tuple | list) else (value, value)
        if not isinstance(name, str) or len(ends) != 2 or not all(map(_is_size, ends)):
            form = "an integer of at least 0, or a pair (low, high)"
            raise BrazeError(f"the typical size of {name!r} must be {form}, not {value!r}")
        checked[name.removeprefix("@")] = int(ends[0]), int(ends[1])
    return tuple(sorted(checked.items()))


def check_outputs(outputs: object) -> tuple[str, ...]:
    if outputs is None:
        return ()
    is_list = isinstance(outputs, tuple | list)
    if not is_list or not outputs or not all(isinstance(name, str) for name in outputs):
        raise BrazeError(f'outputs must be a list of names, as in ["logits"], not {outputs!r}')
    return tuple(outputs)


def check_state(state: object) -> tuple[tuple[str, str], ...]:
    pairs = tuple(state.items()) if isinstance(state, Mapping) else None
    if state is not None and (
        pairs is None or not all(isinstance(n, str) for p in pairs for n in p)
    ):
        form = 'each input to the output that feeds it, as in {"past": "present"}'
        raise BrazeError(f"state must map {form}, not {state!r}")
    return pairs or ()


def _is_integer(value: object) -> TypeGuard[Integral]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_size(value: object) -> bool:
    return _is_integer(value) and 0 <= int(value) <= np.iinfo(np.int64).max
