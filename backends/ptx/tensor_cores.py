"""The calls for `loop.mma`, and the inline PTX for `loop.mma_async`, which LLVM does not know."""

from __future__ import annotations

from collections.abc import Sequence

from ...dialects import loop
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dtypes import DType
from ...dialects.loop.matrices import panel_stride
from ...dialects.loop.memory import SWIZZLE_BYTES
from ...dialects.targets.instructions import Instruction
from ..llvm.builder import Builder
from ..llvm.indices import Indices
from ..llvm.tiles import Tile
from ..llvm.values import I64, Type, Value, constant, listed, poison
from .memory import Place, shared_address
from .words import Words

_TF32_BITS = 0xFFFFE000
# A descriptor holds addresses and strides in units of 16 bytes, in fields of 14 bits.
_UNIT_BITS, _FIELD = 4, 0x3FFF
_PANEL_FIELD, _ROWS_FIELD, _SWIZZLE_OF_128_BYTES = 16, 32, 1 << 62


def fields(code: Builder, types: Sequence[Type], call: str) -> list[Value]:
    """The results of a call that returns a structure. `{}` in its text stands for that type."""
    structure = Type(f"{{{listed(types)}}}")
    whole = code.emit(structure, call.replace("{}", str(structure), 1))
    return [code.pure(each, f"extractvalue {whole}, {n}") for n, each in enumerate(types)]


def intrinsic(
    code: Builder, types: Sequence[Type], name: str, given: Sequence[Value]
) -> list[Value]:
    return fields(code, types, code.declared_call(Type(f"{{{listed(types)}}}"), name, given))


def multiply(words: Words, row: Instruction, total: Tile, left: Tile, right: Tile) -> Tile:
    """One call has 2 by 2 of a thread's accumulators, and two words of each row of a fragment."""
    sums = [list(each) for each in total.rows]
    a, b = ([words.joined(each) for each in tile.rows] for tile in (left, right))
    for k in range(0, len(a[0]), 2):
        for i in range(0, len(a), 2):
            for j, column in enumerate(b):
                places = [(i + down, 2 * j + across) for down in (0, 1) for across in (0, 1)]
                operands = [a[i][k], a[i + 1][k], a[i][k + 1], a[i + 1][k + 1]], column[k : k + 2]
                step = _in_three_calls if row.precision == "tf32x3" else _call
                new = step(words.code, row, *operands, [sums[r][c] for r, c in places])
                for (r, c), value in zip(places, new, strict=True):
                    sums[r][c] = value
    return Tile(total.dtype, total.lanes, sums)


def _call(
    code: Builder, row: Instruction, a: list[Value], b: list[Value], sums: list[Value]
) -> list[Value]:
    given, pair = [*a, *b], Type("half", 2)
    if row.operands[0] is DType.F16:
        given = [code.pure(pair, f"bitcast {word} to {pair}") for word in given]
    return intrinsic(code, [each.type for each in sums], row.intrinsic, [*given, *sums])


def _in_three_calls(
    code: Builder, row: Instruction, a: list[Value], b: list[Value], sums: list[Value]
) -> list[Value]:
    """Also multiply what tf32 drops of each operand. The small products come first."""

    def dropped(word: Value) -> Value:
        kept = code.binary("and", word, _TF32_BITS)
        floats = [code.convert("bitcast", each, "float") for each in (word, kept)]
        return code.convert("bitcast", code.binary("fsub", *floats), "i32")

    for pair in ([*map(dropped, a)], b), (a, [*map(dropped, b)]), (a, b):
        sums = _call(code, row, *pair, sums)
    return sums


def multiply_async(
    words: Words, op: loop.MmaAsyncOp, at: Indices, total: Tile, left: Tile | Place, right: Place
) -> Tile:
    """A fence, an instruction for each step of the depth, and a commit."""
    code, row, depth = words.code, op.instruction, op.depth.data
    offsets = op.options.get("left_offset", 0), op.right_offset.data
    steps: list[tuple[list[Value], Value]] = []
    panels = [
        panel_stride(offset, rows, depth, row) or 0
        for offset, rows in zip(offsets, (row.rows, op.columns), strict=True)
    ]
    for k in range(0, depth, row.depth):
        if isinstance(left, Tile):
            top, bottom = (words.joined(each[k // 4 : (k + row.depth) // 4]) for each in left.rows)
            a = [top[0], bottom[0], top[1], bottom[1]]
        else:
            a = [_descriptor(at, left, offsets[0], k, panels[0])]
        steps.append((a, _descriptor(at, right, offsets[1], k, panels[1])))
    # Only 16-bit operands in shared memory say whether they are transposed.
    transposed = panels[isinstance(left, Tile) :] if row.operands[0].is_half else []
    tail = "".join(f", {int(bool(each))}" for each in transposed)
    sums = _in_hardware_order(total)
    # Sums that start at 0 need no values, as the first step can overwrite them.
    if is_fresh := all(each.number == 0 for each in sums):
        sums = [poison(each.type) for each in sums]
    # The fence names the registers, so that nothing which writes them can move below it.
    held = list(dict.fromkeys(w for a, _ in steps for w in a)) if isinstance(left, Tile) else []
    tied = _tied(code, "wgmma.fence.sync.aligned;", [*sums, *held], [])
    sums, fenced = tied[: len(sums)], dict(zip(held, tied[len(sums) :], strict=True))
    for step, (a, b) in enumerate(steps):
        names = [f"${2 * len(sums) + n}" for n in range(len(a) + 1)]
        first = names[0] if len(a) == 1 else f"{{{listed(names[:-1])}}}"
        results, adds = listed(f"${n}" for n in range(len(sums))), int(step > 0 or not is_fresh)
        name = f"wgmma.mma_async.sync.aligned.m{row.rows}n{op.columns}{row.intrinsic}"
        text = f"{name} {{{results}}}, {first}, {names[-1]}, {adds}, 1, 1{tail};"
        sums = _tied(code, text, sums, [*[fenced.get(each, each) for each in a], b])
    code.call("llvm.nvvm.wgmma.commit_group.sync.aligned", [])
    return _from_hardware_order(total, sums)


def wait_for_products(code: Builder, total: Tile, pending: int) -> Tile:
    """The last wait names the accumulators, so that nothing which reads them can move above it."""
    if pending:
        code.call("llvm.nvvm.wgmma.wait_group.sync.aligned", [constant(I64, pending)])
        return total
    sums = _tied(code, "wgmma.wait_group.sync.aligned 0;", _in_hardware_order(total), [])
    return _from_hardware_order(total, sums)


def _tied(code: Builder, text: str, changed: list[Value], read: list[Value]) -> list[Value]:
    """Inline PTX that changes some registers in place, and reads others."""
    letters = {"float": "f", "i32": "r", "i64": "l"}
    constraints = [f"={letters[each.type.element]}" for each in changed]
    constraints += [*map(str, range(len(changed))), *[letters[x.type.element] for x in read]]
    asm = f'asm sideeffect "{text}", "{",".join(constraints)},~{{memory}}"'
    call = f"call {{}} {asm}({listed([*changed, *read])}) convergent"
    return fields(code, [each.type for each in changed], call)


def _descriptor(at: Indices, place: Place, offset: Size, first_term: int, panel: int) -> Value:
    code, itemsize = at.code, place.dtype.itemsize
    start, moved = (expr.substitute(offset, {"row": 0, "lane": k}) for k in (0, first_term))
    base = code.binary("lshr", shared_address(code, place.pointer), _UNIT_BITS)
    units = code.convert("trunc", at.scalar(start * itemsize // (1 << _UNIT_BITS)), "i32")
    low = code.binary("add", code.binary("and", base, _FIELD), units)
    rest = expr.fixed(moved - start) * itemsize >> _UNIT_BITS
    rest |= max(panel * itemsize >> _UNIT_BITS, 1) << _PANEL_FIELD
    high = SWIZZLE_BYTES >> _UNIT_BITS << _ROWS_FIELD | _SWIZZLE_OF_128_BYTES
    return code.binary("or", code.convert("zext", code.binary("add", low, rest), "i64"), high)


def _in_hardware_order(total: Tile) -> list[Value]:
    return [
        x for lane in range(0, total.lanes, 2) for row in total.rows for x in row[lane : lane + 2]
    ]


def _from_hardware_order(like: Tile, sums: list[Value]) -> Tile:
    rows = [[x for n, x in enumerate(sums) if n // 2 % 2 == row] for row in (0, 1)]
    return Tile(like.dtype, like.lanes, rows)
