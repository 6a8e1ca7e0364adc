"""Making LLVM ready, once a process."""

import os
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm


class TargetNames(NamedTuple):
    """What LLVM makes a target machine of."""

    triple: str
    cpu: str
    features: str


@cache
def initialize_llvm() -> None:
    # A child that was forked while another thread was inside LLVM could never enter it.
    lock = llvm.ffi.lib._lock
    os.register_at_fork(
        before=lock.__enter__, after_in_parent=lock.__exit__, after_in_child=lock.__exit__
    )
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
