"""`braze run`: run a model on the arrays in an .npz file."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...dialects.core.types.spec import Port
from ...driver.interface import run_of
from ...errors import BrazeError
from ..arguments import ArgumentParser
from ..npz import write_arrays
from ..tables import print_summary
from .options import add_running_flags, given_inputs, open_model, spare_source

if TYPE_CHECKING:
    from ...dialects.core.types.literal import Array


def add_flags(parser: ArgumentParser) -> None:
    add_running_flags(parser)
    parser.add_argument("-o", dest="output", metavar="OUT.npz", help="by default, print a summary")


def execute(settings: Namespace) -> None:
    if settings.output is not None:
        spare_source(settings.model, settings.output)
    inputs, shapes = given_inputs(settings)
    model = open_model(settings, shapes)
    outputs = _by_name(model.outputs, run_of(model)(inputs))
    if settings.output is None:
        print_summary(outputs)
    else:
        write_arrays(settings.output, outputs)


def _by_name(ports: Sequence[Port], arrays: Sequence[Array]) -> dict[str, Array]:
    """A model may list one output twice."""
    named: dict[str, Array] = {}
    for (name, _), array in zip(ports, arrays, strict=True):
        first = named.setdefault(name, array)
        if first is not array and not np.array_equal(first, array, equal_nan=True):
            raise BrazeError(f"two different outputs are called {name!r}")
    return named
