"""`braze.grad`."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from xdsl.dialects.builtin import ModuleOp

from ..errors import BrazeError
from ..passes.graph.differentiate import Differentiate, matching
from .api import parse
from .arguments import Shapes, check_flag, check_shapes
from .pipeline import Pipeline
from .plugins import load_installed_plugins
from .sources import Source, onnx_source


def grad(
    source: Source,
    wrt: str | Sequence[str] = (),
    *,
    of: str | Sequence[str] = (),
    values: bool = True,
    shapes: Shapes | None = None,
) -> ModuleOp:
    """A new module that gives the source's outputs and then its gradients, called `grad_NAME`.

    source: anything that `compile` takes, at the graph level.
    wrt: the inputs or weights to differentiate by, as names or patterns such as "layer1.*".
        By default, every input of floats. A weight becomes an input.
    of: the outputs to differentiate; by default, all of floats. One with several elements gets an
        input `cotangent_NAME`, which weighs them. The gradient is that of the sum of them all.
    values: whether to keep the source's outputs.
    shapes: input shapes by name, as for `compile`.
    """
    check_flag("values", values)
    wrt, of = _names("wrt", wrt), _names("of", of)
    if wrt and (onnx := onnx_source(source)) is not None:
        from ..frontends.onnx import OnnxModel

        # An import folds small weights into what is computed of them, so they must be inputs first.
        load_installed_plugins()
        model = OnnxModel(onnx)
        weights = [name for pattern in wrt for name in matching(pattern, model.weight_names)]
        model.declare_inputs(weights)
        source, shapes = model.module(check_shapes(shapes), weights), None
    module = parse(source, shapes=shapes)
    Pipeline(Differentiate(wrt, of, values)).run(module, verify=True)
    return module


def _names(argument: str, given: object) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, Collection) or not all(isinstance(each, str) for each in names):
        raise BrazeError(f"{argument} must be a name or a list of names, not {given!r}")
    return tuple(names)
