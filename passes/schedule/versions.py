"""Making a kernel's calls choose between its versions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region

from ...dialects import graph, te
from ...dialects.core import program
from ...dialects.core.linking import operations
from ...dialects.core.operation import Definition
from ...dialects.te.convert import reread
from ..rewriting.in_place import in_place
from ..rewriting.kernels import Names, add_kernel, call_before, call_sites, storage_of
from .primitives.nest import Version


def add_versions(module: ModuleOp, versioned: Mapping[str, Sequence[Version]]) -> None:
    """`versioned` has the versions of some kernels, by name."""
    if not versioned:
        return
    names, sites, can_branch = Names(module), call_sites(module), branch_test()
    free = {name: list(filter(can_branch, sites[name])) for name in versioned}
    for name, calls in free.items():
        general = program.definitions(module)[name] if calls else None
        for version in _distinct(versioned[name], general) if general else ():
            version.kernel.name = names.fresh(f"{name}_")
            add_kernel(module, version.kernel)
            for call in calls:
                _branch(call, version)


def branch_test() -> Callable[[graph.CallOp], bool]:
    """Tells whether a call can choose between versions, for as long as no call moves."""
    held = cache(_held_by_updates)
    # In a scan, a branch would keep the weights from being packed before the steps.
    return lambda call: (
        not (isinstance(call.parent_op(), graph.ScanOp) or call in held(call.parent))
    )


def _distinct(versions: Sequence[Version], general: Definition) -> list[Version]:
    """Without each that is like the next, which then takes its calls too."""
    assert isinstance(general, te.KernelOp)
    texts = [repr(reread(each)) for each in (*(v.kernel for v in versions), general.peek())]
    sizes = [*(version.size for version in versions), None]
    return [
        version
        for n, version in enumerate(versions)
        if texts[n] != texts[n + 1] or sizes[n + 1] not in (version.size, None)
    ]


def _held_by_updates(block: Block) -> set[Operation]:
    """What writes in place, and all between an update and its kernel, which no branch may part."""
    held, awaited = set[Operation](), set[object]()
    for op in reversed(operations(block)):
        if isinstance(op, graph.UpdateSliceOp) and in_place(op):
            awaited.add(storage_of(op.update).owner)
        if awaited or in_place(op):
            held.add(op)
        awaited.discard(op)
    return held


def _branch(call: graph.CallOp, version: Version) -> None:
    """The call moves to the second branch."""
    regions = [Region(Block()), Region(Block())]
    choice = graph.IfOp.make([], call.result_types, regions, low=version.size, high=version.below)
    graph.Builder(call).insert(choice)
    for old, new in zip(call.results, choice.results, strict=True):
        old.replace_all_uses_with(new)
        new.name_hint, old.name_hint = old.name_hint, None
    short = call_before(call, version.kernel, call.operands)
    for region, each in zip(regions, (short, call), strict=True):
        each.detach()
        region.block.add_op(each)
        graph.Builder(region.block, call.location).insert(graph.YieldOp.make(each.results))
