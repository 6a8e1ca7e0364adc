"""Reading a `.pt2` file."""

from __future__ import annotations

import logging
import warnings
import zipfile
from pathlib import Path

import torch
from torch.export import ExportedProgram

from ...errors import BrazeError


def read_program(path: Path) -> ExportedProgram:
    """This unpickles, and so trusts the file as `torch.export.load` does."""
    causes: list[BaseException | None] = []

    def keep_cause(record: logging.LogRecord) -> bool:
        """PyTorch logs the real error with its traceback, and then raises a vague one."""
        causes.extend(record.exc_info[1:2] if record.exc_info else ())
        return not record.exc_info

    log = logging.getLogger("torch.export")
    log.addFilter(keep_cause)
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not a zip archive")
            file.seek(0)
            return torch.export.load(file)
    except OSError as error:
        raise BrazeError(f"cannot read the file: {error.strerror}") from None
    except Exception as error:
        cause = causes[0] if causes else error
        raise BrazeError(f"cannot load it as a program from torch.export.save: {cause}") from None
    finally:
        log.removeFilter(keep_cause)
