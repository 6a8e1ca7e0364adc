"""StableHLO and CHLO, as JAX prints them.

`reader.py` has jaxlib parse the text, and copies it into the plain records of `program.py`.
`importer.py` walks those, and calls a converter from `operators/` for each operation.
"""

from __future__ import annotations

from importlib.util import find_spec

from xdsl.dialects.builtin import ModuleOp

from ....errors import BrazeError


def import_stablehlo(text: str, file_name: str) -> ModuleOp:
    """A module of graph IR whose `@main` is the text's, with every call inlined."""
    if find_spec("jaxlib") is None:
        raise BrazeError(f"{file_name}: reading StableHLO needs jaxlib: pip install 'braze[jax]'")
    from .importer import import_text

    return import_text(text, file_name)
