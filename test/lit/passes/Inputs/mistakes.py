"""Two passes that make, in each kernel, the mistake that the kernel is named after."""

from braze.dialects import expr, loop, te
from braze.dialects.scalar import terms
from braze.passes import kernel_pass, loop_pass

IN_LOOPS = {
    "branch": lambda b, x: 1 if b.load(x, 0) else 2,
    "equality": lambda b, x: b.load(x, 0) * (b.load(x, 0) == 0),
    "condition": lambda b, x: b.select(b.load(x, 0) == 0, 1.0, 2.0),
    "fraction": lambda b, x: b.index(1) * 0.5,
    "operand": lambda b, x: b.load(x, 0) + "one",
    "function": lambda b, x: b.apply("expm1", b.load(x, 0)),
    "place": lambda b, x: loop.Builder(x),
    "stored_type": lambda b, x: b.store(x, 0, b.index(1)),
    "stored_number": lambda b, x: b.store(x, 0, 1.0),
    "offset": lambda b, x: b.load(x, b.index(1)),
    "buffer": lambda b, x: b.load(b.index(1), 0),
    "shape": lambda b, x: b.load(x, 0, 8),
    "variable": lambda b, x: b.load(x, expr.variable("i")),
    "counter": lambda b, x: b.variable(b.load(x, 0)),
    "expression": lambda b, x: b.expression(b.load(x, 0).ssa.owner, "stop"),
    "iteration": lambda b, x: b.iteration(b.load(x, 0).ssa.owner, 0),
    "carried": lambda b, x: b.repeat(0, 4, lambda i, old: old.cast("f32"), [b.index(0)]),
}


@loop_pass("loop-mistake")
def loop_mistake(kernel):
    IN_LOOPS[kernel.symbol_name](loop.Builder(kernel.block), *kernel.buffers)


def merge_that_loads(s, y, x):
    y.combiner = te.Merge.of([terms.constant(0, "f32")], lambda a, b: [a[0] + x[0]])


def parameter_in_values(s, y, x):
    y.values = list(te.Merge.of(y.values, lambda a, b: a).values)


def prefetch_of_a_stranger(s, y, x):
    s.unroll(s.body()[0], 2)
    s.body()[0].prefetches.append((te.Source(x.spec), 0))


def stage_after_a_primitive(s, y, x):
    s.unroll(s.body()[0], 2)
    s.kernel.stages.append(te.Stage.of({}, [x[0]]))


IN_STAGES = {
    "branch": lambda s, y, x: 1 if x[0] < 0 else 2,
    "rank": lambda s, y, x: x[0, 0],
    "bare_value": lambda s, y, x: te.Stage.of({}, x[0]),
    "no_list": lambda s, y, x: setattr(y, "values", x[0]),
    "no_term": lambda s, y, x: y.values.append(1.0),
    "twice": lambda s, y, x: s.kernel.stages.append(y),
    "no_combiner": lambda s, y, x: y.reduced.update(k=4),
    "no_stage": lambda s, y, x: s.kernel.stages.clear(),
    "axis": lambda s, y, x: setattr(y, "values", [x[expr.variable("q")]]),
    "range": lambda s, y, x: setattr(y, "values", [x[y.index[0] + 1]]),
    "itself": lambda s, y, x: setattr(y, "values", [y.results[0][0]]),
    "loop": lambda s, y, x: setattr(s.body()[0], "parallel", True),
    "merge": merge_that_loads,
    "parameter": parameter_in_values,
    "prefetch": prefetch_of_a_stranger,
    "late_stage": stage_after_a_primitive,
}


@kernel_pass("kernel-mistake")
def kernel_mistake(s):
    IN_STAGES[s.kernel.name](s, *s.kernel.stages, *s.kernel.arguments)
