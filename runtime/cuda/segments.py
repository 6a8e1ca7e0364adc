"""Segments: the steps of a routine between two waits for the GPU, as a list of launches.

A segment may have scans and branches, since the host knows their bounds when the segment starts.
Unrolling them gives its route. With `@t` = 2, this segment has the route A, B(v0=0), B(v0=1):

    launch A
    repeat v0 from 0 to @t:
        launch B
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import TypeAlias
from weakref import WeakValueDictionary

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ..formulas import formulas
from .device import Kernels
from .plan import MOST_BLOCKS, Branch, Launch, Repeat, Step, launches_in

# Unrolling takes as long as the route is, so a segment keeps those of this many different bounds.
_ROUTES_KEPT = 64
LONGEST_ROUTE = 2**15
"""A longer one is not unrolled. Its graph would take hundreds of megabytes."""

ERROR, SCRATCH = -2, -1
"""The numbers of these two buffers, which come after all others."""

Values = Mapping[str, int]
Counters: TypeAlias = tuple[tuple[str, int], ...]

# A model's layers mostly have the same sizes.
_formulas = lru_cache(1024)(formulas)


def never_waits(step: Step) -> bool:
    if isinstance(step, Repeat | Branch):
        return all(map(never_waits, step.body))
    return isinstance(step, Launch)


class Names:
    """The symbols and the variables that some sizes depend on."""

    def __init__(self, sizes: Sequence[Size], bound: frozenset[str] = frozenset()) -> None:
        self.symbols = sorted(expr.symbols(*sizes))
        self.variables = sorted(expr.variables(*sizes) - bound)

    def values(self, sizes: Values, variables: Values) -> tuple[int, ...]:
        if not (self.symbols or self.variables):
            return ()
        return *map(sizes.__getitem__, self.symbols), *map(variables.__getitem__, self.variables)

    def named(self, values: Sequence[int]) -> tuple[dict[str, int], dict[str, int]]:
        """The opposite of `values`."""
        variables = dict(zip(self.variables, values[len(self.symbols) :], strict=True))
        return dict(zip(self.symbols, values, strict=False)), variables


class LoadedLaunch:
    def __init__(self, step: Launch, kernels: Kernels) -> None:
        self.buffers = [*(each.buffer for each in step.buffers), ERROR, SCRATCH]
        """Those that its first parameters point into."""
        self.threads = step.threads
        parameters = len(self.buffers) + len(step.sizes)
        self.launcher = kernels(step.entry, parameters, step.shared_bytes, step.is_cooperative)
        self.sizes = sizes = step.blocks, *(p.offset for p in step.buffers), 0, 0, *step.sizes
        self.names, self._numbers = Names(sizes), _formulas(sizes)

    def at(
        self, addresses: Sequence[int], sizes: Values, variables: Values
    ) -> tuple[int, list[int]]:
        """Its blocks, which may be none, and its parameters."""
        blocks, *parameters = self._numbers(sizes, variables)
        for position, buffer in enumerate(self.buffers):
            parameters[position] += addresses[buffer]
        return min(max(blocks, 0), MOST_BLOCKS), parameters


Visit: TypeAlias = tuple[LoadedLaunch, Counters]
"""A launch, with the counters of the segment's scans around it."""


class Route:
    """A segment has one object for all bounds that give the same visits, so it can be a key."""

    def __init__(self, visits: tuple[Visit, ...]) -> None:
        self.visits = visits


class Segment:
    def __init__(self, steps: Sequence[Step], kernels: Kernels) -> None:
        launches = {step: LoadedLaunch(step, kernels) for step in launches_in(steps)}
        controls = list(_controls(steps))
        counters = frozenset(step.counter for step in controls if isinstance(step, Repeat))
        bounds = [size for step in controls for size in _bounds(step)]
        self.names = Names([*bounds, *(s for x in launches.values() for s in x.sizes)], counters)
        """All that it takes from outside."""
        self._steps, self._launches = steps, launches
        self._deciding = deciding = Names(bounds, counters)
        routes = WeakValueDictionary[tuple[Visit, ...], Route]()

        @lru_cache(_ROUTES_KEPT)
        def route(values: tuple[int, ...]) -> Route | None:
            walk = _walk(steps, launches, *deciding.named(values), ())
            visits = tuple(islice(walk, LONGEST_ROUTE + 1))
            return (
                routes.setdefault(visits, Route(visits)) if len(visits) <= LONGEST_ROUTE else None
            )

        self._route = route

    def route(self, sizes: Values, variables: Values) -> Route | None:
        """`None` if it is too long."""
        return self._route(self._deciding.values(sizes, variables))

    def launch_each(self, addresses: Sequence[int], sizes: Values, variables: Values) -> None:
        for launch, counters in _walk(self._steps, self._launches, sizes, variables, ()):
            blocks, parameters = launch.at(addresses, sizes, with_counters(variables, counters))
            if blocks:
                launch.launcher(blocks, launch.threads, parameters)


def with_counters(variables: Values, counters: Counters) -> Values:
    return {**variables, **dict(counters)} if counters else variables


def _walk(
    steps: Sequence[Step],
    launches: Mapping[Launch, LoadedLaunch],
    sizes: Values,
    variables: Values,
    counters: Counters,
) -> Iterator[Visit]:
    for step in steps:
        if isinstance(step, Launch):
            yield launches[step], counters
            continue
        assert isinstance(step, Repeat | Branch)
        known = with_counters(variables, counters)
        bounds = [expr.evaluate(size, sizes, known) for size in _bounds(step)]
        if isinstance(step, Repeat):
            for value in range(*bounds):
                inner = *counters, (step.counter, value)
                yield from _walk(step.body, launches, sizes, variables, inner)
        elif bounds[0] > 0:
            yield from _walk(step.body, launches, sizes, variables, counters)


def _controls(steps: Sequence[Step]) -> Iterator[Repeat | Branch]:
    for step in steps:
        if isinstance(step, Repeat | Branch):
            yield step
            yield from _controls(step.body)


def _bounds(step: Repeat | Branch) -> tuple[Size, ...]:
    return (step.start, step.stop) if isinstance(step, Repeat) else (step.margin,)
