"""The sessions of a model with state, which do for C what `runtime/state` does for Python.

A session holds a table of sizes and a `Record` for each state. A call works on a copy of the table.
It makes room, joins the user's inputs and outputs with the state's, and runs the model as if it had
no state. Only if all has succeeded does it write the table back and let the spares change places.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.spec import Port
from ....dialects.core.types.state import Kind, State
from ....runtime.signature import Signature
from ....runtime.state.layout import LEAST_CAPACITY, Layout
from ...llvm.builder import Unit
from ...llvm.values import I32, I64, PTR, VOID, Type, Value, constant
from .binding import define_bind, define_describe
from .buffers import Buffers, freeing_on_failure
from .interface import STEP, Input, Output, Status, max_rank
from .routine import NULL, Routine, string
from .sizes import Sizes
from .state_memory import Record, define_state_memory

_UNDECIDED = -1


class Session(IntEnum):
    """The words of a session. The records follow the sizes."""

    MODEL = 0
    IS_BUSY = 1
    IS_SETTLED = 2
    """Whether the last change was a call that succeeded, so that the journal is good."""
    SIZES = 3


class Sessions:
    """Defines the routines, each before its callers."""

    def __init__(self, unit: Unit, name: str, layout: Layout) -> None:
        self._unit, self._layout, self._rank = unit, layout, max_rank(layout.whole)
        shapes = [size for port in layout.whole.inputs for size in port.spec.shape]
        self._places = places = {n: place for place, n in enumerate(sorted(expr.symbols(*shapes)))}
        self._words = Session.SIZES + len(places) + len(layout.states) * len(Record)
        self._labels = {s.name: string(unit, f"state {s.name!r}") for s in layout.states}
        self._initial = {
            s.name: string(unit, s.initial) if s.initial else NULL for s in layout.states
        }
        every = [Port(state.name, state.before) for state in layout.states]
        kept = {n: n in layout.late for n in layout.bound}
        define_bind(
            unit, Signature(layout.signature.inputs, ()), places, "bind_user", self._rank, kept
        )
        define_bind(unit, Signature(every, ()), places, "bind_next", self._rank)
        define_bind(unit, Signature(layout.ports, ()), places, "bind_state", self._rank)
        define_describe(unit, "describe_state", Signature((), layout.ports), places, (), self._rank)
        define_state_memory(unit)
        self._define_life(f"{name}_session")
        self._define_advance()
        self._define_guarded(f"{name}_session_run", self._run, PTR, PTR)
        self._define_guarded(f"{name}_session_reset", self._reset)
        self._define_guarded(f"{name}_session_get_state", self._get_state, PTR)
        self._define_guarded(f"{name}_session_set_state", self._set_state, PTR)
        self._define_guarded("copy_session", self._copy_to, PTR)
        self._define_copy(f"{name}_session")

    def _define_life(self, prefix: str) -> None:
        code = Routine(self._unit, f"{prefix}_create", PTR, PTR, PTR)
        model, _ = code.parameters
        code.fail_if(code.is_null(model), Status.BAD_INPUT, "the model is null")
        session = code.invoke(PTR, "calloc", self._words, 8)
        code.fail_if(
            code.is_null(session), Status.OUT_OF_MEMORY, "there is no memory for a session"
        )
        code.write(model, session, Session.MODEL)
        self._reset(code, session)
        code.finish(session)

        code = Routine(self._unit, f"{prefix}_destroy", VOID, PTR)
        (session,) = code.parameters
        with code.when(code.compare("icmp ne", session, NULL)):
            self._clear(code, session)
            code.invoke(VOID, "free", session)
        code.finish()

    def _define_guarded(self, name: str, body: Callable[..., None], *parameters: Type) -> None:
        """A function of a session, in which only one thread can be."""
        inner = Routine(self._unit, f"{name}.alone", I32, PTR, *parameters, PTR)
        body(inner, *inner.parameters[:-1])
        inner.finish(Status.OK)
        code = Routine(self._unit, name, I32, PTR, *parameters, PTR)
        session = code.parameters[0]
        code.fail_if(code.is_null(session), Status.BAD_INPUT, "the session is null")
        was_busy = code.exchange(constant(I64, 1), session, Session.IS_BUSY)
        message = "the session is in the middle of another call"
        code.fail_if(code.compare("icmp ne", was_busy, 0), Status.BAD_INPUT, message)
        status = code.invoke(I32, f"{name}.alone", *code.parameters)
        code.exchange(constant(I64, 0), session, Session.IS_BUSY)
        code.finish(status)

    def _define_copy(self, prefix: str) -> None:
        code = Routine(self._unit, f"{prefix}_copy", PTR, PTR, PTR)
        session, error = code.parameters
        code.fail_if(code.is_null(session), Status.BAD_INPUT, "the session is null")
        twin = code.invoke(PTR, f"{prefix}_create", code.read(PTR, session, Session.MODEL), error)
        with code.when(code.is_null(twin)):
            code.leave(NULL)
        with code.when(_has_failed(code, code.invoke(I32, "copy_session", session, twin, error))):
            code.invoke(VOID, f"{prefix}_destroy", twin)
            code.leave(NULL)
        code.finish(twin)

    def _copy_to(self, code: Routine, session: Value, twin: Value) -> None:
        self._copy_sizes(code, code.word(twin, Session.SIZES), code.word(session, Session.SIZES))
        for state in self._layout.shown.values():
            old = self._record(code, session, state)
            with code.when(code.compare("icmp ne", code.read(I64, old, Record.HAS_VALUE), 0)):
                rows = [
                    code.read(I64, old, n) for n in (Record.ROWS, Record.STRIDE, Record.ROW_BYTES)
                ]
                new = self._record(code, twin, state)
                code.attempt("lay_out", new, old, *rows, NULL, self._labels[state.name])

    def _reset(self, code: Routine, session: Value) -> None:
        self._clear(code, session)
        code.write(0, session, Session.IS_SETTLED)
        for name, place in self._places.items():
            code.write(
                _UNDECIDED if name in self._layout.late else 0, session, Session.SIZES + place
            )

    def _run(self, code: Routine, session: Value, inputs: Value, outputs: Value) -> None:
        layout, width = self._layout, Output.SHAPE + self._rank
        if layout.outputs:
            code.fail_if(code.is_null(outputs), Status.BAD_INPUT, "the array of outputs is null")
        every = code.words(len(layout.whole.outputs) * width)
        pairs = [
            (self._output(code, outputs, n), self._output(code, every, place))
            for n, place in enumerate(layout.outputs)
        ]
        for own, joined in pairs:
            code.invoke(PTR, "memcpy", joined, own, 8 * width)

        def advance() -> Value:
            status = code.invoke(I32, "advance", session, inputs, every, code.parameters[-1])
            for own, joined in pairs:
                code.invoke(PTR, "memcpy", own, joined, 8 * width)
            return status

        status = freeing_on_failure(code, [own for own, _ in pairs], advance)
        with code.when(_has_failed(code, status)):
            code.leave(status)

    def _define_advance(self) -> None:
        """`advance(session, inputs, outputs, error)`, where `outputs` includes the state's."""
        code, layout = Routine(self._unit, "advance", I32, PTR, PTR, PTR, PTR), self._layout
        session, inputs, outputs, _ = code.parameters
        table, width = code.words(len(self._places)), Input.SHAPE + self._rank
        every = code.words(len(layout.whole.inputs) * width)
        following = code.words(len(layout.states) * width)
        self._copy_sizes(code, table, code.word(session, Session.SIZES))
        is_unsettled = code.compare("icmp eq", code.read(I64, session, Session.IS_SETTLED), 0)
        code.write(0, session, Session.IS_SETTLED)
        with code.when(is_unsettled):
            for name in layout.journal:
                code.write(0, table, self._places[name])
            for state in (each for each in layout.states if each.kind is Kind.JOURNAL):
                code.write(0, self._record(code, session, state), Record.HAS_VALUE)
        code.attempt("bind_user", inputs, table)
        for number, place in enumerate(layout.inputs):
            own = self._input(code, inputs, number)
            code.invoke(PTR, "memcpy", self._input(code, every, place), own, 8 * width)
        sizes = self._with_capacities(code, table)
        for state in layout.whole.state:
            given = self._input(code, every, state.input)
            self._write_shape(code, given, layout.whole.inputs[state.input].spec.shape, sizes)
            if state.output is not None:
                record, output = (
                    self._record(code, session, state),
                    self._output(code, outputs, state.output),
                )
                code.write(self._prepare(code, state, sizes, record, output, is_unsettled), given)
        code.attempt(STEP, code.read(PTR, session, Session.MODEL), every, outputs)
        for number, state in enumerate(layout.states):
            self._note_result(
                code, state, sizes, session, outputs, self._input(code, following, number)
            )
        code.attempt("bind_next", following, table)
        self._copy_sizes(code, code.word(session, Session.SIZES), table)
        for state in layout.states:
            record = self._record(code, session, state)
            code.write(1, record, Record.HAS_VALUE)
            if state.kind is Kind.APPEND:
                row = state.before._replace(shape=state.after[state.axis :])
                code.write(sizes.of(row.nbytes), record, Record.ROW_BYTES)
            elif state.has_spare:
                code.invoke(VOID, "swap", record, self._output(code, outputs, state.output or 0))
        code.write(1, session, Session.IS_SETTLED)
        code.finish(Status.OK)

    def _with_capacities(self, code: Routine, table: Value) -> Sizes:
        """Raise each capacity that this call would outgrow, as `Room.ample` does."""
        sizes = Sizes(code)
        sizes.read(table, self._places)
        for name, room in self._layout.rooms.items():
            if room.unit:
                need, old = sizes.of(expr.maximum(room.before, room.after)), sizes.symbols[name]
                least = code.intrinsic(
                    "smax", sizes.plus(need, need), constant(I64, LEAST_CAPACITY)
                )
                units = code.binary("udiv", sizes.plus(least, room.unit - 1), room.unit)
                ample = sizes.times(code.binary("or", units, 1), room.unit)
                sizes.symbols[name] = code.select(code.compare("icmp sgt", need, old), ample, old)
                code.write(sizes.symbols[name], table, self._places[name])
        return sizes

    def _prepare(
        self,
        code: Routine,
        state: State,
        sizes: Sizes,
        record: Value,
        output: Value,
        is_unsettled: Value,
    ) -> Value:
        """Give a state its memory, and its output. This returns the data of its input."""
        label, after = self._labels[state.name], self._nbytes_after(state)
        rows, stride, row_bytes = map(sizes.of, self._layout.rows(state))
        sizes.times(rows, stride)
        need = code.intrinsic("smax", sizes.of(after or 0), constant(I64, 0))
        sizes.check(label, " is too large to allocate")
        code.attempt(
            "lay_out", record, record, rows, stride, row_bytes, self._initial[state.name], label
        )
        if after is None:  # The run allocates it.
            code.invoke(VOID, "free", code.exchange(NULL, record, Record.SPARE))
        elif state.has_spare:
            code.attempt("make_spare", record, need, label)
        written = Record.SPARE if state.has_spare else Record.DATA
        code.write(data := code.read(PTR, record, written), output, Output.DATA)
        code.write(code.read(I64, record, written + 1), output, Output.CAPACITY)
        if state.kind is not Kind.UPDATE:
            return code.read(PTR, record, Record.DATA)
        with code.when(is_unsettled):
            code.invoke(VOID, "gather", data, stride, record)
        return data

    def _note_result(
        self,
        code: Routine,
        state: State,
        sizes: Sizes,
        session: Value,
        outputs: Value,
        following: Value,
    ) -> None:
        """Write the shape that the state would have in the next call."""
        if self._nbytes_after(state) is not None:
            return self._write_shape(code, following, state.after, sizes)
        output, record = (
            self._output(code, outputs, state.output or 0),
            self._record(code, session, state),
        )
        shape = code.word(output, Output.RANK)
        code.invoke(PTR, "memcpy", code.word(following, Input.RANK), shape, 8 + 8 * self._rank)
        code.write(code.read(PTR, output, Output.DATA), record, Record.SPARE)

    def _nbytes_after(self, state: State) -> Size | None:
        """`None` if only the data says."""
        is_known = expr.symbols(*state.after).isdisjoint(self._layout.whole.data_sizes)
        return state.before._replace(shape=state.after).nbytes if is_known else None

    def _get_state(self, code: Routine, session: Value, outputs: Value) -> None:
        code.fail_if(code.is_null(outputs), Status.BAD_INPUT, "the array of states is null")
        table, states = code.words(len(self._places)), list(self._layout.shown.values())
        for place in self._places.values():
            size = code.read(I64, session, Session.SIZES + place)
            code.write(code.intrinsic("smax", size, constant(I64, 0)), table, place)
        code.attempt("describe_state", table, outputs)
        inner = Routine(self._unit, "give_all", I32, PTR, PTR, PTR)
        buffers = Buffers(inner, len(states))
        for number, state in enumerate(states):
            output = self._output(inner, inner.parameters[1], number)
            buffers.provide(Port(state.name, state.before), output)
            record = self._record(inner, inner.parameters[0], state)
            inner.invoke(VOID, "give", record, output, self._initial[state.name])
        inner.finish(Status.OK)
        each = [self._output(code, outputs, number) for number in range(len(states))]
        status = freeing_on_failure(
            code, each, lambda: code.invoke(I32, "give_all", *code.parameters)
        )
        with code.when(_has_failed(code, status)):
            code.leave(status)

    def _set_state(self, code: Routine, session: Value, inputs: Value) -> None:
        """The new state is made on the stack first, so that a failure changes nothing."""
        self._define_fill()
        twin = code.words(self._words)
        status = code.invoke(I32, "fill", twin, inputs, code.parameters[-1])
        with code.when(_has_failed(code, status)):
            self._clear(code, twin)
            code.leave(status)
        self._clear(code, session)
        new, old = (code.word(each, Session.IS_SETTLED) for each in (twin, session))
        code.invoke(PTR, "memcpy", old, new, 8 * (self._words - Session.IS_SETTLED))

    def _define_fill(self) -> None:
        code, layout = Routine(self._unit, "fill", I32, PTR, PTR, PTR), self._layout
        session, inputs, _ = code.parameters
        table, source = code.word(session, Session.SIZES), code.words(len(Record))
        code.attempt("bind_state", inputs, table)
        sizes, buffers = Sizes(code), Buffers(code, len(layout.shown))
        sizes.read(table, self._places)
        for number, state in enumerate(layout.shown.values()):
            rows, _, row_bytes = map(sizes.of, layout.rows(state))
            data, nbytes = (
                code.read(PTR, self._input(code, inputs, number)),
                code.binary("mul", rows, row_bytes),
            )
            buffers.accept(Port(state.name, state.before), data, nbytes)
            # An empty state is as good as none, and may then take another batch.
            for place, word in enumerate((nbytes, data, nbytes, rows, row_bytes, row_bytes)):
                code.write(word, source, place)
            record, label = self._record(code, session, state), self._labels[state.name]
            code.attempt("lay_out", record, source, rows, row_bytes, row_bytes, NULL, label)
        for name in sorted(layout.late):
            with code.when(code.compare("icmp eq", sizes.symbols[name], 0)):
                code.write(_UNDECIDED, table, self._places[name])
        code.finish(Status.OK)

    def _write_shape(
        self, code: Routine, given: Value, shape: Sequence[Size], sizes: Sizes
    ) -> None:
        code.write(len(shape), given, Input.RANK)
        for axis, size in enumerate(shape):
            code.write(sizes.of(size), given, Input.SHAPE + axis)

    def _copy_sizes(self, code: Routine, table: Value, source: Value) -> None:
        code.invoke(PTR, "memcpy", table, source, 8 * len(self._places))

    def _clear(self, code: Routine, session: Value) -> None:
        states = self._layout.states
        code.invoke(VOID, "clear", self._record(code, session, states[0]), len(states))

    def _record(self, code: Routine, session: Value, state: State) -> Value:
        number = self._layout.states.index(state)
        return code.word(session, Session.SIZES + len(self._places) + number * len(Record))

    def _input(self, code: Routine, inputs: Value, number: int) -> Value:
        return code.word(inputs, number * (Input.SHAPE + self._rank))

    def _output(self, code: Routine, outputs: Value, number: int) -> Value:
        return code.word(outputs, number * (Output.SHAPE + self._rank))


def _has_failed(code: Routine, status: Value) -> Value:
    return code.compare("icmp ne", status, Status.OK)
