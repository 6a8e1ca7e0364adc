"""State of which a call changes a few elements, as a cache of fixed size.

Writing them in place would lose the old state if the call then failed. So the session keeps two
buffers, and each call works on the one that is a call behind. It first catches up, from a journal
of the last call's write:

    %next = graph.scatter %cache, %at, %rows

becomes

    %now = graph.scatter %cache, %last_at, %last_rows
    %next = graph.scatter %now, %at, %rows

and `%at` and `%rows` are returned, to be the next call's `%last_at` and `%last_rows`. The journal
has an open size, which is 0 when there is nothing to catch up with.
"""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from ....dialects.core import state
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.core.types.state import Kind
from ....dialects.core.types.values import broadcast_shapes, spec_of
from ....dialects.graph import Builder, ReshapeOp, ScatterOp, Tensor, UpdateSliceOp
from ...rewriting.rules import erase_if_unused
from .ports import Ports, origin

# The journal costs about three small kernels. A smaller state is written whole in less time.
_MIN_BYTES = 16 * 1024
# Each write is made twice, and once more into the journal.
_MAX_SHARE = 1 / 4


def update_in_place(ports: Ports) -> None:
    """A state that is returned as it came needs no journal, and no second buffer."""
    journal = _Journal(ports)
    for entry in ports.replaced_whole():
        if origin(ports.result(entry)) is ports.argument(entry):
            returned = ports.result(entry).owner
            ports.return_in_place(entry, ports.argument(entry), Kind.KEEP)
            erase_if_unused([returned] if isinstance(returned, Operation) else [])
        if (op := _write(ports, entry)) is None:
            continue
        old = ports.argument(entry)
        uses = list(old.uses)
        assert ports.block.first_op is not None
        b = Builder(ports.block.first_op, op.location)
        behind = b.reshape(b.tensor(old), op.spec.shape)
        now = b.reshape(journal.repeat(behind, op), spec_of(old).shape)
        for use in uses:
            use.operation.operands[use.index] = now.value
        ports.return_in_place(entry, ports.result(entry), Kind.UPDATE)


def _write(ports: Ports, entry: state.Entry) -> ScatterOp | UpdateSliceOp | None:
    """The one operation that makes the state's output of its input, if it is worth a journal."""
    old, new = ports.argument(entry), ports.result(entry)
    op = _unshaped(new).owner
    if not isinstance(op, ScatterOp | UpdateSliceOp) or _unshaped(op.input) is not old:
        return None
    box = broadcast_shapes([spec_of(each).shape for each in op.operands[1:]])
    sizes = (*box, *op.spec.shape, *op.options.get("starts", ()))
    if spec_of(new) != spec_of(old) or not expr.symbols(*sizes).isdisjoint(ports.data_sizes):
        return None
    # An open size of the write is taken as 1, as in decoding, unless the state has it too.
    few = dict.fromkeys(expr.symbols(*box) - expr.symbols(*op.spec.shape), 1)
    written = expr.hint(expr.substitute(expr.product(box), few, of_symbols=True))
    is_small = written <= _MAX_SHARE * expr.hint(op.spec.size)
    return op if is_small and expr.hint(op.spec.nbytes) >= _MIN_BYTES else None


def _unshaped(value: SSAValue) -> SSAValue:
    while isinstance(op := (value := origin(value)).owner, ReshapeOp):
        value = op.input
    return value


class _Journal:
    """States that are written at the same places share that part of it."""

    def __init__(self, ports: Ports) -> None:
        self._ports = ports
        self._sizes: dict[Size, Size] = {}
        self._kept: dict[tuple[SSAValue, Shape], SSAValue] = {}

    def repeat(self, x: Tensor, op: ScatterOp | UpdateSliceOp) -> Tensor:
        """`x`, with what `op` wrote in the last call."""
        return self._scatter(x, op) if isinstance(op, ScatterOp) else self._update_slice(x, op)

    def _scatter(self, x: Tensor, op: ScatterOp) -> Tensor:
        box = broadcast_shapes([spec_of(each).shape for each in (op.indices, op.updates)])
        last = self._last_box(box, x.shape, op.axis.data)
        operands: list[Tensor] = []
        for value in (op.indices, op.updates):
            axes = zip(spec_of(value).shape, box, last, strict=True)
            operands.append(
                self._keep(x, value, tuple(n if own == all_ else 1 for own, all_, n in axes))
            )
        return x.builder.build(ScatterOp, x, *operands, **op.options)

    def _update_slice(self, x: Tensor, op: UpdateSliceOp) -> Tensor:
        box, b = spec_of(op.update).shape, Builder(op)
        axis = next(n for n in range(x.rank) if box[n] != x.shape[n])
        axes: tuple[int, ...] = op.options.get("axes") or ()
        moves = dict(zip(axes, map(b.tensor, op.positions), strict=True))
        starts: list[Size | Tensor] = []
        for number, start in enumerate(op.starts.data):
            if number not in moves and isinstance(start, int):
                starts.append(start)
                continue
            at = moves[number] if start == 0 else b.sizes([start], ()) + moves.get(number, 0)
            starts.append(self._keep(x, at.value, ()))
        update = self._keep(x, op.update, self._last_box(box, x.shape, axis))
        return x.builder.update_slice(x, update, starts)

    def _last_box(self, box: Shape, whole: Shape, axis: int) -> Shape:
        """The last call's sizes need names of their own. So does `axis`, to be 0 at first."""
        last: list[Size] = []
        for number, size in enumerate(box):
            is_lasting = number != axis and (isinstance(size, int) or size == whole[number])
            if not is_lasting and size not in self._sizes:
                self._sizes[size] = self._ports.new_size("written")
            last.append(size if is_lasting else self._sizes[size])
        return tuple(last)

    def _keep(self, x: Tensor, value: SSAValue, shape: Shape) -> Tensor:
        """What `value` was in the last call."""
        if (value, shape) not in self._kept:
            name, spec = f"journal.{len(self._kept)}", spec_of(value)._replace(shape=shape)
            self._kept[value, shape] = self._ports.add(name, Kind.JOURNAL, spec, value)
        return x.builder.tensor(self._kept[value, shape])
