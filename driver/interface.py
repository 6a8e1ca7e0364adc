"""A compiled model, whichever back end runs it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from numpy.typing import NDArray

from ..dialects.core.types.spec import Port
from ..errors import BrazeError
from ..runtime.arrays import exportable
from ..runtime.destinations import RunWithOffer, declining, run_into
from ..runtime.signature import Signature
from .arguments import Shapes, check_path
from .calling import Function, has_bfloat16

if TYPE_CHECKING:
    from ..runtime.state.carrier import Carrier
    from ..runtime.state.layout import Layout
    from ..runtime.state.machine import Machine
    from .rows import Rows
    from .session import Session

Run: TypeAlias = Callable[[Mapping[str, Any]], list[NDArray[Any]]]
Recipe: TypeAlias = tuple[Callable[..., "Model"], tuple[Any, ...]]
"""A function and its arguments, which make the model again in any process."""
FindVariant: TypeAlias = Callable[[Signature, Mapping[str, Any], BrazeError], "Model | None"]
"""From a model's signature, a call and its refusal to another model that takes the call, if any."""


@dataclass(frozen=True)
class Stats:
    """What a run costs."""

    kernels: int
    """The kernel calls in `@main`, copies included. A call in a loop counts once."""
    scratch_bytes: int
    """Memory for intermediates, all threads together. Open sizes are the latest call's."""


class Model(Function):
    """A function from named arrays to arrays. Several threads may call it at once."""

    def __init__(
        self,
        signature: Signature,
        run: Run,
        stats: Callable[[], Stats],
        recipe: Callable[[], Recipe],
        save: Callable[[str], None] | None = None,
        carrier: Carrier | None = None,
        run_with_offer: RunWithOffer | None = None,
    ) -> None:
        if carrier:
            signature, run, run_with_offer = carrier.layout.signature, refuse_without_session, None
        self._carrier = carrier
        self._signature = signature
        self._names = tuple(port.name for port in signature.inputs)
        self._run = _exporting(run) if has_bfloat16(signature.outputs) else run
        self._run_with_offer = run_with_offer or declining(run)
        self._stats = stats
        self._recipe = recipe
        self._save = save
        self._other_run: FindVariant | None = None
        self._profile: Callable[..., Rows] | None = None

    @property
    def inputs(self) -> list[Port]:
        return list(self._signature.inputs)

    @property
    def outputs(self) -> list[Port]:
        return list(self._signature.outputs)

    @property
    def state(self) -> list[Port]:
        """The inputs that a session keeps. `inputs` and `outputs` list only the others."""
        return self._carrier.layout.ports if self._carrier else []

    def session(self) -> Session:
        """A new run of calls, with its own state."""
        if self._carrier is None:
            raise BrazeError("the model has no state: compile it with state={input: output}")
        from .session import Session

        return Session(self._carrier, self._carrier.start)

    @property
    def stats(self) -> Stats:
        return self._stats()

    def run(self, inputs: Mapping[str, Any], out: Any = None) -> list[Any]:
        """The outputs, in the graph's order.

        out: arrays to write them into, which are then returned. One array, a sequence with one for
            each output, or a mapping that names some outputs.
        """
        try:
            if out is None:
                return self._run(inputs)
            return run_into(self._run_with_offer, self._signature.outputs, inputs, out)
        except BrazeError as error:  # Looking at the inputs only now keeps the usual call short.
            return self._run_otherwise(inputs, out, error)

    def _run_otherwise(self, inputs: Mapping[str, Any], out: Any, error: BrazeError) -> list[Any]:
        other = self._other_run and self._other_run(self._signature, inputs, error)
        if other is None:
            raise error
        try:
            return other.run(inputs, out)
        except BrazeError as own:
            raise own from None

    def profile(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        shapes: Shapes | None = None,
        seconds: float = 1.0,
    ) -> Rows:
        """Where a call's time goes: a row for each kernel, the slowest first.

        Without `inputs` they are random, and `shapes` must decide any open size. The model's source
        is compiled again, with timers.
        """
        if self._profile is None:
            raise BrazeError("only a model that braze.compile has made for a CPU can be profiled")
        return self._profile(inputs, shapes, seconds)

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


def _exporting(run: Run) -> Run:
    return lambda inputs: list(map(exportable, run(inputs)))


def run_of(model: Model) -> Run:
    """For tools that call any model: one with state gets a new session."""
    return model.session().run if model.state else model.run


def carrier_of(signature: Signature, machine: Callable[[Layout], Machine]) -> Carrier:
    from ..runtime.state.carrier import Carrier
    from ..runtime.state.layout import Layout

    layout = Layout(signature)
    return Carrier(layout, machine(layout))


def refuse_without_session(_: Mapping[str, Any]) -> NoReturn:
    raise BrazeError("the model has state, so it runs in a session: call model.session() first")


def allow_variants(model: Model, find: FindVariant) -> None:
    """`find` is pickled with the model."""
    model._other_run = find


def allow_profile(model: Model, profile: Callable[..., Rows]) -> None:
    """`profile` takes the inputs, the shapes and the seconds of `Model.profile`."""
    model._profile = profile
