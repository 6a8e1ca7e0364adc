"""A pass as text, in mlir-opt's spelling: `fuse-ops{max-depth=15 remarks}`.

The options are the fields of the pass's dataclass, with hyphens for underscores.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import MISSING, fields
from enum import Enum
from functools import lru_cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from xdsl.passes import ModulePass

from ...errors import BrazeError
from ..registry import find_pass, suggestion

OptionTexts = Mapping[str, str | None]
"""Options as they were typed. `None` is a bare flag."""

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_OPTION = re.compile(rf'\s*([\w-]+)(?:=({_QUOTED}|[^\s"]*))?(?:\s+|$)')
_PASS = re.compile(rf'\s*([\w.-]+)\s*(?:\{{((?:{_QUOTED}|[^{{}}"])*)\}})?\s*(?:,|$)')
_INNERMOST_NEST = re.compile(
    rf'({_QUOTED})|(?<![\w.-])(?:builtin\.module|func\.func|any)\s*\(((?:{_QUOTED}|[^()"])*)\)'
)
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


class PassOption(NamedTuple):
    field: str
    type: Any
    default: Any
    """`MISSING` if the option must be given."""

    @property
    def is_flag(self) -> bool:
        return bool in (self.type, *get_args(self.type))


# Evaluating annotations took a twentieth of the time to compile a small model.
_type_hints = lru_cache(maxsize=256)(get_type_hints)


def options_of(kind: type[ModulePass]) -> dict[str, PassOption]:
    try:
        types = _type_hints(kind)
    except NameError as error:
        raise BrazeError(f"{kind.name}: the type of an option is unknown: {error}") from None
    return {
        field.name.replace("_", "-"): PassOption(
            field.name,
            types[field.name],
            field.default if field.default_factory is MISSING else field.default_factory(),
        )
        for field in fields(kind)
        if field.init and field.name != "name"
    }


def make_pass(name: str, texts: OptionTexts) -> ModulePass:
    kind = find_pass(name)
    options = options_of(kind)
    values: dict[str, Any] = {}
    for key, text in texts.items():
        if key not in options:
            raise BrazeError(f"{name} has no option {key}{suggestion(key, options)}")
        option = options[key]
        if text is None and not option.is_flag:
            raise BrazeError(f"{name}: {key} needs a value")
        try:
            values[option.field] = text is None or _read(text, option.type)
        except ValueError:
            wanted = describe_type(option.type)
            raise BrazeError(f"{name}: {key} must be {wanted}, not {text!r}") from None
    for key, option in options.items():
        if option.default is MISSING and key not in texts:
            raise BrazeError(f"{name} needs the option {key}")
    try:
        return kind(**values)
    except BrazeError:
        raise
    except Exception as error:  # a plug-in may refuse its options in any way
        raise BrazeError(f"{name}: {str(error) or repr(error)}") from error


def parse_options(text: str) -> dict[str, str | None]:
    """`max-depth=15 remarks`"""
    return {
        match[1].replace("_", "-"): _unquoted(match[2])
        for match in _consecutive(_OPTION, text.strip(), "options such as name=value")
    }


def parse_passes(text: str) -> list[ModulePass]:
    """`builtin.module(canonicalize,fuse-ops{max-depth=15})`, with or without the wrapper."""
    # Every pass runs on the whole module, so it makes no difference how they are nested.
    while (flatter := _INNERMOST_NEST.sub(lambda nest: nest[1] or nest[2] or "", text)) != text:
        text = flatter
    matches = _consecutive(_PASS, text.strip(), "passes such as cse,fuse-ops{max-depth=15}")
    return [make_pass(match[1], parse_options(match[2] or "")) for match in matches]


def pass_text(instance: ModulePass) -> str:
    """The name, with the options that differ from their defaults."""
    given = [
        f"{key}={value_text(getattr(instance, option.field))}"
        for key, option in options_of(type(instance)).items()
        if getattr(instance, option.field) != option.default
    ]
    return f"{instance.name}{{{' '.join(given)}}}" if given else instance.name


def value_text(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(value_text, value))
    if isinstance(value, bool | NoneType):
        return str(value).lower()
    text = str(value.value if isinstance(value, Enum) else value)
    return text if re.fullmatch(r"[\w.+/-]+", text) else json.dumps(text)


def describe_type(type_: Any) -> str:
    if get_origin(type_) in (Union, UnionType):
        return " or ".join(describe_type(each) for each in get_args(type_) if each is not NoneType)
    if get_origin(type_) is tuple:
        return f"a list with commas, each item {describe_type(get_args(type_)[0])}"
    if choices := _choices(type_):
        return " or ".join(choices)
    names = {bool: "true or false", int: "an integer", float: "a number", str: "a name"}
    return names.get(type_, f"a {type_}, which only Python can give")


def _read(text: str, type_: Any) -> Any:
    """The value that `text` spells, or a `ValueError`."""
    if get_origin(type_) in (Union, UnionType):
        if text == "none" and NoneType in get_args(type_):
            return None
        for member in get_args(type_):
            try:
                return _read(text, member)
            except ValueError:
                continue
    elif get_origin(type_) is tuple:
        return tuple(_read(item, get_args(type_)[0]) for item in text.split(",") if item)
    elif type_ in (int, float, str):
        return type_(text)
    elif text in (choices := _BOOLEANS if type_ is bool else _choices(type_)):
        return choices[text]
    raise ValueError(text)


def _choices(type_: Any) -> dict[str, Any]:
    if get_origin(type_) is Literal:
        return {value_text(choice): choice for choice in get_args(type_)}
    if isinstance(type_, type) and issubclass(type_, Enum):
        return {value_text(choice): choice for choice in type_}
    return {}


def _unquoted(text: str | None) -> str | None:
    try:
        return json.loads(text) if text and text.startswith('"') else text
    except ValueError:
        raise BrazeError(f"cannot read the string {text}") from None


def _consecutive(pattern: re.Pattern[str], text: str, expected: str) -> list[re.Match[str]]:
    matches: list[re.Match[str]] = []
    position = 0
    while position < len(text):
        if (match := pattern.match(text, position)) is None:
            raise BrazeError(f"cannot read {text[position:]!r}: expected {expected}")
        matches.append(match)
        position = match.end()
    return matches
