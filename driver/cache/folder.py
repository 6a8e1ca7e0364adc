"""The cache's folder: where it is, and how it stays within its size."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from ...errors import BrazeError
from ..atomic import PARTIAL_FILES

ENTRY_SUFFIX = ".entry.braze"
"""Only such files are ever evicted, since a user may name a folder that holds others."""

# Room for a handful of models of BERT-base's size.
_DEFAULT_MEGABYTES = 4000
# One part in so many is for single kernels. That is some thousands, which are listed in no time.
_KERNELS_SHARE = 100
# No write takes this long, so an older partial file has lost its writer.
_ABANDONED_SECONDS = 3600


def cache_folder() -> Path | None:
    """There is none for a user without a home."""
    if chosen := os.environ.get("BRAZE_CACHE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    for base in (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser(usual)):
        if os.path.isabs(base):
            return Path(base, "braze")
    return None


def size_limit() -> int:
    """The bytes for whole models."""
    return _total_limit() - kernels_limit()


def kernels_limit() -> int:
    """The bytes for single kernels."""
    return _total_limit() // _KERNELS_SHARE


def _total_limit() -> int:
    text = os.environ.get("BRAZE_CACHE_MEGABYTES") or str(_DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise BrazeError(f"BRAZE_CACHE_MEGABYTES must be a whole number, not {text!r}")
    return int(text) * 10**6


def is_trusted(status: os.stat_result) -> bool:
    """An entry is code. In a shared folder, another user could have put it there."""
    return status.st_uid in (os.getuid(), 0)


def mark_used(entry: Path) -> None:
    with suppress(OSError):  # The folder may be read-only.
        os.utime(entry)


def evict(folder: Path, limit: int) -> None:
    """Delete the entries that were used longest ago, until the rest fit."""
    for path, status in _listing(folder, PARTIAL_FILES):
        if time.time() - status.st_mtime > _ABANDONED_SECONDS:
            path.unlink(missing_ok=True)
    entries = _listing(folder, f"*{ENTRY_SUFFIX}")
    for path, status in sorted(entries, key=lambda entry: -entry[1].st_mtime_ns):
        limit -= status.st_size
        if limit < 0:
            path.unlink(missing_ok=True)


def _listing(folder: Path, pattern: str) -> list[tuple[Path, os.stat_result]]:
    found: list[tuple[Path, os.stat_result]] = []
    for path in folder.glob(pattern):
        with suppress(FileNotFoundError):  # Another process may be evicting too.
            found.append((path, path.stat()))
    return found
