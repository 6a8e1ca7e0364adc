"""What a call costs with more threads than cores, or on a busy machine.

    python benchmarks/contention.py [MODEL.onnx --inputs IN.npz]

Without a model it times a recurrence whose short steps each end in a barrier, the worst case. The
fair share is the quiet time, multiplied by the runnable threads for each core. Run it on a quiet
machine: it exits with 1 if any case takes more than twice its fair share.
"""

import argparse
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np

import braze
from braze.dialects.core.text import parse_module
from braze.driver.arguments import choose_threads

CORES = choose_threads(None)
MOST_FAIR_SHARES = 2.0

RECURRENCE = """
func.func @main(%h0: tensor<1x512xf32>, %w: tensor<512x512xf32>) -> tensor<1x512xf32> {
  %last = graph.scan 200 carry(%h = %h0) -> tensor<1x512xf32> {
    %product = graph.matmul %h, %w : tensor<1x512xf32>
    %next = graph.tanh %product : tensor<1x512xf32>
    graph.yield %next
  }
  func.return %last : tensor<1x512xf32>
}
"""


@contextmanager
def busy_processes(count):
    # Each ends by itself if this process is killed.
    spin = "import os\nparent = os.getppid()\nprint(flush=True)\nwhile os.getppid() == parent: pass"
    command = [sys.executable, "-c", spin]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(count)]
    try:
        for process in processes:
            process.stdout.readline()
        yield
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def mean_seconds(model, inputs, seconds):
    """The mean, because a median would hide the calls that lose a time slice."""
    model.run(inputs)
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        model.run(inputs)
        calls += 1
    return elapsed / calls


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", nargs="?")
    parser.add_argument("--inputs", metavar="IN.npz")
    parser.add_argument("--seconds", type=float, default=3.0, help="for each case (3)")
    settings = parser.parse_args()
    if settings.model:
        source, inputs = settings.model, dict(np.load(settings.inputs) if settings.inputs else {})
    else:
        random = np.random.default_rng(0)
        source = parse_module(RECURRENCE)
        inputs = {
            "h0": random.standard_normal((1, 512), np.float32),
            "w": random.standard_normal((512, 512), np.float32),
        }
    shapes = {name: array.shape for name, array in inputs.items()}
    usual, crowded = (
        braze.compile(source, shapes=shapes, threads=threads, cache=False)
        for threads in (CORES, 4 * CORES)
    )

    quiet = mean_seconds(usual, inputs, settings.seconds)
    print(f"{CORES} cores, quiet: {quiet * 1e3:.3f} ms a call")
    cases = [(f"{4 * CORES} threads", crowded, 0)]
    cases += [(f"{n} busy processes", usual, n) for n in sorted({1, CORES, 2 * CORES})]
    worst = 0.0
    for label, model, others in cases:
        with busy_processes(others):
            seconds = mean_seconds(model, inputs, settings.seconds)
        ratio = seconds / (quiet * (CORES + others) / CORES)
        worst = max(worst, ratio)
        print(f"{label:20} {seconds * 1e3:9.3f} ms   {ratio:5.2f} times the fair share")
    return int(worst > MOST_FAIR_SHARES)


if __name__ == "__main__":
    sys.exit(main())
