"""Seeded random ONNX models of nested branches and loops, in which the rows come and go."""

import random
from itertools import count

import numpy as np
from models.oracle import model_from_text

MAX_NESTING = 3
# Less than a vector, a ragged one, and enough for the kernels to take threads.
WIDTHS = (3, 17, 200)


class RandomControl:
    """Every value is a matrix of one width. A scope is the list of the names that it can see."""

    def __init__(self, seed, widths=WIDTHS):
        self.random, self.arrays = random.Random(seed), np.random.default_rng(seed)
        self.width, self.numbers, self.constants = self.random.choice(widths), count(), {}
        scope = ["x"]
        nodes = self.block(scope, 0, self.random.randint(2, 4))
        nodes += f" y = Identity({scope[-1]})  z = Neg({self.pick(scope)})"
        text = f"g (float[n,{self.width}] x) => (y, z) {{ {nodes} }}"
        self.model = model_from_text(text, 20, **self.constants)

    def example(self, rows):
        return {"x": self.arrays.standard_normal((rows, self.width)).astype(np.float32)}

    def block(self, scope, depth, length):
        kinds = [self.project, self.mix, self.keep, self.join]
        kinds += [self.branch, self.loop] * (3 - depth if depth < MAX_NESTING else 0)
        return " ".join(self.random.choice(kinds)(scope, depth) for _ in range(length))

    def name(self):
        return f"v{next(self.numbers)}"

    def constant(self, value, dtype=np.float32):
        self.constants[name := self.name()] = np.array(value, dtype)
        return name

    def pick(self, scope):
        return self.random.choice(scope + scope[-2:] * 2)

    def chain(self, x, *steps):
        """The nodes that apply each step to the result of the last, and the final name."""
        nodes = []
        for step in steps:
            x, call = self.name(), step.format(x)
            nodes.append(f"{x} = {call}")
        return " ".join(nodes), x

    def extend(self, scope, *steps):
        nodes, result = self.chain(self.pick(scope), *steps)
        scope.append(result)
        return nodes

    def total(self, x, *steps):
        return self.chain(x, f"ReduceSum({{}}, {self.constant([0], np.int64)})", *steps)

    def test(self, x):
        """A condition, or one for each row. No sum is likely to be close to the threshold."""
        return (
            f"Gather<axis=1>({x}, {self.constant(0, np.int64)})",
            f"Greater({{}}, {self.constant(0.0123)})",
        )

    def condition(self, scope):
        column, greater = self.test("{}")
        return self.chain(self.pick(scope), column, "ReduceSum<keepdims=0>({})", greater)

    def project(self, scope, _):
        weights = self.arrays.standard_normal((self.width,) * 2) / self.width**0.5
        return self.extend(scope, f"MatMul({{}}, {self.constant(weights)})", "Tanh({})")

    def mix(self, scope, _):
        nodes, row = self.total(self.pick(scope), f"Mul({{}}, {self.constant(0.02)})")
        return f"{nodes} {self.extend(scope, f'Sub({row}, {{}})', 'Tanh({})')}"

    def keep(self, scope, _):
        x = self.pick(scope)
        nodes, mask = self.chain(x, *self.test(x))
        return f"{nodes} {self.extend(scope, f'Compress<axis=0>({x}, {mask})')}"

    def join(self, scope, _):
        nodes, row = self.total(self.pick(scope), f"Mul({{}}, {self.constant(0.02)})", "Tanh({})")
        return f"{nodes} {self.extend(scope, f'Concat<axis=0>({{}}, {row})')}"

    def graph(self, scope, depth, inputs, results):
        """`results` give the further nodes, the name and the type of each output."""
        nodes = self.block(scope, depth + 1, self.random.randint(0, 3))
        outputs = []
        for result in results:
            more, name, type_ = result(scope)
            copy, name = self.chain(name, "Identity({})")
            nodes += f" {more} {copy}"
            outputs.append(f"{type_} {name}")
        return f"{self.name()} ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {nodes} }}"

    def matrix(self, scope):
        return "", self.pick(scope), f"float[?,{self.width}]"

    def branch(self, scope, depth):
        results = [self.matrix] * self.random.randint(1, 2)
        nodes, condition = self.condition(scope)
        then, otherwise = (self.graph([*scope], depth, [], results) for _ in range(2))
        scope += (names := [self.name() for _ in results])
        call = f"If<then_branch = {then}, else_branch = {otherwise}>({condition})"
        return f"{nodes} {', '.join(names)} = {call}"

    def loop(self, scope, depth):
        initial = [self.pick(scope) for _ in range(self.random.randint(1, 2))]
        states, last = ([self.name() for _ in initial] for _ in range(2))
        is_counted, has_stack = self.random.random() < 0.4, self.random.random() < 0.5
        flag, stack = self.name(), self.name()
        nodes, starts = ("", '""') if is_counted else self.condition(scope)
        results = [lambda inner: (*(("", flag) if is_counted else self.condition(inner)), "bool")]
        results += [self.matrix] * len(states)
        results += [
            lambda inner: (*self.total(self.pick(inner)), f"float[1,{self.width}]")
        ] * has_stack
        inputs = [
            f"int64 {self.name()}",
            f"bool {flag}",
            *[f"float[?,{self.width}] {s}" for s in states],
        ]
        body = self.graph(scope + states, depth, inputs, results)
        limit = self.constant(self.random.choice([0, 1, 2, 3, 3]), np.int64)
        outputs = ", ".join(last + [stack] * has_stack)
        nodes += f" {outputs} = Loop<body = {body}>({limit}, {starts}, {', '.join(initial)})"
        scope += last
        if has_stack:
            flatten = f"Squeeze({stack}, {self.constant([1], np.int64)})"
            nodes += " " + self.extend(scope, flatten, f"Mul({{}}, {self.constant(0.02)})")
        return nodes
