"""What a pass is."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.core import program
from ...dialects.core.sizes.likely import assuming


@dataclass(frozen=True)
class Pass(ModulePass):
    """A frozen dataclass whose fields are its options. `name` is its flag in `opt-tool`."""

    needs_target: ClassVar[bool] = False
    """If so, a module that names no target is given one first."""
    assumes_finite: ClassVar[bool] = False
    """If so, `--check-each` lets it change what comes of an infinity or a NaN in the inputs."""
    moves_rounding: ClassVar[bool] = False
    """If so, it approximates where a GPU rounds to bf16 or tf32: it has other values rounded."""
    approximates: ClassVar[bool] = False
    """If so, it changes results on purpose, and `--check-each` goes on from what it leaves."""
    _function: ClassVar[Callable[..., object] | None] = None
    """What a decorator made the pass of. A message about the pass gives its line."""

    @abstractmethod
    def run(self, module: ModuleOp) -> None:
        """Change the module in place."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with assuming(program.typical_sizes(op)):
            self.run(op)
