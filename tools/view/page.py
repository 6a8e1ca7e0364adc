"""One HTML file from the data and the files in `assets/`."""

from __future__ import annotations

import gzip
import json
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template

from .kernels import Kernels
from .recording import Recording

# They make one script, in which each uses only those before it.
_SCRIPTS = ("elements", "code", "layout", "viewport", "picture", "details", "search", "graph",
            "passes", "kernels", "address", "main")  # fmt: skip


def page_of(
    title: str, recording: Recording, kernels: Kernels, remark: str, failure: Exception | None
) -> str:
    """The data is packed, so nothing that a model names is ever read as HTML."""
    data = {
        "title": title,
        "target": recording.target,
        "remark": remark,
        "error": failure and str(failure),
        "steps": recording.steps,
        "removed": list(recording.removed.items()),
        "kernels": [{"name": name, **entry} for name, entry in kernels.entries.items()],
        "calls": list(kernels.calls.values()),
    }
    packed = gzip.compress(json.dumps(data, separators=(",", ":")).encode(), 6, mtime=0)
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    return Template(_asset("page.html")).substitute(
        style=_asset("style.css"),
        data=b64encode(packed).decode(),
        script=script,
        digest=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return (files(__name__.rpartition(".")[0]) / "assets" / name).read_text(encoding="utf-8")
