"""What to compile and how, checked. A request that the cache answers never loads the compiler."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from ..errors import BrazeError
from .arguments import (
    check_count,
    check_flag,
    check_narrowing,
    check_outputs,
    check_path,
    check_shapes,
    check_state,
    check_typical,
    is_text,
)
from .plugins import load_installed_plugins

if TYPE_CHECKING:
    from .pipeline import Pipeline
    from .sources import Source


@dataclass(frozen=True)
class Request:
    """The arguments of `braze.compile` that decide the code."""

    source: Source
    shapes: dict[str, tuple[int, ...]]
    outputs: tuple[str, ...]
    target: str | None
    fuse: bool
    max_depth: int | None
    pipeline: Pipeline | None
    # A pickle from before a field existed gets its default.
    tuning: str | None = None
    precision: str = "f32"
    weights: str | None = None
    state: tuple[tuple[str, str], ...] = ()
    typical: tuple[tuple[str, tuple[int, int]], ...] = ()

    @staticmethod
    def checked(
        source: Source,
        *,
        shapes: object,
        outputs: object,
        target: Any,
        fuse: bool,
        max_depth: object,
        pipeline: Any,
        tuning: object = None,
        precision: str = "f32",
        weights: str | None = None,
        state: object = None,
        typical: object = None,
    ) -> Request:
        load_installed_plugins()
        check_flag("fuse", fuse)
        check_narrowing(precision, weights)
        depth = None if max_depth is None else check_count("max_depth", max_depth)
        log = None if tuning is None else check_path(tuning)
        sizes, names = check_shapes(shapes), check_outputs(outputs)
        keywords = log, precision, weights, check_state(state), check_typical(typical)
        return Request(source, sizes, names, target, fuse, depth, pipeline, *keywords)

    @staticmethod
    def native(source: Source, options: Mapping[str, Any], inputs: Mapping[str, Any]) -> Request:
        """For something that times code. `options` are keywords of `compile`.

        The shapes of `inputs` fix open sizes.
        """
        known = [field.name for field in fields(Request) if field.name != "source"]
        if unknown := [name for name in options if name not in known]:
            raise BrazeError(f"there is no option {unknown[0]!r}: expected {', '.join(known)}")
        if options.get("target") == "reference":
            raise BrazeError("timing needs native code, which the reference target does not make")
        given: dict[str, Any] = {
            **dict.fromkeys(known),
            "fuse": True,
            "precision": "f32",
            **options,
        }
        shapes = {name: array.shape for name, array in inputs.items()}
        given["shapes"] = shapes | check_shapes(given["shapes"])
        return Request.checked(source, **given)

    def with_pipeline(self, pipeline: Pipeline | None) -> Request:
        """With these passes, or the default ones, in the place of those that the keywords chose."""
        return replace(
            self, fuse=True, max_depth=None, precision="f32", weights=None, pipeline=pipeline
        )

    @property
    def narrows(self) -> bool:
        return self.precision != "f32" or self.weights is not None

    @property
    def filename(self) -> str | None:
        """`None` for a source in memory."""
        if not isinstance(self.source, str | os.PathLike) or is_text(self.source):
            return None
        return os.fsdecode(self.source)

    def passes(self) -> Pipeline:
        if self.tuning is None:
            return self._untuned_passes()
        from ..passes.schedule.search import ApplyTuning

        return self._untuned_passes().insert_before("schedule", ApplyTuning(self.tuning))

    def _untuned_passes(self) -> Pipeline:
        from .pipeline import Pipeline

        if self.pipeline is None:
            return Pipeline.default(
                fuse=self.fuse,
                max_depth=self.max_depth,
                precision=self.precision,
                weights=self.weights,
            )
        if not isinstance(self.pipeline, Pipeline):
            kind = type(self.pipeline).__name__
            raise BrazeError(f"pipeline must be a braze.Pipeline, not a {kind}")
        if not self.fuse or self.max_depth is not None:
            raise BrazeError("with a pipeline, give fuse and max_depth to Pipeline.default(...)")
        if self.narrows:
            raise BrazeError("with a pipeline, give precision and weights to Pipeline.default(...)")
        return self.pipeline
