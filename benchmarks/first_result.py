"""The time from starting Python to a model's first result, with every import counted.

This file is also the program that is timed, so it imports next to nothing.
"""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from .engines import Braze, OnnxRuntime, load_inputs

ENGINES = {"braze": Braze(cache=True), "onnxruntime": OnnxRuntime()}

# The unit of `ru_maxrss`.
RSS_BYTES = 1 if sys.platform == "darwin" else 1024


def first_result(engine: str, path: Path, threads: int, cache: str) -> dict[str, Any]:
    command = [sys.executable, "-m", __name__, engine, path, str(threads)]
    environment = {**os.environ, "BRAZE_CACHE_DIR": cache}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    start = time.time()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        return {"error": (done.stderr.splitlines() or ["crashed"])[-1]}
    figures = json.loads(done.stdout)
    return {"seconds": figures.pop("finished") - start, **figures}


def _report(engine: str, path: Path, threads: int) -> None:
    inputs = load_inputs(path)
    run, facts, _ = ENGINES[engine].compile(path, inputs, threads)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_BYTES
    assert run is not None
    run(inputs)
    print(json.dumps({"finished": time.time(), "peak_bytes": peak, **facts()}))


if __name__ == "__main__":
    _report(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
