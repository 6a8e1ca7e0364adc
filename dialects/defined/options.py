"""A definition's options: the parameters after its `*`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter
from numbers import Integral, Real
from typing import Any, get_origin

from xdsl.utils.exceptions import VerifyException

from ...errors import BrazeError
from ..core.attributes import Flag, Float, Int, Ints, Option, Word
from ..core.operation import require

# For each type of option: its attribute, the values that it takes, and how a message names them.
OPTION_KINDS: dict[Any, tuple[type[Option[Any]], Any, str]] = {
    bool: (Flag, Integral, "true or false"),  # ONNX has only integers for these
    int: (Int, Integral, "an integer"),
    float: (Float, Real, "a number"),
    str: (Word, str, "a string"),
    tuple: (Ints, tuple | list, "a list of integers"),
}


def option_types(name: str, function: Callable[..., object]) -> dict[str, type]:
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters or parameters[0].kind > Parameter.POSITIONAL_OR_KEYWORD:
        raise BrazeError(f"{name}: a definition takes e first, and then its inputs")
    types: dict[str, type] = {}
    for each in parameters:
        if each.kind is Parameter.KEYWORD_ONLY:
            types[each.name] = _type_of(name, each)
        elif each.kind is Parameter.VAR_KEYWORD or each.default is not Parameter.empty:
            raise BrazeError(f"{name}: write options by name after a *, as in (e, x, *, size=3)")
    if "part" in types:
        raise BrazeError(f"{name}: an option cannot be called part, which --decompose writes")
    return types


def _type_of(name: str, option: Parameter) -> type:
    given = type(option.default) if option.annotation is Parameter.empty else option.annotation
    # An annotation may be text, under `from __future__ import annotations`.
    spelling = (
        given if isinstance(given, str) else getattr(get_origin(given) or given, "__name__", "")
    )
    for type_ in OPTION_KINDS:
        if spelling.partition("[")[0] == type_.__name__:
            return type_
    choices = "bool, int, float, str or tuple[int, ...]"
    raise BrazeError(f"{name}: the option {option.name} needs a default or a type: {choices}")


def complete_options(
    types: Mapping[str, type], function: Callable[..., object], options: Mapping[str, Any]
) -> dict[str, Any]:
    """Every option, as a plain value of its type."""
    for key in options.keys() - types.keys():
        raise VerifyException(f"it has no option {key}")
    given = {**(function.__kwdefaults__ or {}), **options}
    complete: dict[str, Any] = {}
    for key, type_ in types.items():
        require(key in given, f"the option {key} is missing")
        _, accepted, wanted = OPTION_KINDS[type_]
        fits = isinstance(given[key], accepted)
        fits = fits and (type_ is not tuple or all(isinstance(n, Integral) for n in given[key]))
        require(fits, f"{key} must be {wanted}, not {given[key]!r}")
        complete[key] = tuple(map(int, given[key])) if type_ is tuple else type_(given[key])
    return complete
