"""Checks of attributes and inputs that many converters make."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

from ....dialects.core.sizes.expr import Size
from ....dialects.graph import Tensor
from ....errors import BrazeError
from ...common.failures import Refusal
from ..builder import NodeBuilder

T = TypeVar("T")


def choice(name: str, value: str, choices: Mapping[str, T]) -> T:
    """What an attribute that is one of several words stands for."""
    if value not in choices:
        raise Refusal(f"{name} cannot be {value!r}; expected one of {', '.join(choices)}")
    return choices[value]


def shaped(b: NodeBuilder, name: str, x: Tensor, shape: Sequence[Size]) -> Tensor:
    """The input of this name, with its open sizes spelled as in the shape that it must have."""
    conformed = b.conform(x, shape)
    if conformed.shape != tuple(shape):
        raise BrazeError(f"{name} must have the shape {list(shape)}, not {list(x.shape)}")
    return conformed


def refuse_given(**unsupported: object) -> None:
    """Refuse the first of these inputs that is there, or of these attributes that is set."""
    for name, value in unsupported.items():
        if isinstance(value, Tensor) or value:
            raise Refusal(f"{name} is not supported")
