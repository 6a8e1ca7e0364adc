"""Imported once by the process that workers are forked from, so that each starts at once."""

from contextlib import suppress
from importlib import import_module

import braze

from .engines import Braze, OnnxRuntime, OpenVino

for name in (*Braze.modules, *OnnxRuntime.modules, *OpenVino.modules):
    with suppress(ImportError):  # the worker that needs it says so
        import_module(name)
list(braze.Pipeline.default())  # imports every pass
