"""Small models, beside those that the benchmarks build. A size may be a name, to leave it open."""

import numpy as np

from benchmarks.workloads.graphs import model_from_text


def classifier(rows, depth, columns):
    """A matmul, a bias and a softmax, whose operands are all inputs."""
    return model_from_text(f"""
    classifier (float[{rows},{depth}] x, float[{depth},{columns}] w, float[{columns}] b) => (p) {{
        z = MatMul(x, w)  scores = Add(z, b)  p = Softmax(scores)
    }}""")


def tree_walk(rows, trees, depth, features=5, classes=3):
    """A random forest as Hummingbird writes it: every row descends every tree, by gathers."""
    random = np.random.default_rng(depth)
    nodes = 2 ** (depth + 1) - 1
    roots, own = np.arange(trees) * nodes, np.tile(np.arange(nodes), trees)
    is_leaf = own >= nodes // 2
    tables = {
        "roots": roots[None],
        "lefts": np.where(is_leaf, own, 2 * own + 1),
        "rights": np.where(is_leaf, own, 2 * own + 2),
        "features": random.integers(0, features, own.size),
        "thresholds": random.standard_normal(own.size, np.float32),
        "votes": random.random((own.size, classes), np.float32),
    }
    levels = "\n".join(
        f"""feature{i} = Gather(features, at{i})
            value{i} = GatherElements<axis=1>(x, feature{i})
            threshold{i} = Gather(thresholds, at{i})
            left{i} = Gather(lefts, at{i})
            right{i} = Gather(rights, at{i})
            goes_left{i} = LessOrEqual(value{i}, threshold{i})
            child{i} = Where(goes_left{i}, left{i}, right{i})
            at{i + 1} = Add(child{i}, roots)"""
        for i in range(depth)
    )
    text = f"""
    forest (float[{rows},{features}] x) => (label, scores) <int64[1] one = {{1}}> {{
        count = Shape<end=1>(x)
        walkers = Concat<axis=0>(count, one)
        at0 = Expand(roots, walkers)
        {levels}
        leaves = Gather(votes, at{depth})
        scores = ReduceSum<keepdims=0>(leaves, one)
        label = ArgMax<axis=1, keepdims=0>(scores)
    }}"""
    return model_from_text(text, **tables)
