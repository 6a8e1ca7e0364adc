"""Calling a model or a session as a function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from ..dialects.core.types.dtypes import DType
from ..dialects.core.types.spec import Port
from ..errors import BrazeError


class Function:
    _names: tuple[str, ...]
    """Those of the inputs, in order."""

    def run(self, inputs: Mapping[str, Any], out: Any = None) -> list[Any]:
        raise NotImplementedError

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        """Inputs by position or by name. The one output, or a tuple of several.

        `out=` is as for `run`, unless an input has that name.
        """
        names, place = self._names, 0
        if len(positional) > len(names):
            raise BrazeError(f"{len(positional)} inputs given, but the model takes {len(names)}")
        for value in positional:
            if (name := names[place]) in named:
                raise BrazeError(f"input {name!r} is given both by position and by name")
            named[name] = value
            place += 1  # noqa: SIM113 - `enumerate` is a tenth of a small model's call.
        if "out" in named and "out" not in names:
            out = named.pop("out")
            outputs = self.run(named, out)
        else:
            try:
                outputs = self._run(named)
            except BrazeError as error:
                outputs = self._run_otherwise(named, None, error)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _run(self, inputs: Mapping[str, Any], /) -> list[NDArray[Any]]:
        """A model has a shorter way than `run`."""
        return self.run(inputs)

    def _run_otherwise(self, inputs: Mapping[str, Any], out: Any, error: BrazeError) -> list[Any]:
        """For a call that `_run` has refused."""
        raise error


def has_bfloat16(outputs: Sequence[Port]) -> bool:
    """Only such results need `exportable`, and the others must not pay for it."""
    return any(port.spec.dtype is DType.BF16 for port in outputs)
