"""The `options` of `torch.compile`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from ...errors import BrazeError
from ..arguments import check_flag, choose_threads
from ..request import Request

_FLAGS = {"fallback": True, "frozen": False, "cache": True}
_OF_THE_CODE = {
    "target": None, "fuse": True, "max_depth": None, "pipeline": None, "tuning": None,
    "precision": "f32", "weights": None,
}  # fmt: skip


@dataclass(frozen=True)
class Options:
    request: Request
    """It has no source yet."""
    threads: int
    fallback: bool
    frozen: bool
    cache: bool

    @staticmethod
    def checked(options: Mapping[str, Any], mode: str | None) -> Options:
        known = [*_FLAGS, "threads", *_OF_THE_CODE]
        if unknown := [name for name in options if name not in known] + ["mode"] * bool(mode):
            raise BrazeError(f"there is no option {unknown[0]!r}; Braze takes {', '.join(known)}")
        flags = {name: options.get(name, default) for name, default in _FLAGS.items()}
        for name, value in flags.items():
            check_flag(name, value)
        keywords: Any = {name: options.get(name, default) for name, default in _OF_THE_CODE.items()}
        request = Request.checked("", shapes=None, outputs=None, **keywords)
        if request.weights and not flags["frozen"]:
            raise BrazeError(
                'weights can be narrowed only if they never change: add "frozen": True'
            )
        if (threads := options.get("threads")) is None:
            threads = min(choose_threads(None), torch.get_num_threads())
        return Options(request, choose_threads(threads), **flags)
