"""A compiled model, whichever back end runs it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from ..dialects.core.types.spec import Port
from ..errors import BrazeError
from ..runtime.signature import Signature
from .arguments import check_path

Run: TypeAlias = Callable[[Mapping[str, Any]], list[NDArray[Any]]]
Recipe: TypeAlias = tuple[Callable[..., "Model"], tuple[Any, ...]]
"""A function and its arguments, which make the model again in any process."""


@dataclass(frozen=True)
class Stats:
    """What a run costs."""

    kernels: int
    """The kernel calls in `@main`, copies included. A call in a loop counts once."""
    scratch_bytes: int
    """Memory for intermediates, all threads together. Open sizes are the latest call's."""


class Model:
    """A function from named arrays to new arrays. Several threads may call it at once."""

    def __init__(
        self,
        signature: Signature,
        run: Run,
        stats: Callable[[], Stats],
        recipe: Callable[[], Recipe],
        save: Callable[[str], None] | None = None,
    ) -> None:
        self._signature = signature
        self._names = tuple(port.name for port in signature.inputs)
        self._run = run
        self._stats = stats
        self._recipe = recipe
        self._save = save
        self._other_run: Callable[[], Run] | None = None

    @property
    def inputs(self) -> list[Port]:
        return list(self._signature.inputs)

    @property
    def outputs(self) -> list[Port]:
        return list(self._signature.outputs)

    @property
    def stats(self) -> Stats:
        return self._stats()

    def run(self, inputs: Mapping[str, Any]) -> list[NDArray[Any]]:
        """The outputs, in the graph's order."""
        try:
            return self._run(inputs)
        except BrazeError as error:  # Looking at the names only now keeps the usual call short.
            has_extra = isinstance(inputs, Mapping) and inputs.keys() > set(self._names)
            if not (has_extra and self._other_run):
                raise
            try:
                run = self._other_run()
            except BrazeError as reason:
                raise BrazeError(f"{error}; {reason}") from None
        return run(inputs)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        """Inputs by position or by name. The one output, or a tuple of several."""
        names = self._names
        if len(positional) > len(names):
            raise BrazeError(f"{len(positional)} inputs given, but the model takes {len(names)}")
        for place, value in enumerate(positional):
            if names[place] in named:
                raise BrazeError(f"input {names[place]!r} is given both by position and by name")
            named[names[place]] = value
        outputs = self._run(named) if len(named) == len(names) else self.run(named)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the code and the weights as one file, which `braze.load` reads."""
        if self._save is None:
            raise BrazeError("a model for the reference target has no code to save")
        self._save(check_path(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return *self._recipe(), {"_other_run": self._other_run}

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {spec}" for name, spec in ports)
            for ports in (self.inputs, self.outputs)
        )
        return f"Model({inputs}) -> ({outputs})"


def accept_extra_inputs(model: Model, find_run: Callable[[], Run]) -> None:
    """Send calls that give more inputs than the model lists to the function from `find_run`.

    `find_run` is pickled with the model, and raises if such calls are impossible.
    """
    model._other_run = find_run
