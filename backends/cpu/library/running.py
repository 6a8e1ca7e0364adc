"""`run` and `output_shapes`.

An output whose shape comes from the data is made in the workspace, with room to spare, and copied.
"""

from __future__ import annotations

from functools import partial

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.capacity import capacity_name, room_for
from ....runtime.capacities import FIRST_CAPACITY
from ....runtime.cpu.program import Frame, Program
from ....runtime.signature import check_bound
from ...llvm.builder import Unit
from ...llvm.values import I1, I32, I64, PTR, VOID, Value, constant
from .binding import define_bind, define_describe, where
from .buffers import Buffers, define_buffers, freeing_on_failure
from .interface import STEP, Input, Output, Status, input_word, max_rank, output_word
from .launching import Launch, Model
from .routine import NULL, Routine
from .sizes import Sizes, size_table


class Running:
    """Defines the routines, each before its callers."""

    def __init__(self, unit: Unit, name: str, program: Program) -> None:
        self._unit, self._program = unit, program
        self._signature = signature = program.signature
        self._rank = rank = max_rank(signature)
        self._places = places = size_table(program)
        self._first_output = Frame.BUFFERS + len(signature.inputs)
        self._found_word = self._first_output + len(signature.outputs)
        self._late = [
            place
            for place, (_, spec) in enumerate(signature.outputs)
            if not expr.symbols(*spec.shape).isdisjoint(signature.data_sizes)
        ]
        """The outputs whose shapes come from the data."""
        define_bind(unit, signature, places, "bind", rank)
        define_describe(unit, "describe_early", signature, places, signature.data_sizes, rank)
        define_describe(unit, "describe_late", signature, places, (), rank)
        if not signature.state:
            self._define_output_shapes(f"{name}_output_shapes")
        define_buffers(unit)
        self._define_launch()
        self._define_grow()
        self._define_compute()
        self._define_run(STEP if signature.state else f"{name}_run")

    def _define_output_shapes(self, name: str) -> None:
        code = Routine(self._unit, name, I32, PTR, PTR, PTR)
        inputs, outputs, _ = code.parameters
        table = code.words(len(self._places))
        self._check_outputs(code, outputs)
        code.attempt("bind", inputs, table)
        code.attempt("describe_early", table, outputs)
        code.finish(Status.OK)

    def _define_launch(self) -> None:
        """Run once, with the capacities in the table."""
        code = Routine(self._unit, "launch", I32, PTR, PTR, PTR, PTR)
        model, frame, holder, _ = code.parameters
        signature, main = self._signature, self._program.main
        sizes = Sizes(code)
        sizes.read(code.read(PTR, frame, Frame.SIZES), self._places)
        rooms = [room_for(signature.outputs[p].spec, signature.data_sizes) for p in self._late]
        needs = [*main.arena_ends, *main.private_ends, *(room.nbytes for room in rooms)]
        shapes = [size for _, spec in signature.inputs for size in spec.shape]
        given = [*expr.symbols(*shapes), *map(capacity_name, signature.data_sizes)]
        check_bound(expr.symbols(*needs).union(self._program.symbols), dict.fromkeys(given, 0))
        extras = [sizes.extent([room.nbytes]) for room in rooms]
        launch = Launch(code, main, sizes, model, frame)
        blocks = launch.reserve(holder, extras, where(signature, sizes.symbols, needs))
        for place, block in zip(self._late, blocks, strict=True):
            code.write(block, frame, self._first_output + place)
        launch.run(self._program.messages)
        code.finish(Status.OK)

    def _define_grow(self) -> None:
        """Launch until every size that the data gives is within its capacity."""
        code = Routine(self._unit, "grow_to_fit", I32, PTR, PTR, PTR, PTR)
        model, frame, holder, _ = code.parameters
        table = code.read(PTR, frame, Frame.SIZES)

        def try_once() -> tuple[Value, list[Value]]:
            code.attempt("launch", model, frame, holder)
            has_grown = constant(I1, 0)
            for name in self._signature.data_sizes:
                room = self._places[capacity_name(name)]
                need, capacity = (code.read(I64, table, p) for p in (self._places[name], room))
                is_short = code.compare("icmp sgt", need, capacity)
                doubled = code.intrinsic("sadd.sat", capacity, capacity)
                with code.when(is_short):
                    code.write(code.intrinsic("smax", need, doubled), table, room)
                has_grown = code.binary("or", has_grown, is_short)
            return has_grown, []

        code.repeat([], try_once)
        code.finish(Status.OK)

    def _define_compute(self) -> None:
        code = Routine(self._unit, "compute", I32, PTR, PTR, PTR, PTR, PTR)
        model, inputs, outputs, holder, _ = code.parameters
        signature = self._signature
        table, frame = code.words(len(self._places)), code.words(self._found_word + 1)
        code.write(table, frame, Frame.SIZES)
        code.attempt("bind", inputs, table)
        buffers = Buffers(code, len(signature.inputs) + len(signature.outputs))
        for place, port in enumerate(signature.inputs):
            first = input_word(self._rank, place, 0)
            data = code.read(PTR, inputs, first + Input.DATA)
            nbytes = constant(I64, port.spec.dtype.itemsize)
            for axis in range(port.spec.rank):
                extent = code.read(I64, inputs, first + Input.SHAPE + axis)
                nbytes = code.binary("mul", nbytes, extent)
            buffers.accept(port, data, nbytes)
            code.write(data, frame, Frame.BUFFERS + place)

        def provide(place: int) -> Value:
            output = code.word(outputs, output_word(self._rank, place, 0))
            is_state = any(state.output == place for state in signature.state)
            return buffers.provide(signature.outputs[place], output, may_overlap=is_state)

        code.attempt("describe_early", table, outputs)
        for place in range(len(signature.outputs)):
            if place not in self._late:
                code.write(provide(place), frame, self._first_output + place)
        if signature.data_sizes:
            self._launch_growing(code, table, frame)
            code.attempt("describe_late", table, outputs)
        else:
            code.attempt("launch", model, frame, holder)
        for place in self._late:
            data = provide(place)
            nbytes = code.read(I64, outputs, output_word(self._rank, place, Output.NBYTES))
            made = code.read(PTR, frame, self._first_output + place)
            code.invoke(PTR, "memcpy", data, made, nbytes)
        code.finish(Status.OK)

    def _launch_growing(self, code: Routine, table: Value, frame: Value) -> None:
        """As `Capacities.run` does: start from what the latest run needed, or else from nothing."""
        model, _, _, holder, error = code.parameters
        names = self._signature.data_sizes
        rooms = [self._places[capacity_name(name)] for name in names]
        firsts = ", ".join([f"i64 {FIRST_CAPACITY}"] * len(names))
        self._unit.definitions["latest"] = f"@latest = global [{len(names)} x i64] [{firsts}]"
        latest = list(map(partial(code.word, Value(PTR, "@latest")), range(len(names))))
        code.write(code.word(table, self._places[names[0]]), frame, self._found_word)
        for room, word in zip(rooms, latest, strict=True):
            code.write(code.emit(I64, f"load atomic i64, {word} monotonic, align 8"), table, room)
        status = code.invoke(I32, "grow_to_fit", model, frame, holder, error)
        with code.when(code.compare("icmp eq", status, Status.BAD_INPUT)):
            code.leave(status)
        with code.when(code.compare("icmp eq", status, Status.OUT_OF_MEMORY)):
            for room in rooms:
                code.write(0, table, room)
            code.attempt("grow_to_fit", model, frame, holder)
        for room, word in zip(rooms, latest, strict=True):
            code.do(f"store atomic {code.read(I64, table, room)}, {word} monotonic, align 8")

    def _define_run(self, name: str) -> None:
        """Borrow the workspace, and after a failure free the outputs that the call allocated."""
        code = Routine(self._unit, name, I32, PTR, PTR, PTR, PTR)
        model, inputs, outputs, error = code.parameters
        signature, holder = self._signature, code.words(1)
        code.fail_if(code.is_null(model), Status.BAD_INPUT, "the model is null")
        self._check_outputs(code, outputs)
        firsts = [output_word(self._rank, place, 0) for place in range(len(signature.outputs))]

        def compute() -> Value:
            code.write(code.exchange(NULL, model, Model.WORKSPACE), holder)
            status = code.invoke(I32, "compute", model, inputs, outputs, holder, error)
            code.invoke(VOID, "free", code.exchange(code.read(PTR, holder), model, Model.WORKSPACE))
            return status

        code.finish(freeing_on_failure(code, [code.word(outputs, n) for n in firsts], compute))

    def _check_outputs(self, code: Routine, outputs: Value) -> None:
        if self._signature.outputs:
            code.fail_if(code.is_null(outputs), Status.BAD_INPUT, "the array of outputs is null")
