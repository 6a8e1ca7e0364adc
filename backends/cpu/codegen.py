"""A module at the loop level, to LLVM text, to assembly, or to a program that can be run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ...dialects import loop
from ...dialects.core import program
from ...dialects.core.locations import error_at
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.open_sizes import data_sizes
from ...dialects.core.types.literal import Literal
from ...dialects.targets.rows import find_instruction
from ...dialects.targets.target import Target, has_target, target_of
from ...runtime.cpu import jit
from ...runtime.cpu.processors import Processor, host_processor
from ...runtime.cpu.program import Program, Weights
from ...runtime.cpu.storage import lasting_block, round_up
from ..llvm.builder import Machine, Unit
from ..llvm.emitter import Emitter
from ..llvm.probe import check_instructions
from ..signatures import signature_of
from . import avx2
from .convention import KernelEmitter, Tables
from .entry import EntryEmitter
from .host import host_target


class _Emitted(NamedTuple):
    text: str
    processor: Processor
    tables: Tables
    main: EntryEmitter
    init: EntryEmitter | None


def llvm_text(module: ModuleOp) -> str:
    """LLVM IR for the module's target, or for this processor if it has none."""
    return _emit(module).text


def assembly(module: ModuleOp) -> str:
    emitted = _emit(module)
    return jit.assembly_text(emitted.text, emitted.processor)


def compile_program(
    module: ModuleOp, on_progress: Callable[[int, int], None] = lambda done, total: None
) -> Program:
    """`on_progress` is told on this thread how many parts are done, and how many there are."""
    on_progress(0, 1)
    planned, text = program_and_text(module)
    code = jit.object_code(text, planned.processor)
    on_progress(1, 1)
    return replace(planned, object_code=code)


def program_and_text(module: ModuleOp) -> tuple[Program, str]:
    """The program without its object code, and the LLVM text to make that from."""
    text, processor, tables, main, init = _emit(module)
    own = {key: n for key, n in init.statics.items() if key not in main.statics} if init else {}
    planned = Program(
        processor,
        b"",
        signature_of(program.main_function(module)),
        main.entry(_weights(main.statics, tables)),
        init and init.entry(_weights(own, tables)),
        list(tables.symbols),
        list(tables.messages),
    )
    return planned, text


def _weights(statics: Mapping[Literal | str, int], tables: Tables) -> Weights:
    """The constants are copied, so the model does not depend on what happens to its source."""
    constants = {key: key.size * key.dtype.itemsize for key in statics if isinstance(key, Literal)}
    sizes = constants | {key: tables.global_bytes[key] for key in statics if isinstance(key, str)}
    starts = [0, *accumulate(map(round_up, sizes.values()))]
    memory = lasting_block(starts[-1])
    for (literal, nbytes), start in zip(constants.items(), starts, strict=False):
        literal.copy_into(memory[start : start + nbytes])
    offsets = {statics[key]: start for key, start in zip(sizes, starts, strict=False)}
    return Weights(memory, starts[len(constants)], offsets)


def _emit(module: ModuleOp) -> _Emitted:
    target = target_of(module) if has_target(module) else host_target()
    processor = Processor.named(target.arch, target.cpu, target.features)
    unit, tables = Unit(_machine(target, processor), _attributes(target)), Tables()
    tables.data_sizes = data_sizes(program.main_function(module))
    for op in module.ops:
        if isinstance(op, loop.FunctionOp | loop.KernelOp):
            tables.work.define(op)
    for op in module.ops:
        if isinstance(op, loop.FunctionOp):
            Emitter(unit).emit_function(op)
        elif isinstance(op, loop.KernelOp):
            tables.kernels[op.symbol_name] = KernelEmitter(unit, tables, op)
    main = EntryEmitter(unit, tables, program.main_function(module), "braze_main")
    init = None
    if function := program.init_function(module):
        init = EntryEmitter(unit, tables, function, "braze_init")
        if function.body.block.args or expr.symbols(*init.alloc_ends, *init.private_ends):
            raise error_at(function, "@init runs before any input or open size is known")
    check_instructions(unit, target, lambda row: jit.target_names(processor.using([row.feature])))
    needed = processor.using(find_instruction(name).feature for name in unit.instructions)
    text = f'target triple = "{jit.triple(target.arch)}"\n\n{unit}'
    return _Emitted(text, needed, tables, main, init)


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
