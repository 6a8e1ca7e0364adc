"""The table of operators, and calling one as its schema defines it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from torch._ops import OpOverload

from .builder import AtenBuilder

Converter: TypeAlias = Callable[..., Any]
ConverterT = TypeVar("ConverterT", bound=Converter)

OPERATORS: dict[str, Converter] = {}

# These arguments decide only the type of the result, which the builder has, or where it is stored.
_IMPLIED = {
    "dtype", "output_dtype", "layout", "device", "pin_memory", "memory_format", "requires_grad",
}  # fmt: skip


def operator(*names: str) -> Callable[[ConverterT], ConverterT]:
    """Register a converter, for `add.Tensor`, all overloads of `add`, or `prims.add`.

    It gets the builder and every argument of the schema, with its default. It returns the
    results, which are then cast to the types that PyTorch inferred. It may give `None` for a
    result that it cannot compute, or return `NotImplemented` to have the operator decomposed.
    """

    def register(converter: ConverterT) -> ConverterT:
        OPERATORS.update(dict.fromkeys(names, converter))
        return converter

    return register


def name_of(target: Any) -> str:
    """`aten.add.Tensor`, or `python.add` for arithmetic on numbers."""
    if isinstance(target, OpOverload):
        return str(target)
    return f"{getattr(target, 'namespace', 'python')}.{getattr(target, '__name__', target)}"


def converter_of(target: Any) -> Converter | None:
    name = name_of(target).removeprefix("aten.")
    return OPERATORS.get(name) or OPERATORS.get(name.rpartition(".")[0])


def convert(b: AtenBuilder, target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The results, or `NotImplemented`."""
    if (converter := converter_of(target)) is None:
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
