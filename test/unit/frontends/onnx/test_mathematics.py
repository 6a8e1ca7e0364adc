"""Composed functions, Einsum, Attention, transforms, Det, lookups and padding, as native code."""

import numpy as np
import pytest
from models.oracle import assert_agree, model_from_text, random_inputs, run_onnxruntime
from onnx.reference import ReferenceEvaluator

import braze
from braze.frontends.common import transcendental


def model_of(inputs, body, outputs="y", opset=29, **constants):
    constants = {name: np.asarray(value) for name, value in constants.items()}
    return model_from_text(f"g ({inputs}) => ({outputs}) {{ {body} }}", opset, **constants)


def run(model, inputs):
    return braze.compile(model, cache=False).run(inputs)


def check(model, oracle=None, **sizes):
    inputs = random_inputs(model, **sizes)
    expected = oracle(model, inputs) if oracle else ReferenceEvaluator(model).run(None, inputs)
    assert_agree(run(model, inputs), expected)


def declared(shapes, kind="float"):
    return ", ".join(f"{kind}{list(shape) or ''} x{n}" for n, shape in enumerate(shapes))


@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_composed_functions_are_within_8_ulps(kind, dtype):
    names, info = list(transcendental.FUNCTIONS), np.finfo(dtype)
    body = " ".join(f"{name} = {name.capitalize()}(x)" for name in names)
    reach = np.log(float(info.max))
    magnitudes = np.exp(np.linspace(np.log(float(info.smallest_subnormal)), reach - 1e-3, 4000))
    near_1 = 1 + np.outer([-1, 1], np.logspace(-17, 0, 300)).ravel()
    edges = [0, 1, np.inf, np.nan, info.max, *np.linspace(reach - 1, reach + 1, 51)]
    x = np.concatenate([magnitudes, near_1, np.linspace(0, 100, 20001), edges]).astype(dtype)
    x = np.concatenate([x, -x])
    results = run(model_of(f"{kind}[n] x", body, ", ".join(names)), {"x": x})
    for name, actual in zip(names, results, strict=True):
        with np.errstate(all="ignore"):
            exact = getattr(np, name)(x.astype(np.float64)).astype(dtype)
        finite = np.isfinite(exact)
        np.testing.assert_array_equal(actual[~finite], exact[~finite], name)
        np.testing.assert_array_equal(np.signbit(actual[finite]), np.signbit(exact[finite]), name)
        assert np.abs((actual[finite] - exact[finite]) / np.spacing(exact[finite])).max() <= 8, name


def test_softplus_keeps_tiny_results():
    (y,) = run(model_of("float[2] x", "y = Softplus(x)"), {"x": np.float32([-30, 100])})
    np.testing.assert_allclose(y, [np.exp(-30), 100], 1e-6)


@pytest.mark.parametrize(("fmod", "oracle"), [(0, np.mod), (1, np.fmod)])
def test_mod_of_floats(fmod, oracle):
    x = np.float32([0, -0.0, 5.5, -5.5, 0.1, 11, 1e30, np.inf, -np.inf, np.nan])
    model = model_of("float[10,1] a, float[10] b", f"y = Mod<fmod={fmod}>(a, b)")
    with np.errstate(all="ignore"):
        expected = oracle(x[:, None], x)
    (y,) = run(model, {"a": x[:, None], "b": x})
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(np.signbit(y[y == 0]), np.signbit(expected[y == 0]))


def test_hardmax_of_an_empty_axis():
    check(model_of("float[2,0] x", "y = Hardmax(x)"), lambda _, inputs: [inputs["x"]])


def test_bit_cast():
    check(model_of("float[3,5] x", "a = BitCast<to=6>(x)  b = Neg(a)  y = BitCast<to=12>(b)"))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bqhd,bkhd->bhqk", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iji->j", [(3, 2, 3)]),
        ("i...ii->...i", [(3, 2, 3, 3)]),
        ("ab,bc,cd,d->a", [(5, 6), (6, 7), (7, 8), (8,)]),
        ("ij,ij,jk->ki", [(2, 1), (2, 3), (3, 4)]),
        ("b,Aa,", [(2,), (3, 4), ()]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes):
    names = ", ".join(f"x{n}" for n in range(len(shapes)))
    model = model_of(declared(shapes), f'y = Einsum<equation="{equation}">({names})')
    check(model, lambda _, inputs: [np.einsum(equation, *inputs.values())])


def test_einsum_of_open_sizes_and_integers():
    check(model_of("int64[n,n] a, int64[n,m] b", 'y = Einsum<equation="ii,ij->j">(a, b)'), n=3, m=4)


def test_einsum_contracts_the_cheapest_pair_first():
    body = 'y = Einsum<equation="ab,bc,c->a">(x0, x1, x2)'
    assert "50x70" not in str(braze.parse(model_of(declared([(50, 60), (60, 70), (70,)]), body)))


@pytest.mark.parametrize("past", [0, 5])
def test_attention_of_grouped_heads_with_an_open_past(past):
    model = model_of(
        "float[b,s,32] q, float[b,s,16] k, float[b,s,12] v, bool[b,1,s,t] mask,"
        "float[b,2,p,8] old_k, float[b,2,p,6] old_v",
        "y, new_k, new_v, shown = Attention<q_num_heads=4, kv_num_heads=2, is_causal=1,"
        "softcap=2.0, left_window_size=3, qk_matmul_output_mode=3>(q, k, v, mask, old_k, old_v)",
        "y, new_k, new_v, shown",
    )
    check(model, b=2, s=3, p=past, t=past + 2)


@pytest.mark.parametrize("tokens", [2, 40])
def test_grouped_matmul_copies_no_weights_for_each_token(tokens):
    model = model_of(
        f"float[{tokens},64] x, float[10,64,48] w, int64[{tokens},2] i, float[10,48] bias",
        "a = Abs(i)  y = GroupedMatMul(x, w, a, bias)",
    )
    check(model)
    assert (
        braze.compile(model, cache=False, threads=1).stats.scratch_bytes < tokens * 2 * 64 * 48 * 4
    )


def test_flex_attention_expands():
    model = model_of(declared([(1, 2, 3, 4)] * 3), "y = ai.onnx.preview.FlexAttention(x0, x1, x2)")
    model.opset_import.add(domain="ai.onnx.preview", version=1)
    check(model)


@pytest.mark.parametrize("groups", [4, 2])
def test_attention_is_one_kernel(groups):
    shapes = [(1, 4, 64, 32), *[(1, groups, 64, 32)] * 2]
    model = model_of(declared(shapes), "y = Attention<is_causal=1>(x0, x1, x2)")
    assert braze.compile(model, cache=False).stats.kernels == 1


@pytest.mark.parametrize(
    ("shape", "length", "options"),
    [
        ("2,400,1", 400, "onesided=1"),
        ("1,70,2", 67, "inverse=1"),
        ("1,5000,2", 8192, "inverse=0"),
        ("2,n,2", 12, "inverse=1, onesided=1"),
        ("2,5,2", 9, "inverse=1, onesided=1"),
    ],
)
def test_dft(shape, length, options):
    check(model_of(f"double[{shape}] x", f"y = DFT<{options}>(x, length)", length=length), n=4)


def test_stft_of_an_open_length():
    model = model_of("float[2,n,1] x, float[16] w", "y = STFT(x, step, w)", opset=20, step=5)
    check(model, run_onnxruntime, n=43)


def test_mel_weight_matrix():
    edges = {"low": np.float32(20), "high": np.float32(7600)}
    body = "y = MelWeightMatrix(bands, length, rate, low, high)"
    check(model_of("", body, bands=40, length=400, rate=16000, **edges))


def test_det_pivots_and_survives_singular_matrices():
    x = np.random.default_rng(0).standard_normal((4, 7, 7))
    x[0], x[1, :, 2], x[2, 0, 0] = np.eye(7)[::-1], 0, 0
    assert_agree(run(model_of("double[b,n,n] x", "y = Det(x)"), {"x": x}), [np.linalg.det(x)])


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
@pytest.mark.parametrize("shape", ["3,4", "n,m", "1,2"])
def test_pad(mode, shape):
    model = model_of(f"float[{shape}] x", f'y = Pad<mode="{mode}">(x, p)', p=[2, 0, 1, 3])
    check(model, lambda _, inputs: [np.pad(inputs["x"], [(2, 1), (0, 3)], mode)], n=2, m=5)


def test_pad_crops_before_it_reflects():
    model = model_of("float[5] x", 'y = Pad<mode="reflect">(x, p)', opset=20, p=[-1, 2])
    check(model, run_onnxruntime)


def test_gather_nd_checks_each_index_against_its_own_axis():
    model = braze.compile(
        model_of("float[2,3,4] x, int64[2,2] i", "y = GatherND<batch_dims=1>(x, i)")
    )
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    assert model(x, np.array([[1, -1], [-3, 2]])).tolist() == [7, 14]
    with pytest.raises(braze.BrazeError, match="out of range"):
        model(x, np.array([[0, 4], [0, 0]]))


def test_one_hot_eye_like_and_reverse_sequence():
    model = model_of(
        "int64[n,4] i, float[2] v, float[3,n,2] x",
        "y = OneHot<axis=1>(i, depth, v)  z = EyeLike<k=1, dtype=1>(i)"
        "  t = ReverseSequence<batch_axis=0, time_axis=1>(x, lengths)",
        "y, z, t",
        opset=20,
        depth=6,
        lengths=[1, 5, 3],
    )
    check(model, run_onnxruntime, n=5)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_tf_idf_vectorizer(mode):
    body = f"""a = Mod(x, three)  y = TfIdfVectorizer<mode="{mode}", min_gram_length=1,
        max_gram_length=3, max_skip_count=2, ngram_counts=[0,2,6], ngram_indexes=[4,0,2,1,3],
        pool_int64s=[0,2, 1,1,2,0, 0,1,2], weights=[0.5,2.0,3.0,4.0,5.0]>(a)"""
    check(model_of("int64[3,n] x", body, opset=20, three=3), run_onnxruntime, n=20)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('Einsum<equation="ij,jk">(m)', "does not have 1 operands"),
        ('Einsum<equation="ijk">(m)', "does not fit"),
        ('Einsum<equation="i.">(m)', "at most one ellipsis"),
        ('Einsum<equation="ij->k">(m)', "no operand has"),
        ('Einsum<equation="ij,jk">(m, m)', "j has the sizes 3 and 2"),
        ("Det(m)", "square matrices"),
        ("DFT(m)", "one or two parts"),
        ("Attention(m, m, m)", "needs four axes"),
        ("BitCast<to=7>(m)", "differ in width"),
        ("GatherND(m, m)", "cannot index"),
    ],
)
def test_refusals(body, reason):
    with pytest.raises(braze.BrazeError, match=reason):
        braze.parse(model_of("float[2,3] m", f"y = {body}"))
