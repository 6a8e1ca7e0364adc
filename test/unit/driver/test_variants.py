"""Models that are compiled at the call: for an input's value, or with an initializer overridden."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from models.oracle import model_from_text

import braze
from braze import BrazeError
from braze.driver import api
from braze.driver.lowering import lower
from braze.driver.variants import MAX_VARIANTS
from braze.frontends.onnx import OnnxModel
from braze.onnx_backend import Backend
from braze.tools import cli, opt

X = np.arange(12, dtype=np.float32)
RESHAPE = """g (float[n] x, int64[2] half, int64[1] axis) => (float[m] y) {
    shape = Add(half, half)  r = Reshape(x, shape)  y = ReduceSum<keepdims=0>(r, axis) }"""
SHIFT = "g (float[12] x, float[12] w) => (float[12] y) { y = Add(x, w) }"


@pytest.fixture
def builds(monkeypatch):
    """The requests that became a model."""
    done, build = [], api._build

    def counting(request, **options):
        model = build(request, **options)
        done.append(request)
        return model

    monkeypatch.setattr(api, "_build", counting)
    return done


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_each_value_is_compiled_once(target, builds):
    model = braze.compile(model_from_text(RESHAPE), target=target)
    assert repr(model) == "Model(x: f32[@n], half: i64[2], axis: i64[1]) -> (y: f32[@m])"
    assert model.stats.kernels == 0
    for axis in (0, 1, 0, 1):
        np.testing.assert_array_equal(model(X, [1, 3], [axis]), X.reshape(2, 6).sum(axis))
    assert len(builds) == 2
    assert model.stats.kernels == (target == "cpu")


def test_a_bad_value_is_refused_and_the_model_goes_on():
    model = braze.compile(model_from_text(RESHAPE), shapes={"x": (12,)}, target="reference")
    with pytest.raises(BrazeError, match=r"r: error: Reshape: .*cannot reshape"):
        model(X, [5, 5], [0])
    with pytest.raises(BrazeError, match="'half' must have the type int64"):
        model(X, np.float32([1, 3]), [0])
    with pytest.raises(BrazeError, match="missing input 'axis'"):
        model(X, [1, 3])
    assert model(X, [3, 1], [0]).tolist() == [30, 36]


def test_the_cache_is_bounded_and_shared_by_threads(builds):
    text = "g (int64[1] n) => (y) { y = ConstantOfShape(n) }"
    model = braze.compile(model_from_text(text), target="reference")
    sizes = [*range(MAX_VARIANTS)] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: len(model([n])), sizes)) == sizes
    assert len(builds) == MAX_VARIANTS
    for n in (*range(MAX_VARIANTS + 1), MAX_VARIANTS, 0):
        model([n])
    assert len(builds) == MAX_VARIANTS + 2


def test_an_axis_from_more_elements_than_fold():
    text = """g (float[3,4] x, int64[1000] mask) => (float[?] y) {
        n = ReduceSum(mask)  y = ReduceMax<keepdims=0>(x, n) }"""
    inputs = {"x": X.reshape(3, 4), "mask": (np.arange(1000) == 7).astype(np.int64)}
    assert braze.evaluate(model_from_text(text), inputs)[0].tolist() == [3, 7, 11]
    with pytest.raises(BrazeError, match="'mask', which has more than 65,536 elements"):
        braze.compile(model_from_text(text.replace("1000", "100000")))


def test_the_source_may_change_after_compiling():
    proto = model_from_text(RESHAPE)
    model = braze.compile(proto, target="reference")
    proto.graph.node[2].op_type = "ReduceMax"
    assert model(X, [3, 1], [0]).tolist() == [30, 36]


def test_unsupported_operators_are_reported_before_any_call():
    with pytest.raises(BrazeError, match=r"unsupported operator: my\.Magic"):
        braze.compile(model_from_text(RESHAPE.replace("ReduceSum", "my.Magic")))


def test_the_tools(tmp_path, capsys):
    path, inputs, out = (str(tmp_path / name) for name in ("m.onnx", "in.npz", "out.npz"))
    onnx.save(model_from_text(RESHAPE), path)
    np.savez(inputs, x=X, half=[3, 1], axis=[0])
    assert cli.main(["run", path, "--inputs", inputs, "-o", out]) == 0
    assert np.load(out)["y"].tolist() == [30, 36]
    assert opt.main([path]) == 1
    assert cli.main(["compile", path, "-o", str(tmp_path / "m.braze")]) == 1
    assert capsys.readouterr().err.count("the value of the input 'half'") == 2
    with pytest.raises(BrazeError, match=r"cannot be saved: .* the input 'half'"):
        braze.compile(path).save(tmp_path / "m.braze")


@pytest.mark.parametrize("is_file", [False, True])
def test_overriding_an_initializer(is_file, tmp_path, builds):
    onnx.save(proto := model_from_text(SHIFT, w=X), path := tmp_path / "m.onnx")
    model = braze.compile(path if is_file else proto)
    assert [port.name for port in model.inputs] == ["x"]
    np.testing.assert_array_equal(model(X, w=-X), 0 * X)
    np.testing.assert_array_equal(model.run({"x": X, "w": 2 * X})[0], 3 * X)
    np.testing.assert_array_equal(model(X), 2 * X)
    assert len(builds) == 2
    with pytest.raises(BrazeError, match="there is no input 'v'"):
        model(X, v=X)


def test_overriding_an_initializer_that_decides_a_shape():
    text = "g (float[12] x, int64[2] s) => (y) { y = Reshape(x, s) }"
    model = braze.compile(model_from_text(text, s=np.int64([3, 4])), target="reference")
    assert [model(X).shape, model(X, s=[2, 6]).shape, model(X).shape] == [(3, 4), (2, 6), (3, 4)]


def test_no_override_once_the_file_has_changed(tmp_path):
    onnx.save(model_from_text(SHIFT, w=X), path := tmp_path / "m.onnx")
    model = braze.compile(path, target="reference")
    path.unlink()
    with pytest.raises(BrazeError, match="there is no input 'w'"):
        model(X, w=X)


@pytest.mark.parametrize("kind", ["Reshape", "Expand"])
def test_a_shape_of_an_open_length_is_compiled_for(kind):
    text = f"g (float[12] x, int64[k] shape) => (float[] y) {{ y = {kind}(x, shape) }}"
    model = braze.compile(model_from_text(text), target="reference")
    for shape in ([12], [1, 1, 12]):
        np.testing.assert_array_equal(model(X, shape), X.reshape(shape), strict=True)


def test_dropout_takes_its_mode_from_an_input():
    text = "g (float[12] x, bool training) => (float[12] y) { y = Dropout(x, , training) }"
    model = braze.compile(model_from_text(text), target="reference")
    np.testing.assert_array_equal(model(X, False), X)
    with pytest.raises(BrazeError, match="training is not supported"):
        model(X, True)


def test_variants_share_their_packed_weights(monkeypatch):
    blocks, link = [], api.program_model

    def watching(program, threads):
        blocks.append(program.main.weights.memory)
        return link(program, threads)

    monkeypatch.setattr(api, "program_model", watching)
    text = "g (float[n] x, int64[3] s) => (float[] y) { r = Reshape(x, s)  y = MatMul(r, w) }"
    x, w = np.ones(512, np.float32), np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    model, other = (braze.compile(model_from_text(text, w=each)) for each in (w, -w))
    for each, shape, sign in [
        (model, (2, 4, 64), 1),
        (model, (4, 2, 64), 1),
        (other, (2, 4, 64), -1),
    ]:
        np.testing.assert_array_equal(each(x, shape), x.reshape(shape) @ w * sign)
    assert blocks[0] is blocks[1] is not blocks[2]


BROADCAST = "g (float[a,4] x, float[b,4] offset) => (float[c,4] y) { y = Add(x, offset) }"
SQUEEZE = """g (float[batch,4,frames] x) => (y) <int64[1] last = {2}, int64[1] one = {1}> {
    shape = Shape(x)  frames = Gather(shape, last)  single = Equal(frames, one)
    y = If(single) <then_branch = drop () => (a) { a = Squeeze(x, last) },
                    else_branch = keep () => (b) { b = Neg(x) }> }"""


def rows(count, *others):
    return np.arange(count * 4 * np.prod(others, dtype=int), dtype="f").reshape(count, 4, *others)


@pytest.mark.parametrize("is_file", [False, True])
def test_a_call_that_breaks_an_assumption_is_compiled_for(is_file, tmp_path, builds, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(source := model_from_text(BROADCAST), "m.onnx")
    model = braze.compile("m.onnx" if is_file else source)
    source.Clear()
    monkeypatch.chdir("/")
    with pytest.warns(match=r"compiles again .*'offset' must have the shape \[@a, 4\]") as caught:
        for a, b in (3, 1), (3, 3), (1, 2), (3, 1), (5, 5):
            np.testing.assert_array_equal(model(rows(a), rows(b)), rows(a) + rows(b))
    assert len(caught) == 1
    assert len(builds) == 3
    out = np.empty((3, 4), "f")
    assert model.run({"x": rows(3), "offset": rows(1)}, out=out)[0] is out
    np.testing.assert_array_equal(out, rows(3) + rows(1))


def test_an_open_size_that_was_taken_for_a_number_still_stretches():
    text = "g (float[a,4] x) => (float[3,4] y) { y = Add(x, w) }"
    model = braze.compile(model_from_text(text, w=rows(3)), target="reference")
    model = pickle.loads(pickle.dumps(model))
    with pytest.warns(match="compiles again"):
        np.testing.assert_array_equal(model(rows(1)), rows(1) + rows(3))


def test_a_call_that_is_wrong_for_the_source_is_imported_once(monkeypatch):
    model, imports = braze.compile(model_from_text(BROADCAST), target="reference"), []
    module = OnnxModel.module
    monkeypatch.setattr(OnnxModel, "module", lambda *a: imports.append(a) or module(*a))
    for _ in range(3):
        with pytest.raises(BrazeError, match=r"'offset' must have the shape \[@a, 4\], not"):
            model(rows(3), rows(2))
        with pytest.raises(BrazeError, match="must have the type float32"):
            model(rows(3), rows(1).astype("d"))
    assert len(imports) == 1


def test_a_model_that_needs_fixed_sizes_is_compiled_for_each_shape(builds, tmp_path):
    with pytest.warns(match="y: If: its branches give tensors of different ranks") as caught:
        model = braze.compile(model_from_text(SQUEEZE), target="reference")
        for count in (*range(1, MAX_VARIANTS + 2), 2, 1):
            x = rows(2, count)
            np.testing.assert_array_equal(model(x), x[..., 0] if count == 1 else -x)
    assert len(caught) == 1
    assert len(builds) == MAX_VARIANTS + 2
    assert str(model.inputs[0].spec) == "f32[@batch, 4, @frames]"
    with pytest.raises(BrazeError, match=r"must have the shape \[@batch, 4, @frames\]"):
        model(np.ones((2, 3, 1), "f"))
    with pytest.raises(BrazeError, match=r"cannot be saved: .*If: .*give the inputs' shapes"):
        model.save(tmp_path / "m.braze")
    with pytest.raises(BrazeError, match=r"y: error: If: .*; give the inputs' shapes"):
        braze.parse(model_from_text(SQUEEZE))


def test_a_value_and_then_shapes_may_both_be_needed():
    text = """g (float[n] x, int64[2] shape) => (float[m] y) <int64 two = {2}> {
        flat = Constant<value=int64[1] {-1}>()  r = Reshape(x, shape)  f = Reshape(r, flat)
        pieces = SplitToSequence(x, two)  y = ConcatFromSequence<axis=0>(pieces) }"""
    with pytest.warns(match="the number of pieces depends on @n"):
        model = braze.compile(model_from_text(text), target="reference")
        for count in (4, 6):
            np.testing.assert_array_equal(model(X[:count], [2, -1]), X[:count])


def test_typical_sizes_restrict_nothing():
    model = braze.compile(model_from_text(BROADCAST), typical={"a": (1, 4)})
    np.testing.assert_array_equal(model(rows(700), rows(700)), 2 * rows(700))
    with pytest.raises(BrazeError, match="typical size is given for 'batch', but the open sizes"):
        braze.compile(model_from_text(BROADCAST), typical={"batch": 1})
    with pytest.raises(BrazeError, match="the typical size of 'a' must be an integer"):
        braze.compile(model_from_text(BROADCAST), typical={"a": 1.5})


@pytest.mark.parametrize(
    ("shapes", "recorded"), [({}, "a = #braze.ints<[3, 3]>"), ({"offset": (2, 4)}, None)]
)
def test_a_hint_follows_its_size_when_that_is_merged_or_fixed(shapes, recorded, builds):
    braze.compile(model_from_text(BROADCAST), shapes=shapes, typical={"b": 3}, target="reference")
    text = str(lower(builds[0]))
    assert recorded in text if recorded else "braze.typical" not in text


def test_a_huge_hint_is_as_good_as_a_large_one():
    model = braze.compile(model_from_text(BROADCAST), typical={"a": 10**18})
    np.testing.assert_array_equal(model(rows(5), rows(5)), 2 * rows(5))


def test_the_command_runs_open_code_when_it_has_a_hint(tmp_path, builds):
    path, inputs, out = (str(tmp_path / name) for name in ("m.onnx", "in.npz", "out.npz"))
    onnx.save(model_from_text(BROADCAST), path)
    np.savez(inputs, x=rows(3), offset=rows(3))
    assert cli.main(["run", path, "--inputs", inputs, "--typical", "a=1", "-o", out]) == 0
    np.testing.assert_array_equal(np.load(out)["y"], 2 * rows(3))
    assert not builds[0].shapes


def test_the_warning_points_at_the_caller_and_options_are_checked_at_once():
    with pytest.warns(match="compiles again") as caught:
        braze.compile(model_from_text(SQUEEZE))
        braze.compile(model_from_text(BROADCAST), target="reference")(rows(3), rows(1))
    assert [each.filename for each in caught] == [__file__] * 2
    with pytest.raises(BrazeError, match="nope"):
        braze.compile(model_from_text(SQUEEZE), target="nope")


def test_no_shapes_are_asked_for_when_none_could_help():
    text = """g (float[3] x) => (y) <int64[1] one = {1}> {
        hits = NonZero(x)  count = Shape<start=1>(hits)  single = Equal(count, one)
        y = If(single) <then_branch = grow () => (a) { a = Unsqueeze(x, one) },
                        else_branch = keep () => (b) { b = Neg(x) }> }"""
    with pytest.raises(BrazeError, match=r"different ranks .* while compiling$"):
        braze.compile(model_from_text(text))
    assert not Backend.is_compatible(model_from_text(text))


def test_a_changed_file_is_named_when_a_call_needs_a_variant(tmp_path):
    onnx.save(model_from_text(BROADCAST), path := tmp_path / "m.onnx")
    model = braze.compile(path, target="reference")
    path.unlink()
    with pytest.raises(BrazeError, match=r"must have the shape .*m\.onnx has changed"):
        model(rows(3), rows(1))
