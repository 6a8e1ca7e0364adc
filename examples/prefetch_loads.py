from braze.dialects import loop
from braze.passes import loop_pass


@loop_pass("prefetch-loads")
def prefetch_loads(kernel, ahead=256):
    """Before each load in an innermost loop, ask for what lies `ahead` elements further on."""
    for inner in kernel.innermost_loops():
        for load in [op for op in inner.block.ops if isinstance(op, loop.LoadOp)]:
            b = loop.Builder(load)
            b.prefetch(load.buffer, b.expression(load, "offset") + ahead)
