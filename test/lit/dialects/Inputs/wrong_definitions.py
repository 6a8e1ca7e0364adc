"""Operations whose definitions break a rule, for invalid_definitions.mlir."""

from braze.extend import operation


def define_by_element(**elements):
    """Each is an operation on a vector, given by its element at `i`."""
    for name, element in elements.items():
        operation(f"wrong.{name}")(on_vector(element))


def on_vector(element):
    return lambda e, x: e.compute(x.shape, lambda i: element(e, x, i))


def merged(e, x, merge, identity=0):
    return e.reduce(merge, x.shape, lambda k: x[k], identity=identity)


define_by_element(
    two_indices=lambda e, x, i: x[i, i],
    float_index=lambda e, x, i: x[x[i]],
    out_of_range=lambda e, x, i: x[i + 1],
    iterates=lambda e, x, i: sum(x),
    doubles_tensor=lambda e, x, i: x * 2,
    branches=lambda e, x, i: x[i] if x[i] > 0 else 0,
    counts=lambda e, x, i: sum(x[k] for k in range(i)),
    floors=lambda e, x, i: x[i] // 2,
    divides_by_index=lambda e, x, i: x[i // i],
    halves_index=lambda e, x, i: x[i / 2],
    index_as_condition=lambda e, x, i: e.select(i, x[i], 0),
    gives_text=lambda e, x, i: "zero",
    adds_fraction=lambda e, x, i: e.cast(x[i], "i32") + 0.5,
    requires_data=lambda e, x, i: e.require(x[i] > 0, "expected positive elements"),
    reduces_up_to_index=lambda e, x, i: e.reduce("add", i, lambda k: x[k]),
    reduces_without_index=lambda e, x, i: e.reduce("add", 4, lambda: x[i]),
    computes_twice=lambda e, x, i: e.compute(x.shape, lambda j: x[j]),
    gives_nothing=lambda e, x, i: (),
    sum_with_identity=lambda e, x, i: e.reduce("add", 8, lambda k: x[k], identity=0),
    no_identity=lambda e, x, i: merged(e, x, e.add, identity=None),
    merges_one=lambda e, x, i: merged(e, x, lambda a: a),
    two_identities=lambda e, x, i: merged(e, x, e.add, identity=(0, 0)),
    merge_compares=lambda e, x, i: merged(e, x, lambda a, b: a > b),
    merge_reads=lambda e, x, i: merged(e, x, lambda a, b: a + b * x[0]),
    merge_counts=lambda e, x, i: merged(e, x, lambda a, b: a + b * i),
    merge_reduces=lambda e, x, i: merged(e, x, lambda a, b: e.reduce("add", 2, lambda k: a)),
    starts_at_one=lambda e, x, i: merged(e, x, e.add, identity=1),
    crashes=lambda e, x, i: 1 / 0,
)


@operation("wrong.leaks_index")
def leaks_index(e, x):
    seen = []

    def term(k):
        seen.append(k)
        return x[k]

    return e.compute([], lambda: e.reduce("add", x.shape, term) + x[seen[0]])


@operation("wrong.returns_nothing")
def returns_nothing(e, x):
    e.compute(x.shape, lambda i: x[i])


@operation("right.scale")
def scale(e, x, *, by: float):
    e.require(x.rank == 1, "expected a vector")
    return e.compute(x.shape, lambda i: x[i] * by)
