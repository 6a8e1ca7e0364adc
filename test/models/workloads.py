"""Small models of the kinds that Braze is measured on. A size may be a name, to leave it open."""

import numpy as np

from .oracle import model_from_text


def lstm_cell(batch, width):
    """One step in primitive operators, with its state packed as TensorFlow packs it."""
    text = f"""
    cell (float[{batch},{width}] x, float[1,2,{batch},{width}] state) => (h1, state1)
        <int64[3] pair = {{2,-1,{width}}}, int64[2] rows = {{-1,{width}}},
         int64[4] packed = {{1,2,-1,{width}}}, float one = {{1}}> {{
        s = Reshape(state, pair)
        c3, h3 = Split<axis=0, num_outputs=2>(s)
        c = Reshape(c3, rows)
        h = Reshape(h3, rows)
        xh = Concat<axis=1>(x, h)
        z = MatMul(xh, w)
        gates = Add(z, b)
        i, j, f, o = Split<axis=1, num_outputs=4>(gates)
        f1 = Add(f, one)
        forget = Sigmoid(f1)
        admit = Sigmoid(i)
        emit = Sigmoid(o)
        update = Tanh(j)
        kept = Mul(c, forget)
        written = Mul(admit, update)
        c1 = Add(kept, written)
        squashed = Tanh(c1)
        h1 = Mul(emit, squashed)
        both = Concat<axis=0>(c1, h1)
        state1 = Reshape(both, packed)
    }}"""
    return model_from_text(text, w=_weights(2 * width, 4 * width), b=_weights(4 * width))


def matmul(rows, depth, columns, constant=False):
    """With `constant`, the right operand is a weight."""
    right = "" if constant else f", float[{depth},{columns}] b"
    text = f"product (float[{rows},{depth}] a{right}) => (c) {{ c = MatMul(a, b) }}"
    return model_from_text(text, **({"b": _weights(depth, columns)} if constant else {}))


def classifier(rows, depth, columns):
    """A matmul, a bias and a softmax, whose operands are all inputs."""
    return model_from_text(f"""
    classifier (float[{rows},{depth}] x, float[{depth},{columns}] w, float[{columns}] b) => (p) {{
        z = MatMul(x, w)  scores = Add(z, b)  p = Softmax(scores)
    }}""")


def injective(*shape):
    tensor = _tensor(shape)
    return model_from_text(f"""
    chain ({tensor} x, {tensor} y) => (z) {{
        a = Mul(x, y)  b = Add(a, x)  c = Relu(b)  d = Sigmoid(y)  z = Mul(c, d)
    }}""")


def transpose(shape, perm):
    return model_from_text(f"""
    permute ({_tensor(shape)} x, {_tensor(shape[axis] for axis in perm)} y) => (z) {{
        t = Transpose<perm={list(perm)}>(x)  z = Add(t, y)
    }}""")


def diamonds(count):
    """Each step reads the one before twice: 2**count terms, if it were inlined as a tree."""
    steps = "\n".join(
        f"a{i} = Tanh(v{i})  b{i} = Mul(a{i}, step)  v{i + 1} = Add(v{i}, b{i})"
        for i in range(count)
    )
    return model_from_text(
        f"ladder (float[6,50] v0) => (v{count}) <float step = {{0.02}}> {{ {steps} }}"
    )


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


def _tensor(shape):
    return f"float[{','.join(map(str, shape))}]"


def _weights(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) * shape[0] ** -0.5
