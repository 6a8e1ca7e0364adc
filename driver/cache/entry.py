"""One request's place in the cache.

The file's name is a hash of the request: the model's path, the options and the processor. Its
header records the versions of Braze and of every file that was read, and it is used only while
those match. So an edited model replaces its old entry instead of adding one.
"""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ...dialects.core.extensions import is_extended
from ...dialects.core.types.files import Stamp, stamp_of, will_read
from ...errors import BrazeError
from ...runtime.cpu.caches import cache_bytes
from ...runtime.cpu.processors import host_processor
from ..request import Request
from ..saved import Compiled, load_program, opened, save_program
from .compiler import ROOT, compiler_state
from .folder import ENTRY_SUFFIX, cache_folder, evict, is_trusted, mark_used, size_limit
from .notices import repeat_notices


class CacheEntry:
    """A file in the cache. Disk errors are ignored: at worst, the model is compiled again."""

    def __init__(self, path: Path, limit: int) -> None:
        self._path = path
        self._limit = limit
        self._started = time.time_ns()

    @staticmethod
    def of(
        request: Request, native_gpu: str | None = None, digest: str | None = None
    ) -> CacheEntry | None:
        """`None` for what is not cached: a source with no name or digest, or unknown passes."""
        folder, limit = cache_folder(), size_limit()
        if folder is None or not limit or (source := digest or request.filename) is None:
            return None
        behaviour = b""
        if request.pipeline is not None or is_extended():
            from .behaviour import behaviour_of  # This loads xDSL, which is loaded by now anyway.

            if (behaviour := behaviour_of(request.passes())) is None:
                return None
        arch, cpu, features = host_processor()
        host = arch, cpu, sorted(features), cache_bytes(1), cache_bytes(2), native_gpu
        try:
            places = ROOT, source, digest or os.path.abspath(source)
        except OSError:  # The working folder is gone.
            return None
        options = sorted(request.shapes.items()), request.outputs, request.target, request.tuning
        keywords = (
            request.fuse,
            request.max_depth,
            request.precision,
            request.weights,
            request.state,
            request.typical,
        )
        name = _digest(places, options, keywords, behaviour, host)
        return CacheEntry(folder / f"{name}{ENTRY_SUFFIX}", limit)

    def load(self, threads: int) -> Compiled | None:
        with suppress(BrazeError, OSError):
            if not is_trusted(self._path.stat()):
                return None
            with opened(str(self._path), threads) as reader:
                origin = reader.header["origin"]
                if origin["digest"] == self._origin({p: stamp_of(p) for p in origin["files"]}):
                    mark_used(self._path)
                    program = load_program(reader)
                    repeat_notices(origin["notices"])
                    for path in origin["files"]:
                        will_read(path)
                    return program
        return None

    def store(
        self, program: Compiled, stamps: Mapping[str, Stamp | None], notices: Sequence[str]
    ) -> None:
        """Save a program. `stamps` are the versions that its files had before they were read."""
        digest = self._origin(stamps)
        nbytes = program.nbytes
        if digest is None or nbytes > self._limit or not all(map(self._is_firm, stamps.values())):
            return
        with suppress(BrazeError, OSError):
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            origin = {"digest": digest, "files": list(stamps), "notices": list(notices)}
            save_program(str(self._path), program, {"origin": origin})
            evict(self._path.parent, self._limit)

    def _origin(self, stamps: Mapping[str, Stamp | None]) -> str | None:
        state = compiler_state()
        return None if state is None else _digest(self._path.name, state, stamps)

    def _is_firm(self, stamp: Stamp | None) -> bool:
        """Whether any later write to the file is sure to change its stamp."""
        if stamp is None:
            return False
        return not stamp.is_coarse or stamp.changed + stamp.tick < self._started


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]
