"""The flags that subcommands share, and the model that they describe."""

from __future__ import annotations

import os
import re
from argparse import ArgumentTypeError, Namespace
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ...dialects.core.extensions import INSTRUCTIONS, ONNX_OPERATORS, OPERATIONS, TARGETS
from ...driver import api
from ...driver.arguments import PRECISIONS, WEIGHT_TYPES, Shapes, check_amount
from ...driver.interface import Model
from ...driver.request import Request
from ...driver.saved import SUFFIX
from ...errors import BrazeError
from ..arguments import ArgumentParser
from ..edits import add_edit_flags, edited
from ..npz import read_arrays

if TYPE_CHECKING:
    from ...dialects.core.types.literal import Array

_COMPILING_FLAGS = (
    "--target",
    "--no-fuse",
    "--max-depth",
    "--pass-pipeline",
    "--fetch",
    "--tuning",
    "--precision",
    "--weights",
    "--state",
    "--typical",
)
_TARGETS_HELP = (
    "cpu, a processor such as x86-64-v3 or aarch64, cuda, cuda-sim or reference;"
    " by default the module's, or cpu"
)


def add_model_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help="an .onnx, .onnxtxt, .pt2, .pb or .mlir file, or a saved .braze model")
    add("--target", metavar="NAME", help=_TARGETS_HELP)
    add("--threads", type=int, metavar="N", help="by default, the cores this process may use")
    add("--no-fuse", action="store_true", help="make each operation a kernel of its own")
    add("--max-depth", type=int, metavar="N", help="the most operations in a group (256)")
    add("--precision", choices=PRECISIONS, default="f32", help="what contractions may round to")
    add("--weights", choices=WEIGHT_TYPES, help="store the weights in this type")
    add(
        "--state",
        action="append",
        metavar="INPUT=OUTPUT",
        help="an input that this output feeds in the next call; a * in both matches the same text",
    )
    add(
        "--typical",
        action="append",
        type=_parse_typical,
        metavar="SIZE=N",
        help="the usual value of an open size, or LOW..HIGH; any other value still runs",
    )
    add("--pass-pipeline", metavar="TEXT", help="the passes to run instead of the default ones")
    add_edit_flags(parser)
    add("--tuning", metavar="LOG.json", help="use the schedules that braze tune has found")
    parser.add_fetch_flag()
    parser.add_plugin_flag()


def add_running_flags(parser: ArgumentParser) -> None:
    add_model_flags(parser)
    add = parser.add_argument
    add("--inputs", metavar="IN.npz", help="arrays by input name; their shapes fix open sizes")
    add("--no-cache", action="store_true", help="compile anew, and keep nothing on disk")


def open_model(settings: Namespace, shapes: Shapes) -> Model:
    if is_saved(settings):
        given = [flag for flag in _COMPILING_FLAGS if _is_given(settings, flag)]
        if given := given + [edit.flag for edit in settings.edits]:
            raise BrazeError(f"{given[0]} has no effect on a saved model")
        return api.load(settings.model, threads=settings.threads)
    # A plug-in that adds no pass or operator must be patching Braze, which the cache cannot see.
    adds_passes = settings.pass_pipeline is not None or settings.edits
    adds = adds_passes or OPERATIONS or ONNX_OPERATORS or INSTRUCTIONS or TARGETS
    is_patched = settings.load_plugin and not adds
    cache = not settings.no_cache and not is_patched
    options = _options(settings, shapes)
    return api.compile(settings.model, **options, threads=settings.threads, cache=cache)


def native_request(settings: Namespace, shapes: Shapes, purpose: str) -> Request:
    if is_saved(settings):
        raise BrazeError(f"{purpose} needs the source, not a saved model")
    if settings.target == "reference":
        raise BrazeError(f"{purpose} needs native code, which the reference target does not make")
    return Request.checked(settings.model, **_options(settings, shapes))


def given_inputs(settings: Namespace) -> tuple[dict[str, Array], Shapes]:
    """The arrays of `--inputs`, and the shapes that they and `--shape` fix.

    Whoever gives `--typical` wants code for open sizes, so the arrays then fix none.
    """
    inputs = read_arrays(settings.inputs) if settings.inputs else {}
    shapes = {name: array.shape for name, array in inputs.items() if not settings.typical}
    return inputs, shapes | dict(getattr(settings, "shape", ()))


def check_seconds(settings: Namespace) -> float:
    return check_amount("--seconds", settings.seconds)


def spare_source(source: str, output: str) -> None:
    with suppress(OSError):
        if os.path.samefile(source, output):
            raise BrazeError(f"{output}: the output would overwrite the source")


def _options(settings: Namespace, shapes: Shapes) -> dict[str, Any]:
    options: dict[str, Any] = {
        "shapes": shapes,
        "outputs": settings.fetch,
        "target": settings.target,
        "fuse": not settings.no_fuse,
        "max_depth": settings.max_depth,
        "tuning": settings.tuning,
        "precision": settings.precision,
        "weights": settings.weights,
        "state": _state(settings.state or ()),
        "typical": dict(settings.typical or ()),
        "pipeline": None,
    }
    if settings.pass_pipeline is not None:
        from ...driver.pipeline import Pipeline  # loads xDSL, which a cached model does without

        options["pipeline"] = Pipeline(settings.pass_pipeline)
    if not settings.edits:
        return options
    passes = Request.checked(settings.model, **dict[str, Any](options, tuning=None)).passes()
    defaults = {"fuse": True, "max_depth": None, "precision": "f32", "weights": None}
    return options | defaults | {"pipeline": edited(passes, settings.edits)}


def _parse_typical(text: str) -> tuple[str, tuple[int, int]]:
    if not (match := re.fullmatch(r"(.+)=([0-9]+)(?:\.\.([0-9]+))?", text, re.DOTALL)):
        raise ArgumentTypeError(f"expected SIZE=N or SIZE=LOW..HIGH, not {text!r}")
    return match[1], (int(match[2]), int(match[3] or match[2]))


def _state(pairs: Sequence[str]) -> dict[str, str]:
    state: dict[str, str] = {}
    for pair in pairs:
        name, equals, output = pair.partition("=")
        if not equals:
            raise BrazeError(f"--state takes INPUT=OUTPUT, not {pair!r}")
        if state.setdefault(name, output) != output:
            raise BrazeError(f"state: the input {name!r} is in two pairs")
    return state


def is_saved(settings: Namespace) -> bool:
    return settings.model.lower().endswith(SUFFIX)


def _is_given(settings: Namespace, flag: str) -> bool:
    name = flag.removeprefix("--").replace("-", "_")
    return getattr(settings, name) != settings.parser.get_default(name)
