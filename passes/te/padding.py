"""When padding under a window is stored, and in which layout.

A padded tensor that is inlined into a convolution or a pool puts guards into the innermost loop.
If the lanes run along the channels and each result reads only its own, peeling the loops at the
edges removes the guards. Otherwise the padded tensor stays a stage, with its border as a halo:

- A dense convolution's tiles are too large to be copied for each edge.
- With the channels first, the lanes run along the window. At an edge, every place in the window
  would then be a gather.

In the second case the halo lies as the results do, so that neither needs transposing again.
"""

from __future__ import annotations

from collections.abc import Mapping

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Shape, Size
from ...dialects.scalar import terms
from ...dialects.scalar.terms import Load, Source
from ...dialects.te import Kernel, Stage
from ..analysis.accesses import in_memory_order, is_window, stores_of

# Rows this short leave much of a vector empty. Lanes along the longest axis are then faster, even
# though the padding and the results are transposed.
SHORT_ROW = 8


def would_guard_a_tile(
    stage: Stage, reader: Stage, at: Shape, producers: Mapping[Source, Stage]
) -> bool:
    """Whether a stage has guards that peeling cannot remove, if it is inlined at this index."""
    if all(len(expr.variables(index)) < 2 for index in at) or not _has_guard(stage):
        return False
    if _is_shared(at, reader):
        return True
    if any(atom.args and atom.variables for index in at for atom in expr.atoms_of(index)):
        return False  # A reshape mixes the axes, and reads each element once.
    windows = {axis for axis, index in zip(stage.axes, at, strict=True) if is_window(index, reader)}
    return _is_contiguous_along(stage, windows, producers)


def lay_out_padding(kernel: Kernel) -> None:
    """Order the axes of each stored halo whose channels are read one by one."""
    if not any(stage.combiner for stage in kernel.stages):
        return
    for stage, reads in kernel.reads().items():
        if len(reads) != 1 or stage.combiner or kernel.outputs_of(stage):
            continue
        ((reader, load),) = reads
        is_halo = any(is_window(index, reader) for index in load.index) and _has_guard(stage)
        if is_halo and not _is_shared(load.index, reader) and not _sums_channels(load, reader):
            order = _order_of_lanes(reader, kernel)
            places = [_place(index, order) for index in load.index]
            _permute(stage, reader, load, sorted(range(len(places)), key=places.__getitem__))


def _is_shared(at: Shape, reader: Stage) -> bool:
    """Whether steps along an axis of the reader keep the index, as a convolution's filters do.

    With groups, the index has that axis only in a floordiv.
    """
    atoms = [atom for index in at for monomial in expr.terms_of(index) for atom in monomial]
    used = {name for atom in atoms if atom.kind != "floordiv" for name in atom.variables}
    return any(size != 1 and axis not in used for axis, size in reader.all_axes.items())


def _sums_channels(load: Load, reader: Stage) -> bool:
    used = map(expr.variables, load.index)
    return any(axes and axes.isdisjoint(reader.axes) for axes in used)


def _order_of_lanes(stage: Stage, kernel: Kernel) -> list[str]:
    """A reduction's kept axes, with the best one for the lanes last."""
    order = _order_of_results(stage, kernel)
    if expr.hint(stage.axes[order[-1]]) > SHORT_ROW:
        return order
    least = {axis: size if isinstance(size, int) else 1 for axis, size in stage.axes.items()}
    return sorted(order, key=least.__getitem__)


def _place(index: Size, order: list[str]) -> int:
    return max((order.index(axis) for axis in expr.variables(index) if axis in order), default=-1)


def _order_of_results(stage: Stage, kernel: Kernel) -> list[str]:
    """A reduction's axes, in the order in which its results are stored after their epilogue."""
    if kernel.outputs_of(stage) or not (reads := kernel.reads()[stage]):
        return in_memory_order(stage.axes, stores_of(stage, kernel)[0])
    reader, load = reads[0]
    order = in_memory_order(reader.axes, stores_of(reader, kernel)[0])
    places = {axis: _place(i, order) for axis, i in zip(stage.axes, load.index, strict=True)}
    return sorted(places, key=places.__getitem__)


def _has_guard(stage: Stage) -> bool:
    return any(isinstance(term, terms.Guard) for term in terms.in_order(stage.values))


def _is_contiguous_along(stage: Stage, axes: set[str], producers: Mapping[Source, Stage]) -> bool:
    """Whether one of the axes is the innermost of the tensor that the stage is made from."""
    while axes and (loads := stage.loads()):
        load = max(loads, key=lambda each: expr.hint(each.source.spec.size))
        moves = [not axes.isdisjoint(expr.variables(index)) for index in load.index]
        producer = producers.get(load.source)
        if producer is None or producer.combiner:
            long = [each for each, size in zip(moves, load.source.shape, strict=True) if size != 1]
            return bool(long) and long[-1]
        stage, axes = producer, {axis for axis, m in zip(producer.axes, moves, strict=True) if m}
    return False


def _permute(stage: Stage, reader: Stage, load: Load, perm: list[int]) -> None:
    axes = list(stage.axes.items())
    stage.axes = dict(axes[position] for position in perm)
    shape, old = tuple(stage.axes.values()), load.source
    stage.results = [Source(old.spec._replace(shape=shape), old.name)]
    index = tuple(load.index[position] for position in perm)
    moved = terms.load(stage.results[0], index, load.operands)
    reader.values = terms.replaced(reader.values, {load: moved})
