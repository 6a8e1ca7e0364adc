"""The cache's folder: where it is, and how it stays within its size."""

from __future__ import annotations

import fnmatch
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
# One part in so many is for single kernels.
_KERNELS_SHARE = 100
# Each new entry has the folder listed, which must stay short beside a small compilation.
_MOST_ENTRIES = 2000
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
    with os.scandir(folder) as listing:
        files = {each.name: each for each in listing}
    for name in fnmatch.filter(files, PARTIAL_FILES):
        with suppress(FileNotFoundError):  # Another process may be evicting too.
            if time.time() - files[name].stat().st_mtime > _ABANDONED_SECONDS:
                os.unlink(files[name])
    entries: list[tuple[int, int, str]] = []
    for name in fnmatch.filter(files, f"*{ENTRY_SUFFIX}"):
        with suppress(FileNotFoundError):
            entries.append((-files[name].stat().st_mtime_ns, files[name].stat().st_size, name))
    for place, (_, size, name) in enumerate(sorted(entries)):
        limit -= size
        if limit < 0 or place >= _MOST_ENTRIES:
            (folder / name).unlink(missing_ok=True)
