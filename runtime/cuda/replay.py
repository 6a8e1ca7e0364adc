"""Replaying a segment as a graph, so that it costs one call to the driver and not one a launch.

A graph holds addresses and sizes, and any of them may differ in the next run: the caller has new
arrays, the arena has grown, a session is one token longer. So a `Replay` remembers all that its
graph was last given. Before each launch it compares that with the frame, and updates the nodes
that see a difference. What a graph is kept under only decides how few those are.
"""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from .device import Graph, Node
from .frame import Frame
from .segments import LONGEST_ROUTE, LoadedLaunch, Route, Segment, with_counters

# The driver takes some kilobytes for each node. A routine's graphs together have at most this many.
_MOST_NODES = 2 * LONGEST_ROUTE
# What a graph costs besides its nodes, counted in nodes.
_GRAPH_NODES = 64

MakeGraph = Callable[[Sequence[Node]], Graph]


class Replays:
    """A routine's graphs. The one that was used longest ago is the first to go."""

    def __init__(self, make_graph: MakeGraph) -> None:
        self._make_graph = make_graph
        self._kept: dict[Hashable, _Replay] = {}

    def run(self, segment: Segment, frame: Frame) -> None:
        sizes, variables = frame.sizes, frame.variables
        if (route := segment.route(sizes, variables)) is None:
            return segment.launch_each(frame.addresses, sizes, variables)
        key, values = (route, frame.key), segment.names.values(sizes, variables)
        # It is out of the cache meanwhile, so one whose update fails half way is never used again.
        replay = self._kept.pop(key, None)
        if replay is None or not replay.update(frame, values):
            replay = None
            self._make_room(len(route.visits))
            replay = _Replay(self._make_graph, segment, route, frame, values)
        if replay.graph:
            replay.graph.launch()
        self._kept[key] = replay

    def _make_room(self, nodes: int) -> None:
        total = nodes + sum(each.weight for each in self._kept.values())
        while total > _MOST_NODES:
            total -= self._kept.pop(next(iter(self._kept))).weight


class _Replay:
    def __init__(
        self,
        make_graph: MakeGraph,
        segment: Segment,
        route: Route,
        frame: Frame,
        values: tuple[int, ...],
    ) -> None:
        self.weight = len(route.visits) + _GRAPH_NODES
        self._names, self._visits = segment.names, route.visits
        self._ports, self._others, self._values = frame.ports, frame.others, values
        self._numbers: dict[LoadedLaunch, list[tuple[int, int | None]]] = defaultdict(list)
        """For each launch, its visits and their nodes. A visit without blocks has no node."""
        self._uses: dict[int, list[tuple[int, array[int], int]]] = defaultdict(list)
        """For each buffer, the nodes that point into it: their parameters, and which of these."""
        nodes, addresses = list[Node](), frame.addresses
        for visit, (launch, _) in enumerate(route.visits):
            blocks, parameters = self._evaluate(visit, addresses, frame)
            self._numbers[launch].append((visit, len(nodes) if blocks else None))
            if blocks:
                for position, buffer in enumerate(launch.buffers):
                    self._uses[buffer % len(addresses)].append((len(nodes), parameters, position))
                nodes.append(Node(launch.launcher, blocks, launch.threads, parameters))
        self._blocks = [node.blocks for node in nodes]
        self._parameters = [node.parameters for node in nodes]
        self.graph = make_graph(nodes) if nodes else None

    def _evaluate(self, visit: int, addresses: list[int], frame: Frame) -> tuple[int, array[int]]:
        launch, counters = self._visits[visit]
        variables = with_counters(frame.variables, counters)
        blocks, parameters = launch.at(addresses, frame.sizes, variables)
        return blocks, array("q", parameters)

    def update(self, frame: Frame, values: tuple[int, ...]) -> bool:
        """Make the graph right for this frame. `False` if that needs other nodes."""
        stale: set[int] = set()
        if frame.ports != self._ports:
            self._move(0, self._ports, frame.ports, stale)
            self._ports = frame.ports
        if frame.others is not self._others:
            self._move(len(frame.ports), self._others, frame.others, stale)
            self._others = frame.others
        if values != self._values:
            if not self._resize(frame, self._affected(values), stale):
                return False
            self._values = values
        if self.graph:
            for node in stale:
                self.graph.update(node, self._blocks[node])
        return True

    def _move(self, first: int, old: Sequence[int], new: Sequence[int], stale: set[int]) -> None:
        """`old` and `new` are addresses of the buffers from `first` on."""
        for n, address in enumerate(new):
            if shift := address - old[n]:
                for node, parameters, position in self._uses[first + n]:
                    parameters[position] += shift
                    stale.add(node)

    def _affected(self, values: tuple[int, ...]) -> list[LoadedLaunch]:
        symbols, variables = (
            {name for name, _ in new.items() - old.items()}
            for new, old in zip(*map(self._names.named, (values, self._values)), strict=True)
        )
        return [
            launch
            for launch in self._numbers
            if not symbols.isdisjoint(launch.names.symbols)
            or not variables.isdisjoint(launch.names.variables)
        ]

    def _resize(self, frame: Frame, launches: Iterable[LoadedLaunch], stale: set[int]) -> bool:
        addresses = frame.addresses
        for launch in launches:
            for visit, node in self._numbers[launch]:
                blocks, parameters = self._evaluate(visit, addresses, frame)
                if (node is None) != (blocks == 0):
                    return False
                if node is None:
                    continue
                if blocks != self._blocks[node] or parameters != self._parameters[node]:
                    self._blocks[node] = blocks
                    self._parameters[node][:] = parameters
                    stale.add(node)
        return True
