"""Where trials run: on this machine, or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

from ...errors import BrazeError
from .trials import Machine

# A scheduler that is up answers far sooner, so a wrong address is reported after this.
_CONNECT_SECONDS = 10


class Workers(NamedTuple):
    executor: Executor
    slots: int
    """The trials that can run at once without disturbing each other."""
    left_out: int = 0


@contextmanager
def local_workers() -> Iterator[Workers]:
    """One trial at a time, since each uses all the threads."""
    with ThreadPoolExecutor(1) as executor:
        yield Workers(executor, 1)


@contextmanager
def dask_workers(address: str, machine: Machine) -> Iterator[Workers]:
    """Those that are like `machine`. Each trial checks that again, as workers come and go."""
    try:
        from distributed import Client
    except ImportError:
        raise BrazeError("--dask needs Dask: pip install 'braze[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BrazeError(f"cannot connect to the Dask scheduler at {address}: {error}") from None
    with client:
        found: Any = client.run(Machine.here, machine.threads, on_error="return")
        if not (alike := [name for name, each in found.items() if each == machine]):
            raise BrazeError(
                f"none of the {len(found)} workers at {address} has this machine's Braze and LLVM, "
                f"its processor ({machine.processor.cpu}) and {machine.threads} cores"
            )
        executor = client.get_executor(pure=False, workers=alike)
        try:
            yield Workers(executor, len(alike), len(found) - len(alike))
        finally:
            executor.shutdown(wait=False)
