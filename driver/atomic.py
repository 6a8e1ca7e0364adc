"""Writing a file so that no reader ever sees a part of it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ..errors import BrazeError

PARTIAL_FILES = ".braze-*.partial"
"""What a process that was killed while writing leaves behind."""


@contextmanager
def atomic_write(filename: str) -> Iterator[IO[bytes]]:
    """A file that takes the place of `filename` only when it is complete."""
    path = Path(filename)
    try:
        if path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
            with path.open("wb") as file:
                yield file
            return
        path = path.resolve()
        partial = path.with_name(PARTIAL_FILES.replace("*", os.urandom(8).hex()))
        try:
            with partial.open("xb") as file:
                yield file
            with suppress(FileNotFoundError):
                shutil.copymode(path, partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BrazeError(f"{filename}: cannot write the file: {error.strerror}") from None
