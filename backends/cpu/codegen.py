"""A module at the loop level, to LLVM text, to assembly, or to a program that can be run."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ...dialects import expr, loop, program
from ...dialects.locations import error_at
from ...dialects.target import Target, has_target, target_of
from ..llvm.builder import Machine, Unit
from ..llvm.emitter import Emitter
from ..signature import Signature
from . import avx2, jit
from .convention import EntryEmitter, KernelEmitter, Tables
from .host import host_target
from .processors import Processor, host_processor
from .program import Entry, Program


class _Emitted(NamedTuple):
    text: str
    processor: Processor
    tables: Tables
    main: Entry
    init: Entry | None


def llvm_text(module: ModuleOp) -> str:
    """LLVM IR for the module's target, or for this processor if it has none."""
    return _emit(module).text


def assembly(module: ModuleOp) -> str:
    emitted = _emit(module)
    return jit.assembly_text(emitted.text, emitted.processor)


def compile_program(module: ModuleOp) -> Program:
    text, processor, tables, main, init = _emit(module)
    function = program.main_function(module)
    return Program(
        processor,
        jit.object_code(text, processor),
        Signature(*program.signature(function), program.constraints(function)),
        main,
        init,
        [tables.global_bytes[key] if isinstance(key, str) else key.array for key in tables.statics],
        list(tables.symbols),
        list(tables.messages),
    )


def _emit(module: ModuleOp) -> _Emitted:
    target = target_of(module) if has_target(module) else host_target()
    processor = Processor.named(target.arch, target.cpu, target.features)
    unit, tables = Unit(_machine(target, processor), _attributes(target)), Tables()
    for op in module.ops:
        if isinstance(op, loop.FunctionOp):
            Emitter(unit).emit_function(op)
        elif isinstance(op, loop.KernelOp):
            tables.kernels[op.symbol_name] = KernelEmitter(unit, tables, op)
    main = EntryEmitter(unit, tables).emit_entry(program.main_function(module), "braze_main")
    init = None
    if function := program.init_function(module):
        init = EntryEmitter(unit, tables).emit_entry(function, "braze_init")
        if function.body.block.args or expr.symbols(*init.arena_ends, *init.private_ends):
            raise error_at(function, "@init runs before any input or open size is known")
    text = f'target triple = "{jit.triple(target.arch)}"\n\n{unit}'
    return _Emitted(text, processor, tables, main, init)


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
