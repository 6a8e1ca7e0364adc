"""Loading a user's passes from a Python file."""

from __future__ import annotations

import inspect
import sys
import traceback
from pathlib import Path
from types import ModuleType

from xdsl.passes import ModulePass

from ..errors import BrazeError
from ..passes.registry import register_pass


def load_plugin(filename: str) -> None:
    """Run a file, and register each pass in its namespace that is not Braze's own."""
    module = _execute(filename)
    for value in vars(module).values():
        is_pass = isinstance(value, type) and issubclass(value, ModulePass)
        if not is_pass or inspect.isabstract(value) or not hasattr(value, "name"):
            continue
        try:
            register_pass(value)
        except BrazeError as error:
            # The file may only have imported a pass of that name, Braze's or xDSL's.
            if value.__module__ == module.__name__:
                raise BrazeError(f"{filename}: {error}") from None


def _execute(filename: str) -> ModuleType:
    path = Path(filename)
    try:
        source = path.read_bytes()
    except OSError as error:
        raise BrazeError(f"{filename}: cannot read the plug-in: {error.strerror}") from None
    # Dataclasses look their module up by name. As a script can, it may import the files beside it.
    module = ModuleType(f"braze_plugin_{len(sys.modules)}")
    module.__file__ = filename
    sys.modules[module.__name__] = module
    sys.path.append(str(path.resolve().parent))
    try:
        exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = "".join([f":{frame.lineno}" for frame in frames if frame.filename == filename][-1:])
        reason = f"{type(error).__name__}: {error}"
        raise BrazeError(f"{filename}{lines}: the plug-in failed to load: {reason}") from None
    return module
