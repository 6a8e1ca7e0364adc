"""`@braze.function`: a Python function over builder tensors, as a source."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, overload

from xdsl.dialects.builtin import ModuleOp

from ..dialects.core.highlighting import highlighted
from ..dialects.core.locations import LocatedError
from ..dialects.core.text.printer import brief_text
from ..dialects.core.types.dtypes import DType
from ..dialects.core.types.spec import Spec
from ..dialects.graph import Tensor
from ..errors import BrazeError
from ..frontends.python import TYPE_FORMS, definition_of, input_spec, trace
from .arguments import Shapes


class Function:
    """What `braze.function` makes. Another function may call it, with tensors."""

    def __init__(self, body: Callable[..., Any], types: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, body)
        self._body = body
        self._parameters = inspect.signature(body).parameters
        self._specs: dict[str, Spec] = {}
        for each in self._parameters.values():
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise self._error(f"each input needs a name of its own, which {each} has not")
        for name, given in types.items():
            if name not in self._parameters:
                raise self._error(f"there is no parameter {name!r}")
            try:
                self._specs[name] = input_spec(given)
            except BrazeError as error:
                raise self._error(f"the type of {name}: {error}") from None

    def module(self, shapes: Shapes) -> ModuleOp:
        """Call the body anew. An input without a type is of f32, and has its shape in `shapes`."""
        inputs: dict[str, Spec] = {}
        for name, each in self._parameters.items():
            if name in self._specs:
                inputs[name] = self._specs[name]
            elif name in shapes:
                inputs[name] = Spec(tuple(shapes[name]), DType.F32)
            elif each.default is each.empty:
                how = f"@braze.function({name}=...) takes {TYPE_FORMS}"
                raise self._error(f"the input {name} has no type: {how}")
        return trace(self._body, inputs)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if not any(isinstance(each, Tensor) for each in (*arguments, *options.values())):
            name = self._body.__name__
            raise BrazeError(f"{name} takes tensors: for arrays, call braze.compile({name})")
        return self._body(*arguments, **options)

    def __repr__(self) -> str:
        typed = (f"{n}: {self._specs[n]}" if n in self._specs else n for n in self._parameters)
        return f"<braze.function {self._body.__name__}({', '.join(typed)})>"

    def _repr_html_(self) -> str | None:
        """Its IR, if it can be built without `shapes`."""
        with suppress(BrazeError):
            return highlighted(brief_text(self.module({})))

    def _error(self, reason: str) -> LocatedError:
        return LocatedError(definition_of(self._body), f"{self._body.__name__}: {reason}")


@overload
def function(body: Callable[..., Any], /, **types: Any) -> Function: ...
@overload
def function(**types: Any) -> Callable[[Callable[..., Any]], Function]: ...
def function(body: Any = None, /, **types: Any) -> Any:
    """Make a source, for `compile`, `parse` and the rest, of a function over tensors.

        @braze.function(x=("batch", 256), ids="i64[batch]")
        def model(x, ids):
            return (x @ weights + table[ids]).softmax()

    Each keyword gives an input's type: a shape (of f32), text, or an example array. A name in a
    shape is an open size. Without a keyword, the shape comes from `compile`'s `shapes`. Numpy
    arrays that the function uses become constants. It returns a tensor, a tuple, or a dict by name.
    """
    if body is None:
        return functools.partial(function, **types)
    if not inspect.isfunction(inspect.unwrap(getattr(body, "__func__", body))):
        example = '@braze.function(x=("batch", 256))'
        raise BrazeError(f"expected a function, not {body!r:.60}; types go by name: {example}")
    return Function(body, types)
