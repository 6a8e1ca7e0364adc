"""What a module in memory is known by, in the place of a file's name and stamp."""

from __future__ import annotations

import hashlib

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.text import print_ir
from ...dialects.core.types.literal import INLINE_ELEMENTS, LiteralAttr


def digest_of(module: ModuleOp) -> str:
    """Large constants are hashed as they lie, since their text would be twice their size."""
    text = print_ir(module, locations=True, elide_above=INLINE_ELEMENTS)
    digest = hashlib.sha256(text.encode(errors="surrogatepass"))
    for op in module.walk():
        if isinstance(value := op.properties.get("value"), LiteralAttr):
            digest.update(value.data.array.view(np.uint8).data)
    return digest.hexdigest()
