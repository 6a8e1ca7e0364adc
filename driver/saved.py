"""Saved models by their file names. Nothing here needs xDSL."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from typing import IO, Any

from ..errors import BrazeError
from ..runtime.cpu.program import Program
from ..runtime.cuda.plan import LaunchPlan
from ..runtime.formats import cuda as gpu_saving
from ..runtime.formats.container import FileReader
from ..runtime.formats.cpu import read_program, write_program
from .atomic import atomic_write

SUFFIX = ".braze"


Compiled = Program | LaunchPlan
"""A program for a CPU or for a GPU."""


def save_program(filename: str, program: Compiled, notes: Mapping[str, Any] = {}) -> None:
    with atomic_write(filename) as file:
        _write(file, program, notes)


def saved_bytes(program: Compiled) -> bytes:
    _write(file := BytesIO(), program, {})
    return file.getvalue()


def _write(file: IO[bytes], program: Compiled, notes: Mapping[str, Any]) -> None:
    if isinstance(program, LaunchPlan):
        gpu_saving.write_plan(file, program, notes)
    else:
        write_program(file, program, notes)


def load_program(reader: FileReader) -> Compiled:
    is_for_gpu = gpu_saving.FEATURE in reader.header["requires"]
    return gpu_saving.read_plan(reader) if is_for_gpu else read_program(reader)


@contextmanager
def opened(filename: str, threads: int, is_mapped: bool = False) -> Iterator[FileReader]:
    """Whatever goes wrong while the file is open is one error that names it."""
    try:
        if os.path.exists(filename) and not os.path.isfile(filename):  # A pipe would block.
            raise BrazeError("a saved model must be a regular file")
        with open(filename, "rb") as file:
            yield FileReader(file, threads, is_mapped)
    except BrazeError as error:
        raise BrazeError(f"{filename}: {error}") from None
    except OSError as error:
        raise BrazeError(f"{filename}: cannot read the file: {error.strerror}") from None
    except (LookupError, TypeError, ValueError) as error:
        raise BrazeError(f"{filename}: the file's header is malformed: {error!r}") from None
