"""A module at the loop level, to LLVM text, to assembly, or to a program that can be run."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ...dialects import loop
from ...dialects.core import program
from ...dialects.core.locations import error_at
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.open_sizes import data_sizes
from ...dialects.core.types.literal import Literal
from ...dialects.loop.control import Counting
from ...dialects.targets.rows import find_instruction
from ...dialects.targets.target import Target, has_target, target_of
from ...runtime.cpu import jit
from ...runtime.cpu.head_start import Reserve
from ...runtime.cpu.processors import Processor, host_processor
from ...runtime.cpu.program import Program
from ...runtime.cpu.runner import initialized
from ..llvm.builder import Machine, Unit
from ..llvm.emitter import Emitter
from ..llvm.probe import check_instructions
from ..signatures import signature_of
from . import avx2, weights
from .convention import KernelEmitter, Tables
from .entry import EntryEmitter
from .host import host_target
from .objects import Function, ObjectCache, Objects

_MAIN, _INIT = "braze_main", "braze_init"
# Optimising a kernel takes 5 to 30 ms. Unoptimised, this much work loses about as long.
_WORK_WORTH_OPTIMIZING = 2**28


def llvm_text(module: ModuleOp) -> str:
    """LLVM IR for the module's target, or for this processor if it has none."""
    return _ModuleEmitter(module).text()


def assembly(module: ModuleOp) -> str:
    text = (emitter := _ModuleEmitter(module)).text()
    return jit.assembly_text(text, emitter.processor)


def program_and_text(module: ModuleOp) -> tuple[Program, str]:
    """The program without its object code, and the LLVM text to make that from."""
    text = (emitter := _ModuleEmitter(module)).text()
    return emitter.program(), text


def compile_program(
    module: ModuleOp,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    *,
    cache: ObjectCache | None = None,
    init_threads: int | None = None,
    reserve: Reserve | None = None,
) -> Program:
    """Emit each function on this thread, while others compile those before it.

    on_progress: is told on this thread how many functions are done, and how many there are.
    init_threads: if this processor can run `@init`, do that at once, which saves a copy of the
        weights.
    reserve: memory for the weights.
    """
    emitter, emitted = _ModuleEmitter(module), 0
    with Objects(cache) as objects:

        def report() -> None:
            on_progress(emitted - objects.pending, emitter.total)

        report()
        for function in emitter.functions():
            objects.start(function)
            objects.collect()
            emitted += 1
            report()
        runs_init = init_threads is not None and emitter.processor.runs_here
        lent = weights.worth_lending(emitter.only_for_init()) if runs_init else {}
        planned = emitter.program(lent, reserve)
        objects.wait(report)
    main = replace(planned.main, objects=objects.of(_MAIN))
    init = planned.init and replace(planned.init, objects=objects.of(_INIT))
    compiled = replace(planned, main=main, init=init)
    if not (runs_init and init_threads):
        return compiled
    with weights.lent(lent) as parts:
        return initialized(compiled, init_threads, parts)


class _ModuleEmitter:
    """Emits a module, with a unit for each function."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._target = target = target_of(module) if has_target(module) else host_target()
        self._named = Processor.named(target.arch, target.cpu, target.features)
        self._unit = Unit(_machine(target, self._named), _attributes(target))
        self._tables = Tables(data_sizes=data_sizes(program.main_function(module)))
        self._functions = [op for op in module.ops if isinstance(op, loop.FunctionOp)]
        self._kernels = [op for op in module.ops if isinstance(op, loop.KernelOp)]
        for op in (*self._functions, *self._kernels):
            self._tables.work.define(op)
        self._entries: dict[str, EntryEmitter] = {}
        self._features: set[str | None] = set()
        has_init = program.init_function(module) is not None
        self.total = len(self._functions) + len(self._kernels) + 1 + has_init

    @property
    def processor(self) -> Processor:
        """With the features that the functions so far need."""
        return self._named.using(self._features)

    def text(self) -> str:
        for function in self.functions():
            self._unit.include(function.unit)
        return f'target triple = "{jit.triple(self._target.arch)}"\n\n{self._unit}'

    def functions(self) -> Iterator[Function]:
        """Each comes after those that it calls."""
        tables = self._tables
        for op in self._functions:
            Emitter(unit := self._unit.part()).emit_function(op)
            yield self._checked(unit.name_for(op.symbol_name), unit)
        run_once = self._run_once()
        for op in self._kernels:
            tables.kernels[op.symbol_name] = KernelEmitter(unit := self._unit.part(), tables, op)
            name = unit.name_for(op.symbol_name)
            yield self._checked(name, unit, is_optimized=op.symbol_name not in run_once)
        yield self._entry(program.main_function(self._module), _MAIN)
        if function := program.init_function(self._module):
            emitted, init = self._entry(function, _INIT), self._entries[_INIT]
            if function.body.block.args or expr.symbols(*init.alloc_ends, *init.private_ends):
                raise error_at(function, "@init runs before any input or open size is known")
            yield emitted

    def only_for_init(self) -> dict[Literal | str, int]:
        main, init = self._entries[_MAIN], self._entries.get(_INIT)
        return (
            {key: n for key, n in init.statics.items() if key not in main.statics} if init else {}
        )

    def program(self, lent: Mapping[Literal, int] = {}, reserve: Reserve | None = None) -> Program:
        """Without its object code, and without the constants that will be lent to `@init`."""
        main, init, tables = self._entries[_MAIN], self._entries.get(_INIT), self._tables
        own = {key: number for key, number in self.only_for_init().items() if key not in lent}
        return Program(
            self.processor,
            signature_of(program.main_function(self._module)),
            main.entry(weights.copied(main.statics, tables.global_bytes, reserve)),
            init and init.entry(weights.copied(own, tables.global_bytes, None)),
            list(tables.symbols),
            list(tables.messages),
        )

    def _run_once(self) -> set[str]:
        """The kernels of `@init` that would take longer to optimise than they take to run."""
        init, work = program.init_function(self._module), defaultdict[str, float](float)
        for op in self._module.ops:
            for call in op.walk() if isinstance(op, FuncOp) else ():
                if isinstance(call, loop.CallOp):
                    is_once = init is not None and call.parent_op() is init
                    work[call.callee] += self._tables.work.of(call) if is_once else math.inf
        return {name for name, total in work.items() if total < _WORK_WORTH_OPTIMIZING}

    def _entry(self, op: FuncOp, symbol: str) -> Function:
        """One without loops is a list of calls. Optimising it takes ten times as long, in vain."""
        self._entries[symbol] = EntryEmitter(unit := self._unit.part(), self._tables, op, symbol)
        has_loops = any(isinstance(inner, Counting | loop.WhileOp) for inner in op.walk())
        return self._checked(symbol, unit, is_optimized=has_loops)

    def _checked(self, name: str, unit: Unit, is_optimized: bool = True) -> Function:
        using = self._named.using
        check_instructions(unit, self._target, lambda row: jit.target_names(using([row.feature])))
        features = {find_instruction(each).feature for each in unit.instructions}
        self._features |= features
        return Function(name, unit, using(features), is_optimized)


def _machine(target: Target, processor: Processor) -> Machine:
    features = processor.features
    has_mask_registers = {"avx512bw", "avx512vl"} <= features
    uses_avx2 = "avx2" in features and target.lanes == avx2.LANES
    can_assemble = target.arch == host_processor().arch  # llvmlite has only the host's assembler.
    return Machine(
        target.lanes,
        masked_load_bytes=1 if has_mask_registers else 4 if "avx" in features else None,
        # AVX has masked stores too, but AMD's processors take about 40 operations for one.
        masked_store_bytes=1 if has_mask_registers else None,
        has_fast_gather=has_mask_registers,
        hides_clamped_shuffles=has_mask_registers and target.vector_bits == 512,
        gather_words=avx2.gather if uses_avx2 and can_assemble else None,
        converts_f16=not features.isdisjoint(("f16c", "neon")),
    )


def _attributes(target: Target) -> str:
    # Without the widths, LLVM splits 512-bit vectors in two on most processors that have them.
    return (
        f'noinline nounwind "tune-cpu"="{target.cpu}" '
        f'"min-legal-vector-width"="{target.vector_bits}" '
        f'"prefer-vector-width"="{target.vector_bits}"'
    )
