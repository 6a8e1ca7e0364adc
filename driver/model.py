"""Making a `Model` of compiled code, of a module, or of its pickle.

Each function imports what it needs: a native model no xDSL, and a reference model no LLVM.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from ..runtime.cuda.plan import LaunchPlan
from .arguments import choose_threads
from .interface import Model, Recipe, Stats, carrier_of

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from .saved import Compiled


def program_model(program: Compiled, threads: int) -> Model:
    """Run a program's `@init` if it still has one, and link its code."""
    if isinstance(program, LaunchPlan):
        from .gpu import gpu_model

        return gpu_model(program, saved_recipe)
    from ..runtime.cpu.growing import main_runner
    from ..runtime.cpu.runner import initialized
    from .saved import save_program

    program = initialized(program, threads)
    runner, carrier = main_runner(program, threads), None
    if program.signature.state:
        from ..runtime.cpu.stepping import CpuMachine

        carrier = carrier_of(program.signature, partial(CpuMachine, program, runner))
    return Model(
        program.signature,
        runner.run,
        lambda: Stats(program.main.calls, runner.scratch_bytes),
        partial(saved_recipe, program, threads),
        partial(save_program, program=program),
        carrier,
        runner.run,
    )


def saved_recipe(program: Compiled, threads: int = 1) -> Recipe:
    from .saved import saved_bytes

    return _from_saved, (saved_bytes(program), threads)


def _from_saved(data: bytes, threads: int) -> Model:
    from ..runtime.formats.container import FileReader
    from .saved import load_program

    threads = min(threads, choose_threads(None))  # This process may have fewer cores, or a quota.
    return program_model(load_program(FileReader(data, threads)), threads)


def native_model(module: ModuleOp, threads: int) -> Model:
    """Compile a module at the loop level."""
    from ..backends.cpu import compile_program

    return program_model(compile_program(module), threads)


def reference_model(module: ModuleOp) -> Model:
    """Evaluate a module of any level with numpy. It has no kernels and plans no memory."""
    from ..backends.reference import evaluate, outputs_and_sizes
    from ..backends.signatures import signature_of
    from ..dialects.core import program
    from ..dialects.core.text import print_ir
    from ..dialects.core.types.literal import read_into_memory

    read_into_memory(module)
    main = program.main_function(module)
    signature, carrier = signature_of(main), None
    if signature.state:
        from ..runtime.state.evaluating import NumpyMachine

        carrier = carrier_of(signature, partial(NumpyMachine, partial(outputs_and_sizes, module)))
    return Model(
        signature,
        partial(evaluate, module),
        lambda: Stats(0, 0),
        lambda: (_from_text, (print_ir(module),)),
        carrier=carrier,
    )


def _from_text(text: str) -> Model:
    from ..dialects.core.text import parse_module

    return reference_model(parse_module(text))
