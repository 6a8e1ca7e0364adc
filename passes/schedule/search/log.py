"""The file that `braze tune` writes. Every release reads it: see docs/guide/tuning.md."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ....dialects.core.types.files import will_read
from ....dialects.targets.target import Target
from ....errors import BrazeError
from .recipes import Pack, Recipe

LOG_VERSION = 1
_MARK = "braze.tuning"

T = TypeVar("T")


class Key(NamedTuple):
    kernel: str
    target: str


class Choice(NamedTuple):
    recipe: Recipe
    ratio: float
    """The kernel's time with it over the time with the default schedule."""


class Trial(NamedTuple):
    """A candidate. It has neither times nor a failure until it has been tried."""

    recipe: Recipe
    choices: dict[str, Any]
    """What a user's search has said of it."""
    seconds: float | None = None
    ratio: float | None = None
    failure: str | None = None


@dataclass
class Record:
    """What is known of one kernel on one target."""

    about: str
    threads: int
    kept: Choice | None = None
    """What compiling applies. It has proved itself in the whole model."""
    leader: Choice | None = None
    """The fastest so far with the kernel alone, unless that is the one that is kept."""
    tried: list[str] = field(default_factory=list)
    """A digest of each candidate, so that a search that resumes does not repeat it."""
    trials: list[Trial] = field(default_factory=list)
    text: str = ""
    """The kernel's. It and the trials are for a cost model to learn from. A log may lack both."""


Log = dict[Key, Record]


def target_text(target: Target) -> str:
    return " ".join(f"{name}={value}" for name, value in vars(target).items() if value)


def read_log(filename: str) -> Log:
    will_read(filename)
    try:
        document = json.loads(Path(filename).read_bytes())
    except OSError as error:
        raise BrazeError(f"{filename}: cannot read the tuning log: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BrazeError(f"{filename}: this is not a tuning log: {error}") from None
    try:
        if (version := _field(document, _MARK, int)) > LOG_VERSION:
            raise BrazeError(
                f"{filename}: the tuning log has version {version}, and this release reads up to "
                f"{LOG_VERSION}: upgrade Braze"
            )
        return dict(map(_read_entry, _list(document, "kernels", dict)))
    except _MalformedError as error:
        raise BrazeError(f"{filename}: this is not a tuning log: {error}") from None


def log_text(log: Log) -> str:
    entries = [
        {
            **key._asdict(),
            "about": record.about,
            "threads": record.threads,
            "kept": _write_choice(record.kept),
            "leader": _write_choice(record.leader),
            "tried": " ".join(record.tried),
            **({"text": record.text.splitlines()} if record.text else {}),
            **({"trials": list(map(_write_trial, record.trials))} if record.trials else {}),
        }
        for key, record in log.items()
    ]
    return json.dumps({_MARK: LOG_VERSION, "kernels": entries}, indent=2) + "\n"


class _MalformedError(Exception):
    """The text is JSON, but not of a log."""


def _read_entry(entry: dict[str, Any]) -> tuple[Key, Record]:
    entry = {"trials": [], "text": [], **entry}
    return Key(_field(entry, "kernel", str), _field(entry, "target", str)), Record(
        _field(entry, "about", str),
        _field(entry, "threads", int),
        _read_choice(entry.get("kept")),
        _read_choice(entry.get("leader")),
        _field(entry, "tried", str).split(),
        [_read_trial(trial) for trial in _list(entry, "trials", dict)],
        "\n".join(_list(entry, "text", str)),
    )


def _read_choice(choice: Any) -> Choice | None:
    return None if choice is None else Choice(_read_recipe(choice), _field(choice, "ratio", float))


def _read_trial(trial: dict[str, Any]) -> Trial:
    def optional(name: str, kind: type[T]) -> T | None:
        return None if trial.get(name) is None else _field(trial, name, kind)

    outcome = optional("seconds", float), optional("ratio", float), optional("failure", str)
    return Trial(_read_recipe(trial), optional("choices", dict) or {}, *outcome)


def _read_recipe(table: Any) -> Recipe:
    packs = [
        Pack(_field(p, "stage", int), _field(p, "operand", int), (*_field(p, "axes", str).split(),))
        for p in _list(table, "packs", dict)
    ]
    steps = _list(table, "steps", str) if "steps" in table else ()
    return Recipe(tuple(packs), tuple(_list(table, "schedule", str)), tuple(steps))


def _write_choice(choice: Choice | None) -> dict[str, Any] | None:
    return choice and {"ratio": round(choice.ratio, 3), **_write_recipe(choice.recipe)}


def _write_trial(trial: Trial) -> dict[str, Any]:
    said = {name: value for name, value in trial._asdict().items() if value and name != "recipe"}
    return said | _write_recipe(trial.recipe)


def _write_recipe(recipe: Recipe) -> dict[str, Any]:
    packs = [{**pack._asdict(), "axes": " ".join(pack.axes)} for pack in recipe.packs]
    steps = {"steps": recipe.steps} if recipe.steps else {}
    return {"packs": packs, "schedule": recipe.loops, **steps}


def _field(table: Any, name: str, kind: type[T]) -> T:
    value: Any = table.get(name) if isinstance(table, dict) else None
    # Other programs that rewrite JSON drop the fraction of 1.0.
    if kind is float and isinstance(value, int) and value.bit_length() < 64:
        value = float(value)
    if not isinstance(value, kind):
        raise _MalformedError(f'expected "{name}", of type {kind.__name__}')
    return value


def _list(table: object, name: str, kind: type[T]) -> list[T]:
    values = _field(table, name, list)
    if not all(isinstance(value, kind) for value in values):
        raise _MalformedError(f'expected each item of "{name}" to be of type {kind.__name__}')
    return values
