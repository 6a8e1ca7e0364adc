"""Write workloads into a folder, as NAME.onnx and NAME.npz. Those that are there are kept."""

import argparse
from pathlib import Path

from . import catalog

parser = argparse.ArgumentParser(prog="python -m benchmarks.workloads", description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("prefixes", nargs="*", default=[""], help="how names begin (default: all)")
parser.add_argument("--seed", type=int, default=1, help="of the sweep (default: 1)")
options = parser.parse_intermixed_args()

known = catalog.NAMED | catalog.NARROW | catalog.LONG | catalog.NORMS | catalog.UNTUNED
known |= catalog.OPEN | catalog.sweep(options.seed)
if not (chosen := catalog.starting_with(known, *options.prefixes)):
    parser.error(f"no such workload: there are {', '.join(known)}")
for name, make in chosen.items():
    print(catalog.write(options.folder, name, make))
