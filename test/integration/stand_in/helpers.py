"""Models and other libraries' arrays, for the code that `run` is given."""

from dataclasses import replace

import numpy as np
from models.oracle import model_from_text

import braze
from braze.driver.model import program_model
from braze.runtime import dlpack
from braze.runtime.simulator import SimulatedDevice


def refusal(action):
    try:
        action()
    except braze.BrazeError as error:
        return str(error)


class Foreign:
    """A copy of an array on the GPU, at an address that has never been used."""

    def __init__(self, array, offset=0, **changes):
        self.array, self.memory = array, SimulatedDevice().allocate(offset + array.nbytes)
        self.address = self.memory.address + offset
        SimulatedDevice().upload(self.address, np.ascontiguousarray(array))
        interface = {"version": 3, "shape": array.shape, "typestr": array.dtype.str}
        self.__cuda_array_interface__ = {**interface, "data": (self.address, False), **changes}


class OnlyDLPack:
    def __init__(self, array, gpu=0):
        self.foreign, self.gpu, self.streams = Foreign(array), gpu, []

    def __dlpack_device__(self):
        return dlpack.CUDA, self.gpu

    def __dlpack__(self, stream):
        self.streams.append(stream)
        array, device = self.foreign.array, self.__dlpack_device__()
        return dlpack.export_array(self, self.foreign.address, array.shape, array.dtype, device)


def on_gpu(arrays):
    return {name: Foreign(array) for name, array in arrays.items()}


def random_arrays(model, seed=0, **sizes):
    random = np.random.default_rng(seed)
    shapes = {
        name: [size if isinstance(size, int) else sizes[str(size)[1:]] for size in spec.shape]
        for name, spec in model.inputs
    }
    return {name: random.uniform(-1, 1, shape).astype("f4") for name, shape in shapes.items()}


def pair(text):
    """The model on the GPU, and its reference."""
    source = model_from_text(text)
    return braze.compile(source, target="cuda"), braze.compile(source, target="reference")


def assert_close(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        result = result if isinstance(result, np.ndarray) else result.numpy()
        np.testing.assert_allclose(result, wanted, atol=2e-5, strict=True)


def with_launches(model, **changes):
    """The same model, with these fields in each launch."""
    plan = model._runner_for({}).plan

    def changed(routine):
        return routine and replace(routine, steps=[replace(s, **changes) for s in routine.steps])

    return program_model(replace(plan, main=changed(plan.main), init=changed(plan.init)), 1)


def _weights(name, *shape):
    values = np.random.default_rng(list(name.encode())).uniform(-0.5, 0.5, np.prod(shape))
    return f"float{list(shape)} {name} = {{{', '.join(f'{v:.3f}' for v in values)}}}"


LSTM = f"""g (float[160, 1, 4] x, float[1, 1, 4] h0, float[1, 1, 4] c0) => (y, h, c)
  <{_weights("w", 1, 16, 4)}, {_weights("r", 1, 16, 4)}> {{
  y, h, c = LSTM<hidden_size=4>(x, w, r, "", "", h0, c0)
}}"""


def transformer(layers):
    """Every layer reads the mask and gives its keys."""
    weights = [_weights(f"w{part}{n}", 8, 8) for part in "qkvf" for n in range(layers)]
    body = "".join(
        f"""q{n} = MatMul(x{n}, wq{n})  k{n} = MatMul(x{n}, wk{n})  v{n} = MatMul(x{n}, wv{n})
        t{n} = Transpose(k{n})  s{n} = MatMul(q{n}, t{n})  m{n} = Add(s{n}, mask)
        p{n} = Softmax(m{n})  a{n} = MatMul(p{n}, v{n})  r{n} = Add(a{n}, x{n})
        f{n} = MatMul(r{n}, wf{n})  g{n} = Tanh(f{n})  x{n + 1} = LayerNormalization(g{n}, scale)
        """
        for n in range(layers)
    )
    keys = ", ".join(f"k{n}" for n in range(layers))
    return f"""g (float[4, 8] x0, float[4, 4] mask, float[8] scale) => (x{layers}, {keys})
      <{", ".join(weights)}> {{ {body} }}"""


SCAN = """g (float[n] start, float[t, n] xs) => (last, all, squares) {
  last, all = Scan<num_scan_inputs=1, body=step (float[n] h, float[n] x) => (next, out) {
    sum = Add(h, x)  next = Softmax(sum)  out = Neg(next)
  }>(start, xs)
  turned = Transpose(all)  product = MatMul(all, turned)  squares = Softmax(product)
}"""

# It doubles x until its sum passes 40, takes a branch on the data, and keeps what is positive.
WAITING = """g (float[6] x) => (grown, chosen, kept)
  <bool yes = {1}, float limit = {40}, float zero = {0}> {
  grown = Loop<body=step (int64 i, bool on, float[6] v) => (bool again, float[6] w) {
    w = Add(v, v)  size = Abs(w)  total = ReduceSum<keepdims=0>(size)  again = Less(total, limit)
  }>("", yes, x)
  sum = ReduceSum<keepdims=0>(x)  is_positive = Greater(sum, zero)
  chosen = If<then_branch=a () => (float[6] p) { p = Softmax(x) },
              else_branch=b () => (float[6] q) { q = Neg(x) }>(is_positive)
  wanted = Greater(x, zero)  kept = Compress<axis=0>(grown, wanted)
}"""
