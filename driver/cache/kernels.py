"""The object code of single kernels, so that a changed pass or model pays only for new ones.

A file's name is a hash of the kernel's LLVM text, the processor and the code generator. It holds a
checksum and then the object. Disk errors are ignored: at worst, a kernel is compiled again.
"""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm

from ..._system import IMPORTED_AT
from ...dialects.core.types.files import stamp_of
from ...errors import BrazeError
from ...runtime.cpu import jit, machines
from ..atomic import atomic_write
from .folder import ENTRY_SUFFIX, cache_folder, evict, is_trusted, kernels_limit, mark_used

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache:
    def __init__(self, folder: Path, generator: str) -> None:
        self._folder = folder
        self._generator = generator
        self.has_grown = False

    def get(self, key: str) -> bytes | None:
        path = self._path(key)
        with suppress(OSError):
            if stat.S_ISREG((status := path.stat()).st_mode) and is_trusted(status):
                data = path.read_bytes()
                if data[:_CHECKSUM_BYTES] == _checksum(path, code := data[_CHECKSUM_BYTES:]):
                    mark_used(path)
                    return code
        return None

    def put(self, key: str, code: bytes) -> None:
        path = self._path(key)
        with suppress(BrazeError, OSError):
            if not self.has_grown:
                self._folder.parent.mkdir(0o700, parents=True, exist_ok=True)
                self._folder.mkdir(0o700, exist_ok=True)
            self.has_grown = True
            path.unlink(missing_ok=True)  # Whatever is there was of no use.
            with atomic_write(str(path)) as file:
                file.write(_checksum(path, code) + code)

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(f"{self._generator} {key}".encode()).hexdigest()[:40]
        return self._folder / f"{name}{ENTRY_SUFFIX}"


@contextmanager
def kernel_cache(is_wanted: bool) -> Iterator[KernelCache | None]:
    """For one compilation. Afterwards the kernels that were used longest ago make room."""
    root = cache_folder() if is_wanted else None
    if root is None or not (limit := kernels_limit()) or (generator := _generator()) is None:
        yield None
        return
    kernels = KernelCache(folder := root / "kernels", generator)
    try:
        yield kernels
    finally:
        if kernels.has_grown:
            with suppress(OSError):
                evict(folder, limit)


@cache
def _generator() -> str | None:
    """All that turns text into code. `None` if its source has changed since this process began."""
    paths = [str(module.__file__) for module in (jit, machines)]
    with suppress(OSError):
        digest = hashlib.sha256(b"".join(Path(path).read_bytes() for path in paths)).hexdigest()
        if all((stamp := stamp_of(path)) and stamp.changed < IMPORTED_AT for path in paths):
            return f"{llvmlite.__version__} {llvm.llvm_version_info} {digest}"
    return None


def _checksum(path: Path, code: bytes) -> bytes:
    """It covers the name too, so one kernel's file cannot pass for another's."""
    return hashlib.sha256(os.fsencode(path.name) + code).digest()
