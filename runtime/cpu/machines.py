"""LLVM's code generator, for several threads at once.

llvmlite takes one lock around every call, because its users may share a context. LLVM itself asks
only that no two threads use the same context or target machine. So `emit_object` takes an idle
machine, makes a context, and calls llvmlite's C functions without that lock.

A thread that gives up the GIL waits up to 5 ms to get it back, while another runs Python. So only
the two long calls give it up.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from ..llvm_startup import TargetNames, initialize_llvm


def _without_lock(name: str, keeps_gil: bool = True) -> Callable[..., Any]:
    library = llvm.ffi.lib
    locked = getattr(library, f"LLVMPY_{name}")
    assert library._lib is not None  # Asking for a function has loaded it.
    prototype = ctypes.PYFUNCTYPE if keeps_gil else ctypes.CFUNCTYPE
    return prototype(locked.restype, *locked.argtypes or ())((f"LLVMPY_{name}", library._lib))


_parse = _without_lock("ParseAssembly", keeps_gil=False)
_emit = _without_lock("TargetMachineEmitToMemory", keeps_gil=False)
_new_context, _free_context = map(_without_lock, ("ContextCreate", "ContextDispose"))
_set_triple, _set_layout = map(_without_lock, ("SetTarget", "SetDataLayout"))
_verify, _free_string = map(_without_lock, ("VerifyModule", "DisposeString"))
_start, _size = map(_without_lock, ("GetBufferStart", "GetBufferSize"))
_free_buffer = _without_lock("DisposeMemoryBuffer")


class _Machine:
    def __init__(self, names: TargetNames, level: int) -> None:
        self.target = target_machine(names, level)
        self.triple, self.layout = names.triple.encode(), str(self.target.target_data).encode()
        self.in_use = threading.RLock()
        _guard_forks()
        with _listing:
            _machines.append(self)


_machines: list[_Machine] = []
_listing = threading.RLock()
_idle: dict[tuple[TargetNames, int], list[_Machine]] = {}


def target_machine(names: TargetNames, level: int) -> llvm.TargetMachine:
    """`level` is LLVM's level of optimisation in the code generator, from 0 to 3."""
    initialize_llvm()
    return llvm.Target.from_triple(names.triple).create_target_machine(
        cpu=names.cpu, features=names.features, opt=level, reloc="pic", codemodel="small"
    )


def emit_object(text: str, names: TargetNames, level: int) -> bytes:
    """Raises `RuntimeError` for text that is not valid LLVM, as llvmlite does."""
    with _idle_machine(names, level) as machine, ExitStack() as owned:
        # A context never frees its constants and types, but its modules go with it.
        owned.callback(_free_context, context := _new_context())
        owned.callback(_free_string, message := ctypes.c_char_p())
        said = ctypes.byref(message)
        if module := _parse(context, text.encode(), said):
            _set_triple(module, machine.triple)
            _set_layout(module, machine.layout)
        if not module or _verify(module, said):
            raise RuntimeError((message.value or b"").decode(errors="replace"))
        owned.callback(_free_string, message := ctypes.c_char_p())
        if not (buffer := _emit(machine.target, module, 1, ctypes.byref(message))):
            raise RuntimeError((message.value or b"").decode(errors="replace"))
        owned.callback(_free_buffer, buffer)
        return ctypes.string_at(_start(buffer), _size(buffer))


@contextmanager
def _idle_machine(names: TargetNames, level: int) -> Iterator[_Machine]:
    idle = _idle.setdefault((names, level), [])
    try:
        machine = idle.pop()
    except IndexError:
        machine = _Machine(names, level)
    try:
        with machine.in_use:
            yield machine
    finally:
        idle.append(machine)


@cache
def _guard_forks() -> None:
    """A fork waits until no thread is in LLVM, whose own locks the child would find taken.

    This hook is newer than that of `initialize_llvm` and so runs first, as it must: a thread with
    a machine may need llvmlite's lock to collect garbage.
    """
    held = ExitStack()

    def wait() -> None:
        held.enter_context(_listing)
        for machine in _machines:
            held.enter_context(machine.in_use)

    def go_on() -> None:
        held.pop_all().close()

    os.register_at_fork(before=wait, after_in_parent=go_on, after_in_child=go_on)
