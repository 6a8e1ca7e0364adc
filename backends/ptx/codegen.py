"""The kernels of a module at the loop level, to LLVM text and to PTX."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm
from xdsl.dialects.builtin import ModuleOp

from ...dialects import loop
from ...dialects.core import program
from ...dialects.core.locations import error_at
from ...dialects.core.sizes.expr import Size
from ...dialects.targets.target import GPU_TARGETS, Target, target_of
from ...runtime.llvm_startup import TargetNames, initialize_llvm
from ..llvm.builder import Machine, Unit
from ..llvm.probe import check_instructions
from .emitter import KernelEmitter, Tables
from .memory import argument_alignments

_TRIPLE = "nvptx64-nvidia-cuda"
_MACHINE = Machine(
    lanes=1,
    masked_load_bytes=None,
    masked_store_bytes=None,
    has_fast_gather=False,
    gather_words=None,
    converts_f16=True,
    has_f32_extremes=True,
)


@dataclass(frozen=True)
class DeviceKernel:
    """How to launch a kernel, in one dimension.

    Its parameters are all 64-bit: the address of each buffer, of the error word and of
    `scratch_bytes` of memory, and then the value of each of `sizes`.
    """

    entry: str
    blocks: Size
    """The most that have work. If that is an open size, a launch may have fewer."""
    threads: int
    sizes: tuple[str, ...]
    scratch_bytes: Size
    shared_bytes: int = 0
    """Each block's dynamic shared memory."""
    is_cooperative: bool = False
    """Whether the blocks wait for each other, so that all must be on the GPU at once."""


@dataclass(frozen=True)
class DeviceCode:
    ptx: str
    kernels: Mapping[str, DeviceKernel]
    """By the name of the `loop.kernel`."""
    messages: Sequence[str]
    """A failed `loop.require` leaves its message's number, from 1, in the 32-bit error word."""


def llvm_text(module: ModuleOp) -> str:
    return _emit(module)[0]


def emit_kernels(module: ModuleOp) -> DeviceCode:
    text, kernels, messages = _emit(module)
    # A context of its own, because a context never frees its constants and types.
    with llvm.parse_assembly(text, llvm.create_context()) as parsed:
        parsed.verify()
        ptx = _target_machine(target_of(module)).emit_assembly(parsed)
    return DeviceCode(ptx, kernels, messages)


def _emit(module: ModuleOp) -> tuple[str, dict[str, DeviceKernel], list[str]]:
    target = target_of(module)
    known = GPU_TARGETS.get(target.cpu)
    # LLVM ends the process on a processor or a feature that does not suit an instruction.
    if known is None or (target.arch, target.features) != (known.arch, known.features):
        choices = (f'{name} with "{each.features}"' for name, each in GPU_TARGETS.items())
        raise error_at(module, f"PTX needs a target of nvptx64: {' or '.join(choices)}")
    if program.level_of(module) != "loop":
        raise error_at(module, "PTX needs the loop level; run lower-to-loop first")
    unit = Unit(_MACHINE, "convergent nounwind")
    tables = Tables(program.definitions(module), argument_alignments(module), target)
    kernels: dict[str, DeviceKernel] = {}
    for op in [op for op in module.ops if isinstance(op, loop.KernelOp)]:
        each = KernelEmitter(unit, tables, op)
        kernels[op.symbol_name] = DeviceKernel(
            each.entry,
            each.blocks,
            each.threads,
            tuple(each.sizes),
            each.scratch_bytes,
            each.shared_bytes,
            each.is_cooperative,
        )
    check_instructions(unit, target, lambda _: TargetNames(_TRIPLE, target.cpu, target.features))
    layout = _target_machine(target).target_data
    text = f'target datalayout = "{layout}"\ntarget triple = "{_TRIPLE}"\n\n{unit}'
    return text, kernels, list(tables.messages)


@cache
def _target_machine(target: Target) -> llvm.TargetMachine:
    initialize_llvm()
    return llvm.Target.from_triple(_TRIPLE).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, codemodel="small"
    )
