"""A matrix times one vector or a few, as in a recurrent layer's step or a decoder's projections.

Each weight is used only a few times, so nothing passes through shared memory. What counts is that
all the loads of weights start at once, on the whole GPU. A group of threads shares the sum of a few
results. Each thread takes every n-th piece of the reduced axis, and shuffles add up their parts.

    te.for j rows 2 threads 4 parallel {          a group has 2 columns, and a block 4 groups
      te.for k lanes 4 threads 32 unroll 6 {      a thread loads 2 by 4 weights, 6 times over
        te.run %product }
      te.run %epilogue }

Constant weights are packed in that order, so what a thread loads in one step lies together, next
to its neighbour's. Narrow ones stay narrow. All the sums of a nest, such as the gates of an LSTM,
stay in one group, so the arithmetic that joins them needs no other kernel. Where both factors are
integers with a scale for each block, a thread takes whole blocks and sums them as integers.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.targets import GPU_VECTOR_BYTES, WARP_THREADS
from ....dialects.te import Loop, Stage
from ....passes.analysis import CostModel, Nest, factored, factors, loads_of, stored_parts, work
from ....passes.schedule import Operand
from .spreading import (
    BLOCK_THREADS,
    MAX_TILE_COST,
    Context,
    Share,
    bound,
    ordered,
    spread,
    store_order,
    threads_for,
    vector_lanes,
)

# A shorter sum is not worth sharing among threads.
MIN_DEPTH = 16
# The 32-bit registers of a thread for its sums, and for the weights that it has asked for.
MAX_ACCUMULATORS, LOADING_REGISTERS = 64, 32
MAX_UNROLL = 8
# A thread can take whole blocks of integers of these lengths.
BLOCK_LENGTHS = (16, 32, 64, 128)
# The cycles from a load to its value, and from a store in shared memory to the end of a barrier.
LOAD_LATENCY, BARRIER_LATENCY = 500, 100
# A multiprocessor starts this many warps' instructions in a cycle, and holds this many threads.
SCHEDULERS, RESIDENT_THREADS = 4, 1024


class Sum(NamedTuple):
    """One sum of a nest."""

    stage: Stage
    vector: Term
    matrix: Term


class Shape(NamedTuple):
    """A nest's kept axes that only the vectors have, those of the matrix, and its sums."""

    vectors: dict[str, int]
    columns: dict[str, int]
    products: list[Sum]


class ThreadTile(NamedTuple):
    """What a thread takes in one step, and how many threads share a sum."""

    vectors: int
    columns: int
    lanes: int
    parts: int


def matrix_vector_shape(nest: Nest, context: Context) -> Shape | None:
    """If all the nest's sums are products, with matrices that can be read along their depth."""
    kept = store_order(nest.head, context.extents(nest.axes), context.s.kernel)
    products: list[Sum] = []
    for stage in nest.reductions:
        if not (pair := factors(stage)):
            return None
        vector, matrix = sorted(pair, key=lambda factor: _footprint(factor, stage, context))
        products.append(Sum(stage, vector, matrix))
    heaviest = max(products, key=lambda product: work(product.stage))
    along = terms.free_variables([heaviest.matrix])
    columns = {axis: extent for axis, extent in kept.items() if axis in along}
    is_deep = math.prod(context.extents(heaviest.stage.reduced).values()) >= MIN_DEPTH
    if not (columns and is_deep and all(_lies_along_depth(each, context) for each in products)):
        return None
    return Shape({axis: n for axis, n in kept.items() if axis not in along}, columns, products)


def has_few_vectors(shape: Shape, context: Context) -> bool:
    total = sum(work(product.stage) for product in shape.products)
    vectors = math.prod(shape.vectors.values())
    return context.costs.has_few_vectors(vectors, total, len(shape.products))


def schedule_matrix_vector(nest: Nest, shape: Shape, context: Context) -> None:
    s, estimate = context.s, _Estimate(nest, shape, context)
    tiling = min(estimate.tilings(), key=estimate.cycles)
    # Groups that read the same weights are neighbours, and so share them in their block's cache.
    tiles = _tiles(shape, tiling)
    steps = {a: math.ceil(n / tiles.get(a, 1)) for a, n in (shape.columns | shape.vectors).items()}
    threads = threads_for(math.prod(steps.values()) * tiling.parts, nest.axes, context)
    groups = spread(steps, max(threads // tiling.parts, 1))
    shares = [Share(axis, count, tiles.get(axis, 1), has_rows=True) for axis, count, *_ in groups]
    s.reorder(*bound(s, nest.head, shares))
    products = {product.stage: product for product in shape.products}
    for stages in nest.alike_reductions:
        _share_sums([products[stage] for stage in stages], tiling, estimate, context)


def _share_sums(
    products: list[Sum], tiling: ThreadTile, estimate: _Estimate, context: Context
) -> None:
    """Give sums with the same reduced axes one nest of loops, and pack their weights."""
    s, reduced = context.s, _depth_order(products[0], context)
    block = _integer_block(products[0]) if estimate.is_in_blocks else None
    length = reduced.pop(block) if block else 1
    shares = spread(reduced, tiling.parts, 1 if block else tiling.lanes)
    nests: list[list[Loop]] = []
    weights = [(product.stage, part) for product in products for part in _weights(product, context)]
    summing = {product.stage: product.stage for product in products}
    for stage in summing:
        nests.append(bound(s, stage, shares))
        if block:
            (inner,) = bound(s, stage, [Share(block, 1, min(length, GPU_VECTOR_BYTES))])
            s.reorder(*nests[-1], inner)
            s.unroll(inner, min(math.ceil(length / inner.step), MAX_UNROLL))
            summing[stage] = s.factor(stage)
        else:
            s.reorder(*nests[-1])
    left = estimate.unrolling(tiling)
    for loop, share in reversed(list(zip(s.join_nests(nests), shares, strict=True))):
        times = max(min(math.ceil(reduced[share.axis] / share.step / share.threads), left), 1)
        s.unroll(loop, times)
        left //= times
    for stage, part in weights:
        is_summed = block in terms.free_variables([part])
        s.pack(Operand(summing[stage] if is_summed else stage, part), None)


def _integer_block(product: Sum) -> str | None:
    """The axis of a block of integers with one scale, which a thread sums before it scales them."""
    *outer, (axis, size) = product.stage.reduced.items()
    parts = factored(product.stage, axis) if outer and isinstance(size, int) else None
    is_block = parts and parts[0].values[0].dtype.is_integer and size in BLOCK_LENGTHS
    return axis if is_block and product.matrix.dtype.is_float else None


def _footprint(factor: Term, stage: Stage, context: Context) -> tuple[int, bool]:
    used = terms.free_variables([factor])
    sizes = [size for axis, size in stage.all_axes.items() if axis in used]
    # An open number of vectors may well be 1.
    elements = math.prod(size for size in sizes if isinstance(size, int))
    return elements, _is_constant(factor, context)


def _is_constant(factor: Term, context: Context) -> bool:
    """Whether `@init` can compute it, where open sizes have no value."""
    used = [each for term in terms.in_order([factor]) for each in terms.expressions(term)]
    loads = terms.loads([factor])
    is_known = all(load.source in context.s.constants for load in loads)
    return bool(loads) and is_known and not expr.symbols(*used)


def _weights(product: Sum, context: Context) -> list[Term]:
    """The parts of the matrix to pack, if it is constant."""
    stage, used = product.stage, terms.free_variables([product.matrix])
    sizes = [size for axis, size in stage.all_axes.items() if axis in used]
    if expr.symbols(*sizes) or not _is_constant(product.matrix, context):
        return []
    # A copy of overlapping windows would be larger than the weights are.
    stored = max(expr.hint(load.source.spec.size) for load in terms.loads([product.matrix]))
    if expr.hint(expr.product(sizes)) > stored:
        return []
    parts = stored_parts(product.matrix)
    return [part for part in parts if terms.free_variables([part]) & stage.reduced.keys()]


def _lies_along_depth(product: Sum, context: Context) -> bool:
    accesses = loads_of([product.matrix], product.stage.bounds())
    depth = [axis for axis, n in context.extents(product.stage.reduced).items() if n >= MIN_DEPTH]
    return bool(_weights(product, context)) or any(a.consecutive_axis(depth) for a in accesses)


def _depth_order(product: Sum, context: Context) -> dict[str, int]:
    """The reduced axes, as they lie in the factor that is not packed."""
    fixed = product.vector if _weights(product, context) else product.matrix
    accesses = loads_of([fixed], product.stage.bounds())
    reduced = context.extents(product.stage.reduced)
    return ordered(reduced, next((a for a in accesses if a.consecutive_axis([*reduced])), None))


def _tiles(shape: Shape, tiling: ThreadTile) -> dict[str, int]:
    sides = ((shape.columns, tiling.columns), (shape.vectors, tiling.vectors))
    return {_longest(side): size for side, size in sides if side}


def _longest(extents: dict[str, int]) -> str:
    return max(extents, key=lambda axis: extents[axis])


class _Estimate:
    """The cycles that a tiling takes: the busiest unit's, and the waits for loads on top."""

    def __init__(self, nest: Nest, shape: Shape, context: Context) -> None:
        self.shape, self.costs = shape, CostModel(context.s.target)
        heaviest = max(shape.products, key=lambda product: work(product.stage))
        self.sums = len(shape.products)
        self.depth = math.prod(context.extents(heaviest.stage.reduced).values())
        self.words = max(heaviest.matrix.dtype.itemsize // 4, 1)
        self.weight_bytes = min(map(terms.stored_bits, stored_parts(heaviest.matrix))) / 8
        self.vector_words: float = self.words
        self.decoding = terms.cost([heaviest.matrix])
        self.vector_loads = len(terms.loads([product.vector for product in shape.products]))
        self.epilogue = 0 if nest.head.combiner else terms.cost(nest.head.values)
        most = min(_most_lanes(product, context) for product in shape.products)
        self.lanes = [n for n in (4, 2, 1) if n <= most]
        blocks = {tuple(each.stage.reduced.items())[-1] for each in shape.products}
        self.is_in_blocks = len(blocks) == 1 and all(map(_integer_block, shape.products))
        if self.is_in_blocks:
            self.lanes, self.decoding = [expr.hint(blocks.pop()[1])], 2
            self.vector_words = 1 / 4

    def tilings(self) -> Iterator[ThreadTile]:
        vectors, columns = (max(side.values(), default=1) for side in self.shape[:2])
        even = (
            [math.ceil(vectors / math.ceil(vectors / n)) for n in (1, 2, 4, 8)] if vectors else [1]
        )
        for sizes in itertools.product(sorted(set(even)), (1, 2, 4, 8), self.lanes):
            rows, lanes = sizes[0] * sizes[1], sizes[2]
            fits = rows * self._partial_sums(lanes) * self.sums * self.words <= MAX_ACCUMULATORS
            fits &= (
                rows * (self.epilogue + lanes * self.sums * (1 + self.decoding)) <= MAX_TILE_COST
            )
            if (rows == 1 and lanes == self.lanes[-1]) or (fits and sizes[1] <= columns):
                parts = (1 << n for n in range(2, BLOCK_THREADS.bit_length()))
                yield from (ThreadTile(*sizes, n) for n in parts)

    def _partial_sums(self, lanes: int) -> int:
        return 1 if self.is_in_blocks else lanes

    def unrolling(self, tiling: ThreadTile) -> int:
        """The steps whose weights a thread asks for before it uses any."""
        step_bytes = self.sums * tiling.columns * tiling.lanes * self.weight_bytes
        return max(min(int(4 * LOADING_REGISTERS / step_bytes), MAX_UNROLL), 1)

    def cycles(self, tiling: ThreadTile) -> float:
        vectors, columns, lanes, parts = tiling
        machine = self.costs.machine
        passes = math.ceil(math.prod(self.shape.vectors.values()) / vectors)
        groups = passes * math.ceil(math.prod(self.shape.columns.values()) / columns)
        warps = math.ceil(groups * parts / WARP_THREADS / machine.workers)  # On a multiprocessor.
        steps, results = math.ceil(self.depth / parts / lanes), self.sums * vectors * columns
        weights = self.sums * columns * lanes
        piece = min(columns * lanes * self.weight_bytes, GPU_VECTOR_BYTES)
        loads = weights * self.weight_bytes / piece + vectors * self.vector_loads
        shuffles = results * (min(parts, WARP_THREADS).bit_length() - 1 + parts // WARP_THREADS)
        instructions = steps * (loads + weights * (vectors + self.decoding))
        instructions += (
            results * self._partial_sums(lanes) + 2 * shuffles + vectors * columns * self.epilogue
        )
        # The first cache gives each thread of a warp one word in a cycle, and so does a shuffle.
        words = (
            weights * self.weight_bytes / 4
            + vectors * self.vector_loads * lanes * self.vector_words
        )
        fetched = steps * weights * self.weight_bytes * warps * WARP_THREADS
        fetched *= max(32 / (piece * parts), 1)  # Memory moves in sectors.
        busy = max(
            # A warp alone waits for its own results about every other cycle.
            instructions * max(math.ceil(warps / SCHEDULERS), 2),
            warps * (steps * max(words, loads) + shuffles),
            fetched / machine.refetch_rate,
        )
        waits = math.ceil(steps / self.unrolling(tiling)) * LOAD_LATENCY
        waits += BARRIER_LATENCY if parts > WARP_THREADS else 0
        return busy + waits * max(warps * WARP_THREADS / RESIDENT_THREADS, 1) + instructions


def _most_lanes(product: Sum, context: Context) -> int:
    """Packed weights allow any number, so only what else the sum reads sets a limit."""
    stage = product.stage
    unpacked = [product.vector] if _weights(product, context) else [product.vector, product.matrix]
    reading = Stage.of(stage.axes, unpacked, reduced=stage.reduced)
    return vector_lanes([reading], _depth_order(product, context), context.s.kernel, 4)
