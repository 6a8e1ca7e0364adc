"""One run of calls to a model with state."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar
from weakref import WeakSet

from numpy.typing import NDArray

from ..errors import BrazeError
from ..runtime.arrays import exportable
from ..runtime.destinations import Offer, run_into
from ..runtime.state.carrier import Carrier, Future, Held, Result
from ..runtime.state.machine import DECLINED
from .calling import Function, has_bfloat16

T = TypeVar("T")

# Preparing this many calls takes about a third of a millisecond, which one call has to bear.
_MOST_FORESEEN = 32


class Session(Function):
    """A model and its state, as `model.session()` makes it. Threads that share one take turns.

    Whatever fails or is interrupted leaves the state as it was.
    """

    def __init__(self, carrier: Carrier, held: Held) -> None:
        self._carrier, self._held = carrier, held
        self._names = tuple(port.name for port in carrier.layout.signature.inputs)
        self._has_bfloat16 = has_bfloat16(carrier.layout.signature.outputs)
        self._lock = threading.RLock()
        self._user: int | None = None
        """The thread that is in the session. A signal handler may come back to it."""
        self._ahead: Iterator[Future] = iter(())
        self._foreseen = 0
        """How many calls to prepare next. It grows while the guesses are right."""
        _sessions.add(self)

    def run(self, inputs: Mapping[str, Any], out: Any = None) -> list[Any]:
        """The outputs that are not state, in the graph's order. `out` is as for `Model.run`."""
        if out is not None:
            return self._change(self._call_into, inputs, out)
        outputs = self._change(self._call, inputs, None)
        return list(map(exportable, outputs)) if self._has_bfloat16 else outputs

    def reset(self) -> None:
        """Go back to the state of a new session."""
        self._change(lambda _: self._restart(self._carrier.start))

    def copy(self) -> Session:
        """Another session, which goes on from this state by itself."""
        carrier = self._carrier
        return Session(carrier, self._change(lambda held: (carrier.copy(held), held)))

    def get_state(self) -> dict[str, NDArray[Any]]:
        """A copy of each state, by its input's name."""
        return self._change(lambda held: (self._carrier.read(held), held))

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Replace some or all of the states with copies of these arrays."""
        self._change(lambda held: self._restart(self._carrier.written(held, state)))

    def __copy__(self) -> Session:
        return self.copy()

    def __deepcopy__(self, _: object) -> Session:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        raise BrazeError("a session cannot be pickled: pickle its model and its get_state()")

    def _call_into(self, held: Held, inputs: Mapping[str, Any], out: Any) -> Result:
        after = held

        def run(inputs: Mapping[str, Any], offer: Offer) -> list[NDArray[Any]]:
            nonlocal after
            outputs, after = self._call(held, inputs, offer)
            return outputs

        return run_into(run, self._carrier.layout.signature.outputs, inputs, out), after

    def _call(self, held: Held, inputs: Mapping[str, Any], offer: Offer) -> Result:
        carrier = self._carrier
        if carrier.spoils_spares:
            self._held = held.unsettled()
        if (future := next(self._ahead, None)) and future[0] is held:
            if isinstance(outputs := future[1](inputs, offer), list):
                return outputs, future[2]
            # The call below does what this one could not, or says what is wrong.
            self._foreseen, held = 0, held if outputs in DECLINED else held.unsettled()
        outputs, after = carrier.call(held, bound := carrier.bind(held, inputs), offer)
        self._ahead = carrier.ahead(after, bound, self._foreseen)
        self._foreseen = min(2 * self._foreseen + 1, _MOST_FORESEEN)
        return outputs, after

    def _restart(self, held: Held) -> tuple[None, Held]:
        self._ahead = iter(())  # which would keep the old state's memory
        return None, held

    def _change(self, work: Callable[..., tuple[T, Held]], *arguments: Any) -> T:
        """One assignment changes the state. An interrupt that comes just after it undoes it."""
        before = after = None
        try:
            with self._lock:
                if self._user is not None:
                    raise BrazeError("the session is in the middle of another call")
                try:
                    self._user, before = threading.get_ident(), self._held
                    result, after = work(before, *arguments)
                    self._held = after
                finally:
                    self._user = None
            return result
        except BaseException:
            if before is not None and after is not None:
                with self._lock:
                    if self._held is after:
                        self._held = before.unsettled()
            raise

    def _leave_other_threads(self) -> None:
        """They are gone after a fork. A call that one was making has not changed the state."""
        if self._user != threading.get_ident():
            self._lock, self._user = threading.RLock(), None


def _after_fork() -> None:
    for session in _sessions:
        session._leave_other_threads()


_sessions: WeakSet[Session] = WeakSet()
os.register_at_fork(after_in_child=_after_fork)
