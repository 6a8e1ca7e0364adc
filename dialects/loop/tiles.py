"""Operations that make tiles and move elements within them."""

from __future__ import annotations

from typing import Self

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from ..core.attributes import Int, Ints, SizeAttr, Word
from ..core.operation import Op, require
from ..core.sizes.expr_syntax import parse_with_operands
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import is_tile, spec_of, tile_shape, tile_type
from ..scalar import functions
from .indexing import Indexed


@irdl_op_definition
class IndexOp(Indexed):
    """The value of an expression, which may depend on `row` and `lane`, as i32 or i64.

    %j = loop.index %tile * 16 + lane : vector<1x16xi32>
    """

    name = "loop.index"
    inputs = var_operand_def()
    value = prop_def(SizeAttr)
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        self.verify_indices([self.value.data], also=["row", "lane"])
        is_index = is_tile(self.result) and spec_of(self.result).dtype in (DType.I32, DType.I64)
        require(is_index, "the result must be i32 or i64")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.show(printer, self.value.data)}")
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        indices: list[SSAValue] = []
        value = parse_with_operands(parser, indices)
        return cls.parse_tail(parser, indices, value=value)


class TileOp(Op):
    """A function of one tile."""

    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def shape(self, rows: int, lanes: int) -> tuple[int, int]:
        """The result's shape, given the operand's."""
        raise NotImplementedError

    def evaluate(self, tile: Array) -> Array:
        """The meaning, on a two-dimensional array."""
        raise NotImplementedError

    def verify_(self) -> None:
        require(is_tile(self.input) and is_tile(self.result), "expected scalars or tiles")
        expected = tile_type(Spec(self.shape(*tile_shape(self.input)), spec_of(self.input).dtype))
        require(self.result.type == expected, f"the result type must be {expected}")


@irdl_op_definition
class BroadcastOp(TileOp):
    """Repeat a single row or lane.

    %zeros = loop.broadcast %zero : vector<6x16xf32>
    """

    name = "loop.broadcast"

    def shape(self, rows: int, lanes: int) -> tuple[int, int]:
        to_rows, to_lanes = tile_shape(self.result)
        return to_rows if rows == 1 else rows, to_lanes if lanes == 1 else lanes

    def evaluate(self, tile: Array) -> Array:
        return np.broadcast_to(tile, tile_shape(self.result))


@irdl_op_definition
class ShuffleOp(TileOp):
    """Pick lanes, the same ones from every row.

    %pairs = loop.shuffle %t, lanes = [0, 0, 1, 1] : vector<1x4xf32>
    """

    name = "loop.shuffle"
    lanes = prop_def(Ints)

    def shape(self, rows: int, lanes: int) -> tuple[int, int]:
        picked = self.lanes.data
        require(
            picked and all(0 <= lane < lanes for lane in picked), f"expected lanes below {lanes}"
        )
        return rows, len(picked)

    def evaluate(self, tile: Array) -> Array:
        return tile[:, list(self.lanes.data)]


@irdl_op_definition
class ReshapeOp(TileOp):
    """The same elements in the same order, in rows of another length.

    %wide = loop.reshape %runs : vector<2x16xf32>
    """

    name = "loop.reshape"

    def shape(self, rows: int, lanes: int) -> tuple[int, int]:
        to_rows = tile_shape(self.result)[0]
        return (to_rows, rows * lanes // to_rows) if rows * lanes % to_rows == 0 else (rows, lanes)

    def evaluate(self, tile: Array) -> Array:
        return tile.reshape(tile_shape(self.result))


@irdl_op_definition
class TransposeOp(TileOp):
    """Exchange rows and lanes.

    %t = loop.transpose %tile : vector<8x16xf32>
    """

    name = "loop.transpose"

    def shape(self, rows: int, lanes: int) -> tuple[int, int]:
        return lanes, rows

    def evaluate(self, tile: Array) -> Array:
        return tile.T


@irdl_op_definition
class ApproximateOp(TileOp):
    """A GPU's one instruction for `exp2` or `reciprocal` of f32. It is within 2 units in the last
    place, and takes denormal operands and results for 0.

    %y = loop.approximate %x, function = exp2 : vector<2x16xf32>
    """

    name = "loop.approximate"
    function = prop_def(Word)

    def shape(self, rows: int, lanes: int) -> tuple[int, int]:
        is_known = self.function.data in ("exp2", "reciprocal")
        require(
            is_known and spec_of(self.input).dtype is DType.F32,
            "expected exp2 or reciprocal of f32",
        )
        return rows, lanes

    def evaluate(self, tile: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.exp2(tile) if self.function.data == "exp2" else np.reciprocal(tile)


@irdl_op_definition
class ReduceOp(TileOp):
    """Combine the rows (axis 0) or the lanes (axis 1), in an order that the target fixes.

    %sums = loop.reduce %tile, combiner = add, axis = 1 : vector<4x1xf32>
    """

    name = "loop.reduce"
    combiner = prop_def(Word)
    axis = prop_def(Int)

    def shape(self, rows: int, lanes: int) -> tuple[int, int]:
        functions.check_combiner(self.combiner.data, spec_of(self.input).dtype)
        require(self.axis.data in (0, 1), "the axis must be 0 or 1")
        return (rows, 1) if self.axis.data else (1, lanes)

    def evaluate(self, tile: Array) -> Array:
        return functions.reduce(self.combiner.data, tile, [self.axis.data], keepdims=True)
