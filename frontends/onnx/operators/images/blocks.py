"""Moving blocks between space and channels."""

from __future__ import annotations

from .....dialects.graph import Tensor
from .....errors import BrazeError
from ....common.images import layers
from ...builder import NodeBuilder
from ...table import operator
from ..checks import choice


@operator("DepthToSpace")
def depth_to_space(b: NodeBuilder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    channels_inside = _check_blocks(x, blocksize, mode)
    if x.shape[1] % blocksize**2 != 0:
        raise BrazeError(f"the channels of {x.spec} do not make blocks of {blocksize}")
    groups = 1 if channels_inside else x.shape[1] // blocksize**2
    return layers.depth_to_space(x, [blocksize] * 2, groups)


@operator("SpaceToDepth")
def space_to_depth(b: NodeBuilder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    channels_inside = _check_blocks(x, blocksize, mode)
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    apart = b.reshape(x, [batch, channels, rows, blocksize, columns, blocksize])
    moved = b.transpose(apart, [0, 3, 5, 1, 2, 4] if channels_inside else [0, 1, 3, 5, 2, 4])
    return b.reshape(moved, [batch, channels * blocksize**2, rows, columns])


def _check_blocks(x: Tensor, blocksize: int, mode: str) -> bool:
    """Whether the channels of one position in a block are next to each other."""
    if x.rank != 4 or blocksize < 1:
        raise BrazeError(f"expected four axes and a positive blocksize, not {x.spec}, {blocksize}")
    return choice("mode", mode, {"DCR": True, "CRD": False})
