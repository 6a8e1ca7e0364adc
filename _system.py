"""The systems that Braze runs on. This module itself must load on any."""

import platform
import sys
import time

from .errors import BrazeError

# The cache takes a source file that has changed since then for one that may not be running.
IMPORTED_AT = time.time_ns()

_SYSTEMS = ("linux", "darwin")
_PROCESSORS = ("x86_64", "aarch64", "arm64")


def check_system() -> None:
    bits = 64 if sys.maxsize > 2**32 else 32
    if sys.platform not in _SYSTEMS or platform.machine() not in _PROCESSORS or bits != 64:
        is_windows = sys.platform in ("win32", "cygwin")
        raise BrazeError(
            "Braze needs Linux or macOS on x86-64 or aarch64, with a 64-bit Python; this is"
            f" {'Windows' if is_windows else sys.platform} on {platform.machine()},"
            f" with a {bits}-bit Python{' (use WSL)' if is_windows else ''}"
        )
