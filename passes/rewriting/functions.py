"""Passes that are written as one function, whose parameters after the first are the options."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, make_dataclass
from functools import lru_cache
from typing import Any, TypeAlias, get_type_hints

from xdsl.dialects.builtin import ModuleOp, UnknownLoc

from ...dialects import loop
from ...dialects.core.locations import LocatedError
from ...errors import BrazeError
from .base import Pass
from .user_errors import defined_at, is_misuse, misuse

Function: TypeAlias = Callable[..., object]

_OPTION_TYPES = (bool, int, float, str)


def loop_pass(name: str) -> Callable[[Function], type[Pass]]:
    """Make a pass of a function that changes one `loop.KernelOp` in place.

    Its other parameters become options.
    """
    require_name(name, "loop_pass")

    def define(function: Function) -> type[Pass]:
        def run(self: Pass, module: ModuleOp) -> None:
            for op in [op for op in module.ops if isinstance(op, loop.KernelOp)]:
                try:
                    function(op, **vars(self))
                except Exception as error:
                    if is_misuse(error, function):
                        raise misuse(error, op.location, f"{name}, in @{op.symbol_name}") from None
                    raise

        return pass_of(function, name=name, run=run)

    return define


@lru_cache(maxsize=256)  # so that two pipelines of one function are equal
def module_pass(function: Function) -> type[Pass]:
    """A pass of a function that changes a module in place, or returns the one to replace it."""
    inner = getattr(function, "func", function)  # of a `functools.partial`
    name = getattr(inner, "__name__", type(inner).__name__).strip("<>_").replace("_", "-") or "pass"
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        raise BrazeError(f"the pass {name} must take only a module{defined_at(inner)}") from None

    def run(self: Pass, module: ModuleOp) -> None:
        try:
            new = function(module)
        except Exception as error:
            if is_misuse(error, inner):
                place = error.location if isinstance(error, LocatedError) else UnknownLoc()
                raise misuse(error, place, f"the pass {name} failed") from None
            raise
        if isinstance(new, ModuleOp) and new is not module:
            new = new.clone()  # The function may return it again.
            module.detach_region(0)
            module.add_region(new.detach_region(0))
            module.attributes |= new.attributes

    members = {"name": name, "run": run, "_function": staticmethod(inner)}
    members |= {"__doc__": inner.__doc__ or "Change the module.", "__module__": inner.__module__}
    return dataclass(frozen=True)(type(name, (Pass,), members))


def require_name(name: object, decorator: str) -> None:
    if not isinstance(name, str) or not name:
        raise BrazeError(f'the pass needs a name, as in @{decorator}("my-pass")')


def pass_of(function: Function, **members: object) -> type[Pass]:
    """A pass class with these members, and with the function's name, options and docstring."""
    if not inspect.isfunction(function):
        raise BrazeError(f"the pass {members['name']} must be a function, not {function!r}")
    members["_function"] = staticmethod(function)
    kind = make_dataclass(
        function.__name__, _options(function), bases=(Pass,), namespace=members, frozen=True
    )
    kind.__doc__, kind.__module__ = function.__doc__ or "Change kernels.", function.__module__
    return kind


def _options(function: Function) -> list[tuple[str, Any, Any]]:
    """An option without an annotation has the type of its default."""

    def require(condition: object, reason: str) -> None:
        if not condition:
            raise BrazeError(f"{function.__name__}: {reason}{defined_at(function)}")

    parameters = list(inspect.signature(function).parameters.values())
    is_positional = parameters and parameters[0].kind is not inspect.Parameter.KEYWORD_ONLY
    require(is_positional, "the first parameter must take the kernel, and the others are options")
    types: dict[str, Any] = {}
    try:
        types = get_type_hints(function)
    except NameError as error:
        require(False, f"the type of a parameter is unknown: {error}")
    options: list[tuple[str, Any, Any]] = []
    for each in parameters[1:]:
        is_named = each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        require(is_named, f"each option needs a name of its own, which {each} has not")
        require(each.name not in ("name", *dir(Pass)), f"an option cannot be called {each.name}")
        default: Any = MISSING if each.default is each.empty else each.default
        is_fixed = type(default).__hash__ is not None
        require(is_fixed, f"the default of {each.name} must not be able to change: use a tuple")
        type_ = types.get(each.name) or _type_of(default)
        require(type_, f"give the option {each.name} a type, or a default that shows one")
        options.append((each.name, type_, field(default=default, kw_only=True)))
    return options


def _type_of(default: object) -> Any:
    if type(default) is tuple:
        is_plain = len({type(each) for each in default}) == 1 and type(default[0]) in _OPTION_TYPES
        return tuple[type(default[0]), ...] if is_plain else None
    return None if default is MISSING or default is None else type(default)
