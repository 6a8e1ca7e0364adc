"""Matrix products and long reductions at awkward extents, against numpy."""

import itertools

import numpy as np
import pytest

import braze
from braze.backends.cpu import llvm_text
from braze.dialects.core.text import parse_module


def matmul(m, k, n, weights=None):
    a, b, c = (f"tensor<{rows}x{columns}xf32>" for rows, columns in ((m, k), (k, n), (m, n)))
    given = f", %b: {b}" if weights is None else ""
    data = "" if weights is None else weights.tobytes().hex()
    known = "" if weights is None else f'%b = graph.constant f32 bytes("{data}") : {b}'
    return parse_module(f"""
        func.func @main(%a: {a}{given}) -> {c} {{
          {known}
          %c = graph.matmul %a, %b : {c}
          func.return %c : {c}
        }}""")


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [*itertools.product((1, 7, 67), (1, 131), (1, 5, 53)), (3, 100_003, 2), (1301, 211, 17)],
)
def test_matmul(m, k, n, is_constant):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
    model = braze.compile(matmul(m, k, n, b if is_constant else None), threads=2, cache=False)
    got = model(a) if is_constant else model(a, b)
    np.testing.assert_allclose(got, a.astype(float) @ b, rtol=1e-4, atol=1e-5 * k**0.5)


@pytest.mark.parametrize("position", range(3))
def test_code_does_not_grow_with_an_extent(position):
    def lines(extent):
        module = matmul(*[extent if axis == position else 96 for axis in range(3)])
        braze.Pipeline.default().run(module)
        return len(llvm_text(module).splitlines())

    # The extents leave the same tail after any register tile.
    sizes = [lines(40320 * times + 13) for times in (1, 5, 1000)]
    assert max(sizes) <= 1.1 * sizes[0]


def test_bits_do_not_depend_on_the_threads():
    x = np.random.default_rng(0).standard_normal(1_000_003, np.float32)
    module = parse_module("""
        func.func @main(%x: tensor<1000003xf32>) -> tensor<f32> {
          %sum = graph.reduce %x, combiner = add, axes = [0], keepdims = false : tensor<f32>
          func.return %sum : tensor<f32>
        }""")
    sums = [braze.compile(module, threads=threads, cache=False)(x) for threads in (1, 2, 5)]
    assert len({each.tobytes() for each in sums}) == 1
    np.testing.assert_allclose(sums[0], x.sum(dtype=float), rtol=1e-4)


def test_open_rows_and_columns_compile_once():
    def tensor(*shape):
        names = ", ".join(size for size in shape if isinstance(size, str))
        dims = "".join("?x" if isinstance(size, str) else f"{size}x" for size in shape)
        return f"tensor<{dims}f32, #braze.sizes<[{names}]>>"

    y = tensor("@rows", "@columns")
    text = f"""
        func.func @main(%x: {tensor("@rows", 24)}, %w: {tensor(24, "@columns")},
                        %b: {tensor("@columns")}) -> {y} {{
          %z = graph.matmul %x, %w : {y}
          %biased = graph.add %z, %b : {y}
          %y = graph.softmax %biased, axis = 1 : {y}
          func.return %y : {y}
        }}"""
    model = braze.compile(parse_module(text), threads=2, cache=False)
    rng = np.random.default_rng(0)
    for rows, columns in itertools.product((0, 1, 7, 129), repeat=2):
        shapes = ((rows, 24), (24, columns), (columns,))
        x, w, b = (rng.standard_normal(shape, np.float32) for shape in shapes)
        powers = np.exp(x.astype(float) @ w + b)
        want = powers / powers.sum(1, keepdims=True)
        np.testing.assert_allclose(model(x, w, b), want, rtol=1e-4, atol=1e-7)


def test_a_half_operand_that_is_read_once_is_widened_where_it_lies():
    module = parse_module("""
      func.func @main(%x: tensor<1x256xf32>, %w: tensor<256x256xf16>) -> tensor<1x256xf32> {
        %y = graph.matmul %x, %w, widen = true : tensor<1x256xf32>
        func.return %y : tensor<1x256xf32>
      }""")
    braze.Pipeline.default().up_to("te").run(module)
    assert str(module).count("te.compute") == 1


@pytest.mark.parametrize(
    ("length", "stride", "lengths"), [(37, 1, [37]), (7, 1, [7]), ("@n", 2, [1, 2, 31, 70, 131])]
)
def test_depthwise_convolution_with_the_channels_first(length, stride, lengths):
    def tensor(form, size):
        if isinstance(size, int):
            return f"tensor<{form.replace('?', str(size))}xf32>"
        return f"tensor<{form}xf32, #braze.sizes<[{size}]>>"

    padded, steps = (length + 4, length) if stride == 1 else ("@n + 4", "((@n + 1) floordiv 2)")
    x, y = tensor("2x19x?", length), tensor("2x19x?", steps)
    text = f"""
        func.func @main(%x: {x}, %w: tensor<5x1x19xf32>) -> {y} {{
          %zero = graph.constant f32 0.0 : tensor<f32>
          %t = graph.transpose %x, perm = [0, 2, 1] : {tensor("2x?x19", length)}
          %p = graph.pad %t, %zero, low = [0, 2, 0], high = [0, 2, 0] : {tensor("2x?x19", padded)}
          %c = graph.conv %p, %w, strides = [{stride}], dilations = [1], groups = 19
              : {tensor("2x?x19", steps)}
          %y = graph.transpose %c, perm = [0, 2, 1] : {y}
          func.return %y : {y}
        }}"""
    model, rng = braze.compile(parse_module(text), threads=2, cache=False), np.random.default_rng(0)
    w = rng.standard_normal((5, 1, 19), np.float32)
    for n in lengths:
        data = rng.standard_normal((2, 19, n), np.float32)
        wide = np.pad(data, [(0, 0), (0, 0), (2, 2)])
        windows = np.lib.stride_tricks.sliding_window_view(wide, 5, axis=2)[:, :, ::stride]
        want = np.einsum("bcik,kc->bci", windows, w[:, 0])
        np.testing.assert_allclose(model(data, w), want, rtol=1e-4, atol=1e-5)
