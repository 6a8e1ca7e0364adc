"""`opt-tool`: read IR or a model, run passes on it, and print the result."""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence

from ..ending import exit_status

__all__ = ["main"]


def main(words: Sequence[str] | None = None) -> int:
    def run() -> int:
        # Only now is the system known to be one on which these load.
        from ...driver.garbage import gc_paused

        with gc_paused():
            from . import command

            status = command.run(sys.argv[1:] if words is None else words)
            if words is None:  # The process ends now, and a last collection would only delay that.
                gc.freeze()
            return status

    return exit_status(run)
