"""Loading plug-ins: Python files, and the modules that installed packages name."""

from __future__ import annotations

import hashlib
import inspect
import logging
import os
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from ..dialects.core.extensions import VERSIONS, describe_crash
from ..errors import BrazeError
from .arguments import check_path

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from xdsl.ir import Dialect
    from xdsl.passes import ModulePass

ENTRY_POINTS = "braze.plugins"

_lock = threading.RLock()
_has_searched = False


def load_plugin(path: str | os.PathLike[str]) -> ModuleType:
    """Run a file, register what it defines, and return it as a module."""
    load_installed_plugins()  # first, so that the file's own definitions win
    filename = check_path(path)
    try:
        source = Path(filename).read_bytes()
    except OSError as error:
        raise BrazeError(f"{filename}: cannot read the plug-in: {error.strerror}") from None
    VERSIONS[os.path.abspath(filename)] = hashlib.sha256(source).hexdigest()
    module = _execute(filename, source)
    try:
        _register_members(module)
    except BrazeError as error:
        raise BrazeError(f"{filename}: {error}") from None
    return module


def register(extension: type[ModulePass] | Dialect) -> None:
    """Make a pass known by its name, or let IR use an xDSL dialect."""
    from xdsl.ir import Dialect

    from ..dialects.core.text.registry import register_dialect
    from ..passes.registry import register_pass

    if isinstance(extension, Dialect):
        register_dialect(extension)
    elif _is_pass(extension):
        register_pass(extension)
    else:
        raise BrazeError(f"expected a pass class that has a name, or a dialect, not {extension!r}")


def load_installed_plugins() -> None:
    """Once a process. One that is broken gets a warning, and the work goes on without it."""
    global _has_searched
    with _lock:
        if _has_searched:
            return
        _has_searched = True
        from importlib.metadata import entry_points

        for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
            try:
                _load_entry(entry)
            except (Exception, SystemExit) as error:
                reason = error if isinstance(error, BrazeError) else describe_crash(error)
                message = "warning: the installed plug-in %s (%s) failed to load: %s"
                logging.getLogger("braze").warning(message, entry.name, entry.value, reason)


def _load_entry(entry: EntryPoint) -> None:
    VERSIONS[entry.value] = entry.dist.version if entry.dist else ""
    module = entry.load()
    if not isinstance(module, ModuleType):
        raise BrazeError("the entry point must name a module")
    with suppress(OSError, TypeError):  # Not every module has a source file.
        VERSIONS[entry.value] += hashlib.sha256(inspect.getsource(module).encode()).hexdigest()
    _register_members(module)


def _execute(filename: str, source: bytes) -> ModuleType:
    # Dataclasses look their module up by name. As a script can, it may import the files beside it.
    module = ModuleType(f"braze_plugin_{len(sys.modules)}")
    module.__file__ = filename
    sys.modules[module.__name__] = module
    if (folder := str(Path(filename).resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = "".join([f":{frame.lineno}" for frame in frames if frame.filename == filename][-1:])
        reason = f"{type(error).__name__}: {error}"
        if isinstance(error, BrazeError):  # It is plain words, and may name this line already.
            reason = str(error).removesuffix(f" ({filename}{lines})")
        raise BrazeError(f"{filename}{lines}: the plug-in failed to load: {reason}") from None
    return module


def _register_members(module: ModuleType) -> None:
    """Operations, ONNX operators and policies have registered themselves by now."""
    from xdsl.ir import Dialect

    for value in list(vars(module).values()):
        if isinstance(value, Dialect):
            register(value)
        elif _is_pass(value):
            try:
                register(value)
            except BrazeError:
                # The module may only have imported a pass of that name, Braze's or xDSL's.
                if value.__module__ == module.__name__:
                    raise


def _is_pass(value: object) -> bool:
    from xdsl.passes import ModulePass

    if not isinstance(value, type) or not issubclass(value, ModulePass):
        return False
    return not inspect.isabstract(value) and isinstance(getattr(value, "name", None), str)
