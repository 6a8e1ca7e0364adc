"""The time of `fuse-ops` on 10,000 and 100,000 operations. Exits 1 if it grows over twelvefold.

python benchmarks/fusion_scaling.py [--policy post-dominator]
"""

import argparse
import gc
import sys
import time

from braze.dialects.dtypes import DType
from braze.dialects.graph import Builder
from braze.dialects.program import new_module
from braze.dialects.spec import Spec
from braze.dialects.types import tensor_type
from braze.passes.graph.fusion import FuseOps
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

SMALL, LARGE = 10_000, 100_000
MAX_RATIO = 12


def chain(b, x, operations):
    for _ in range(operations):
        x = b.tanh(x)
    return [x]


def diamond_ladder(b, x, operations):
    for _ in range(operations // 3):
        x = b.tanh(x) + b.sigmoid(x)
    return [x]


def fan_out(b, x, operations):
    head = b.exp(x)
    return [b.tanh(head) for _ in range(operations - 1)]


def build(shape, operations):
    block = Block(arg_types=[tensor_type(Spec((64, 64), DType.F32))])
    b = Builder(block)
    results = [each.value for each in shape(b, b.tensor(block.args[0]), operations)]
    block.add_op(ReturnOp(*results))
    types = (block.arg_types, [result.type for result in results])
    return new_module(FuncOp("main", types, Region(block)))


def seconds(shape, operations, policy):
    module = build(shape, operations)
    gc.collect()
    start = time.process_time()
    FuseOps(policy=policy).run(module)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", default=FuseOps.policy)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run counts")
    options = parser.parse_args()
    gc.disable()  # as the driver does while it compiles
    print(f"{'shape':<16}{SMALL:>10,}{LARGE:>10,}{'ratio':>8}")
    ratios = []
    for shape in (chain, diamond_ladder, fan_out):
        small, large = (
            min(seconds(shape, operations, options.policy) for _ in range(options.repeats))
            for operations in (SMALL, LARGE)
        )
        ratios.append(large / small)
        print(f"{shape.__name__:<16}{small:>9.2f}s{large:>9.2f}s{ratios[-1]:>8.1f}", flush=True)
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
