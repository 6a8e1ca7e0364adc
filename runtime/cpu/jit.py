"""LLVM text to object code, and object code into this process."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import count

import llvmlite.binding as llvm

from ...dialects.core.features import CPUS
from ...errors import BrazeError
from ..llvm_startup import TargetNames, initialize_llvm
from .machines import emit_object, target_machine
from .processors import Processor, host_processor

# A linker takes 150 KB, and keeps 9 KB of each library that is gone. It goes with its last library.
_LIBRARIES_PER_LINKER = 16

# LLVM's default for its code generator.
_LEVEL = 2

_library_numbers = count()


def object_code(text: str, processor: Processor, is_optimized: bool = True) -> bytes:
    """Threads may call it at once. No IR pass runs: O1 is half as slow again, and gains nothing."""
    return emit_object(text, target_names(processor), _LEVEL if is_optimized else 0)


def linked_object_code(
    texts: Sequence[str], processor: Processor, exports: Collection[str]
) -> bytes:
    """One object file of several modules, with what the exports need. Only they are visible."""
    machine, context = _target_machine(processor), llvm.create_context()
    first, *rest = (_prepare(text, machine, context) for text in texts)
    with first as module:
        for other in rest:
            module.link_in(other)
        for value in (*module.functions, *module.global_variables):
            is_visible = not value.is_declaration and value.linkage == llvm.Linkage.external
            if is_visible and value.name not in exports:
                value.linkage = "internal"
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return machine.emit_object(module)


def assembly_text(text: str, processor: Processor) -> str:
    machine = _target_machine(processor)
    with _prepare(text, machine) as module:
        return machine.emit_assembly(module)


@cache
def triple(arch: str) -> str:
    """The architecture, with this process's operating system."""
    return f"{arch}-{llvm.get_process_triple().partition('-')[2]}"


def target_names(processor: Processor) -> TargetNames:
    features = sorted(processor.features)
    if "avx2" in features:
        features.append("fast-gather")  # Or a masked gather becomes a branch for every lane.
    baseline = next(iter(CPUS[processor.arch]))
    return TargetNames(triple(processor.arch), baseline, ",".join(f"+{name}" for name in features))


def load(
    objects: Iterable[bytes], exports: Iterable[str], imports: Mapping[str, int] = {}
) -> llvm.ResourceTracker:
    """Link object files. The result has each export's address, and frees the code when it goes."""
    library = llvm.JITLibraryBuilder()
    for code in objects:
        library.add_object_img(code)
    library.add_current_process()
    for name in exports:
        library.export_symbol(name)
    for name, address in imports.items():
        library.import_symbol(name, address)
    number = next(_library_numbers)
    try:
        return library.link(_linker(number // _LIBRARIES_PER_LINKER), f"braze{number}")
    except RuntimeError as error:  # Saved code may call a function that this C library lacks.
        raise BrazeError(f"cannot link the code: {' '.join(str(error).split())}") from None


def load_for_good(
    text: str, exports: Iterable[str], imports: Mapping[str, int] = {}
) -> llvm.ResourceTracker:
    """Compile and link a part of the runtime. Threads may still be in it when Python exits."""
    library = load([object_code(text, host_processor().using())], exports, imports)
    library.detach()
    return library


def _prepare(
    text: str, machine: llvm.TargetMachine, context: llvm.ContextRef | None = None
) -> llvm.ModuleRef:
    # A context of its own, because a context never frees its constants and types.
    module = llvm.parse_assembly(text, context or llvm.create_context())
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    return module


@cache
def _target_machine(processor: Processor) -> llvm.TargetMachine:
    return target_machine(target_names(processor), _LEVEL)


@lru_cache(maxsize=1)
def _linker(generation: int) -> llvm.LLJIT:
    initialize_llvm()
    # JITLink keeps an object's sections together, as the small code model needs.
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
