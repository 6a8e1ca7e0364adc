"""`opt-tool`: read IR or a model, run passes on it, and print the result."""

from __future__ import annotations

from collections.abc import Sequence

from ..ending import exit_status

__all__ = ["main"]


def main(words: Sequence[str] | None = None) -> int:
    def run() -> int:
        from . import command  # Only now is the system known to be one on which it loads.

        return command.main(words)

    return exit_status(run)
