"""`braze.view`: the page of `braze view`, inside a notebook."""

from __future__ import annotations

import html

from ...dialects.core.locations import collecting_names
from ...driver.arguments import Shapes
from ...driver.garbage import gc_paused
from ...driver.lowering import starting_point
from ...driver.pipeline import Pipeline
from ...driver.request import Request
from ...driver.sources import Source
from .kernels import Kernels
from .page import page_of
from .recording import Recording


class View:
    """`html` is a whole page, which can be written to a file."""

    def __init__(self, page: str) -> None:
        self.html = page

    def _repr_html_(self) -> str:
        """The sandbox lets the page's own script run, and keeps it away from the notebook."""
        style = "width: 100%; height: 600px; border: 1px solid #8884"
        page = html.escape(self.html)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def __repr__(self) -> str:
        return "<braze.view: a notebook shows it, and its .html is the page>"


def view(
    source: Source,
    pipeline: Pipeline | None = None,
    *,
    shapes: Shapes | None = None,
    target: str | None = None,
) -> View:
    """The graph of any source that `compile` takes, and what each of these passes does to it."""
    passes = Pipeline() if pipeline is None else pipeline
    request = Request.native(source, {"shapes": shapes, "target": target, "pipeline": passes}, {})
    with gc_paused():
        with collecting_names() as names:
            module, passes = starting_point(request)
        recording = Recording(module, passes, names)
    title = request.filename or getattr(source, "__name__", "module")
    return View(page_of(title, recording, Kernels(recording), "not run", recording.failure))
