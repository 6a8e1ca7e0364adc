"""Work for a second core while the passes run, which keep only one busy.

That is compiling the runtime's own code, and getting the memory for the weights: the system takes
longer to hand out a new page than `@init` takes to fill it.
"""

from __future__ import annotations

import mmap
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from ...errors import BrazeError
from .affinity import usable_cores, use_every_core
from .pool import pool
from .shim import launcher
from .storage import HUGE_PAGE, Block, block_in, huge_pages, lasting_block, mapped_bytes

# The thread touches this much at a time, without the GIL. Smaller weights are not worth a thread.
_STEP_BYTES = 8 * HUGE_PAGE
# Passes can make weights larger, as Winograd's transform does. Untouched pages cost nothing.
_MOST_GROWTH = 3


@contextmanager
def in_background(work: Callable[[], None]) -> Iterator[None]:
    """For work that only saves time or memory, so it is left undone if no thread can start."""

    def run() -> None:
        use_every_core()
        work()

    thread = threading.Thread(target=run, name="braze-background")
    with ExitStack() as stack:
        with suppress(RuntimeError):
            thread.start()
            stack.callback(thread.join)
        yield


def load_runtime(threads: int) -> None:
    with suppress(BrazeError):  # The first run will say so.
        launcher()
        if threads > 1:
            pool()


class Reserve:
    """Memory for one block of weights, whose size is only estimated so far."""

    def __init__(self, estimate: int = 0) -> None:
        self._estimate = estimate
        self._pages: mmap.mmap | None = None
        if estimate >= _STEP_BYTES and hasattr(mmap, "MADV_HUGEPAGE") and usable_cores() > 1:
            with suppress(OSError):
                self._pages = huge_pages(_MOST_GROWTH * estimate)

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Meanwhile another thread touches its pages."""
        is_over = threading.Event()

        def touch() -> None:
            assert self._pages is not None
            block = block_in(self._pages, self._estimate)
            for start in range(0, block.size, _STEP_BYTES):
                if not is_over.is_set():
                    block[start : start + _STEP_BYTES : mmap.PAGESIZE] = 0

        with ExitStack() as stack:
            if self._pages:
                stack.enter_context(in_background(touch))
            stack.callback(is_over.set)
            yield

    def take(self, nbytes: int) -> Block:
        """As `lasting_block`. What is not needed goes back to the system."""
        pages, self._pages = self._pages, None
        if pages and nbytes >= _STEP_BYTES and mapped_bytes(nbytes) <= len(pages):
            pages.resize(mapped_bytes(nbytes))
            return block_in(pages, nbytes)
        del pages
        return lasting_block(nbytes)
