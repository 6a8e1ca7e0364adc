"""The CPU time that Linux's control groups allow this process, as a container's limit sets it."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def quota_cores(process: Path = Path("/proc/self")) -> int | None:
    """The least quota of its group and of those above, in cores, rounded up. `None` if none."""
    try:
        return min(filter(None, map(_quota, _groups(process))), default=None)
    except (OSError, ValueError):
        return None


def _groups(process: Path) -> Iterator[Path]:
    """Their folders. The formats are those of cgroups(7) and proc_pid_mountinfo(5)."""
    paths: dict[str, PurePosixPath] = {}
    for line in _lines(process / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines(process / "mountinfo"):
        mount, _, filesystem = line.partition(" - ")
        if (path := paths.get(filesystem.partition(" ")[0])) is None or ".." in path.parts:
            continue
        # A container sees only its own part of the tree. Version 1 has a tree for each controller,
        # but only that of `cpu` has files with a quota.
        root, place = map(_unescaped, mount.split(" ")[3:5])
        if path.is_relative_to(root):
            inner = path.relative_to(root)
            yield from (Path(place, group) for group in (inner, *inner.parents))


def _quota(group: Path) -> int | None:
    """Version 2 writes `max` for no limit, and version 1 writes -1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        if (group / names[0]).exists():
            quota, period = " ".join((group / name).read_text() for name in names).split()
            return None if quota in ("max", "-1") else math.ceil(int(quota) / int(period))
    return None


def _lines(path: Path) -> list[str]:
    return os.fsdecode(path.read_bytes()).splitlines()


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
