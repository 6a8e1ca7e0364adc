"""The state of the compiler itself: Braze's source, and the libraries that it runs on."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

import llvmlite.binding as llvm

from ..._system import IMPORTED_AT
from ...dialects.core.types.files import stamp_of

ROOT = Path(__file__).resolve().parents[2]

_PARTS = ("dialects", "frontends", "passes", "backends", "runtime", "driver")
_SUFFIXES = (".py", ".ll")
_LIBRARIES = (
    "jaxlib",
    "llvmlite",
    "ml_dtypes",
    "numpy",
    "onnx",
    "tensorflow",
    "tf2onnx",
    "torch",
    "xdsl",
)


def compiler_state() -> object | None:
    """A value that changes with any edit of Braze or upgrade of a library. It imports nothing.

    It is `None` if a file has changed since this process began, as either version may be running.
    """
    stamps = {path: stamp_of(path) for path in (*_sources(), *_libraries())}
    if any(stamp and stamp.changed >= IMPORTED_AT for stamp in stamps.values()):
        return None
    return sys.version, llvm.llvm_version_info, sorted(stamps.items())


@cache
def compiler_digest() -> str:
    """The same on two machines only if they generate the same code, wherever Braze is installed."""
    digest = hashlib.sha256(repr(llvm.llvm_version_info).encode())
    for path in sorted(_sources()):
        digest.update(Path(path).read_bytes())
    return digest.hexdigest()


def _sources() -> Iterator[str]:
    for part in _PARTS:
        for folder, subfolders, names in os.walk(ROOT / part):
            subfolders[:] = [name for name in subfolders if name != "__pycache__"]
            yield from (os.path.join(folder, name) for name in names if name.endswith(_SUFFIXES))


def _libraries() -> Iterator[str]:
    """The main file of each library, whose stamp changes with every installation."""
    for name in _LIBRARIES:
        if (spec := PathFinder.find_spec(name)) and spec.origin:
            yield spec.origin
