"""What a module in memory is known by, in the place of a file's name and stamp."""

from __future__ import annotations

import hashlib
from io import StringIO

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.text.printer import BrazePrinter
from ...dialects.core.types.file_span import FileSpan
from ...dialects.core.types.literal import Literal


class _HashingPrinter(BrazePrinter):
    def take_literal(self, literal: Literal) -> None:
        """Data is hashed as it lies. Data in a file is not read: the entry checks that file."""
        source = literal.source
        data = repr(source).encode() if isinstance(source, FileSpan) else source.view(np.uint8).data
        self.print_string(hashlib.sha256(data).hexdigest())


def digest_of(module: ModuleOp) -> str:
    _HashingPrinter(text := StringIO(), locations=True).print_op(module)
    return hashlib.sha256(text.getvalue().encode(errors="surrogatepass")).hexdigest()
