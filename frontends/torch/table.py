"""The table of operators, and calling one as its schema defines it."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

from torch._ops import OpOverload

from .builder import AtenBuilder

Converter: TypeAlias = Callable[..., Any]
ConverterT = TypeVar("ConverterT", bound=Converter)

OPERATORS: dict[str, Converter] = {}
COMPLEX_OPERATORS: dict[str, Converter] = {}
"""For nodes with a complex operand or result."""

# These arguments decide only the type of the result, which the builder has, or where it is stored.
_IMPLIED = {
    "dtype", "output_dtype", "layout", "device", "pin_memory", "memory_format", "requires_grad",
}  # fmt: skip


def operator(
    *names: str, table: dict[str, Converter] = OPERATORS
) -> Callable[[ConverterT], ConverterT]:
    """Register a converter, for `add.Tensor`, all overloads of `add`, or `prims.add`.

    It gets the builder and every argument of the schema, with its default. It returns the
    results, which are then cast to the types that PyTorch inferred. It may give `None` for a
    result that it cannot compute, or return `NotImplemented` to have the operator decomposed.
    """

    def register(converter: ConverterT) -> ConverterT:
        table.update(dict.fromkeys(names, converter))
        return converter

    return register


complex_operator = partial(operator, table=COMPLEX_OPERATORS)


def name_of(target: Any) -> str:
    """`aten.add.Tensor`, or `python.add` for arithmetic on numbers."""
    if isinstance(target, OpOverload):
        return str(target)
    return f"{getattr(target, 'namespace', 'python')}.{getattr(target, '__name__', target)}"


def is_among(target: Any, names: Container[str]) -> bool:
    """The names are as `operator` takes them."""
    return any(name in names for name in _names(target))


def converter_of(target: Any, table: Mapping[str, Converter] = OPERATORS) -> Converter | None:
    return next((table[name] for name in _names(target) if name in table), None)


def _names(target: Any) -> tuple[str, str]:
    name = name_of(target).removeprefix("aten.")
    return name, name.rpartition(".")[0]


def convert(
    b: AtenBuilder,
    target: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    table: Mapping[str, Converter] = OPERATORS,
) -> Any:
    """The results, or `NotImplemented`."""
    if (converter := converter_of(target, table)) is None:
        return NotImplemented
    if not isinstance(target, OpOverload):
        return converter(b, *args, **kwargs)
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for index, formal in enumerate(target._schema.arguments):
        value = args[index] if index < len(args) else kwargs.get(formal.name, formal.default_value)
        if formal.name in _IMPLIED:
            continue
        if formal.kwarg_only:
            named[formal.name] = value
        else:
            positional.append(value)
    return converter(b, *positional, **named)
