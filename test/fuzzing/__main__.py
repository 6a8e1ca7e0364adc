"""Run a fuzzer over many seeds: `make fuzz ARGS="graphs 0 5000"`."""

import argparse
import faulthandler
import multiprocessing
import signal
import sys
import traceback
from collections import Counter
from functools import partial

from fuzzing.attention import check_attention
from fuzzing.differential import check_graph
from fuzzing.gpu_products import check_narrow, check_products, check_special_scores
from fuzzing.gpu_schedules import check_schedule, check_varied
from fuzzing.mutation import check_mlir, check_onnx
from fuzzing.narrow import check_contraction, check_narrow_graph
from fuzzing.primitives import check_primitives
from fuzzing.windows import check_window

FUZZERS = {
    "graphs": check_graph,
    "open-sizes": partial(check_graph, open_sizes=True),
    "gpu-graphs": partial(check_graph, target="cuda-sim"),
    "gpu-open-sizes": partial(check_graph, open_sizes=True, target="cuda-sim"),
    "gpu-products": check_products,
    "gpu-narrow": check_narrow,
    "gpu-attention": check_special_scores,
    "narrow-graphs": check_narrow_graph,
    "contractions": check_contraction,
    "windows": check_window,
    "attention": check_attention,
    "primitives": check_primitives,
    "gpu-primitives": partial(check_primitives, target="cuda-sim"),
    "gpu-schedules": check_schedule,
    "gpu-varied": check_varied,
    "onnx-files": check_onnx,
    "mlir-files": check_mlir,
}
SECONDS_A_SEED = 120


def work(fuzzer, stop, seed, failures):
    """Runs in a process of its own, which a fault may end."""
    faulthandler.enable(all_threads=False)
    faulthandler.register(signal.SIGALRM, all_threads=False, chain=True)
    counts = Counter()
    for number in range(seed.value, stop):
        seed.value = number
        signal.alarm(SECONDS_A_SEED)
        try:
            outcome = FUZZERS[fuzzer](number)
            counts.update(outcome if isinstance(outcome, Counter) else ())
        except Exception as error:
            failures.value += 1
            place = traceback.extract_tb(error.__traceback__)[-1]
            message = " ".join(str(error).split())[:300]
            print(f"seed {number}: {type(error).__name__} in {place.name}: {message}", flush=True)
    for name in sorted({name for name, _ in counts}):
        print(f"{name}: {counts[name, 'accepted']} accepted, {counts[name, 'refused']} refused")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", choices=FUZZERS)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    settings = parser.parse_args()
    stop = settings.first + settings.count
    seed, failures = multiprocessing.Value("q", settings.first), multiprocessing.Value("q", 0)
    while seed.value < stop:
        worker = multiprocessing.Process(target=work, args=(settings.fuzzer, stop, seed, failures))
        worker.start()
        worker.join()
        if worker.exitcode:
            failures.value += 1
            print(f"seed {seed.value}: the process ended with {worker.exitcode}", flush=True)
        seed.value += 1
    print(f"{settings.fuzzer}: {failures.value} of {settings.count} seeds failed")
    return int(failures.value > 0)


if __name__ == "__main__":
    sys.exit(main())
