"""From a request to the three files of a C library."""

from __future__ import annotations

from contextlib import ExitStack

from ..backends.cpu.library import check_name, make_library
from ..backends.cpu.library.header import identifier
from ..dialects.targets.target import target_of
from ..errors import BrazeError
from ..runtime.float_environment import default_float_environment
from .atomic import atomic_write
from .garbage import gc_paused
from .lowering import lower
from .request import Request

SUFFIXES = (".o", ".h", ".weights")


def default_name(filename: str) -> str:
    name = identifier(filename)
    return name if name[:1].isalpha() else identifier(f"model_{name}")


def write_library(request: Request, stem: str, name: str, threads: int) -> None:
    """Each file is `stem` and a suffix. None is replaced until all three are written."""
    check_name(name)
    with gc_paused(), default_float_environment():
        module = lower(request)
        if target_of(module).is_gpu:
            raise BrazeError("a C library needs a CPU target, not a GPU")
        library = make_library(name, module, threads)
    contents = ([library.object_code], [library.header.encode()], library.weights)
    with ExitStack() as files:
        for suffix, parts in zip(SUFFIXES, contents, strict=True):
            file = files.enter_context(atomic_write(stem + suffix))
            file.writelines(parts)
            file.flush()
