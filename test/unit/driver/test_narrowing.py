"""`precision=` and `weights=` reach the passes from every way in, and are kept with a request."""

import pickle

import ml_dtypes
import numpy as np
import onnx
import pytest
from models.oracle import model_from_text

import braze
from braze import onnx_backend
from braze.backends.cpu import assembly
from braze.dialects.core.text import print_ir
from braze.driver.request import Request
from braze.driver.targets import choose_target
from braze.tools import cli, opt

RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal((3, 64), np.float32), RANDOM.standard_normal((64, 64), np.float32)
LAYER = "g (float[3,64] x, float[64,64] w) => (float[3,64] y) { y = MatMul(x, w) }"
GEMM = "g (float[3,64] x, float[64,64] w, float[3,64] c) => (float[3,64] y) { y = Gemm(x, w, c) }"


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float64)


def assert_close(have, want):
    """A hundred times closer than bf16 is to f32."""
    np.testing.assert_allclose(have, want, rtol=0, atol=1e-4)


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("BRAZE_CACHE_DIR", str(tmp_path / "cache"))
    onnx.save(model_from_text(LAYER, w=W), path := tmp_path / "m.onnx")
    return path


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "f8"}, "precision='f8' is unknown: choose from f32, bf16, tf32, tf32x3"),
        ({"precision": None}, "precision=None is unknown"),
        ({"weights": "int2"}, "weights='int2' is unknown: choose from int8, int4, bf16"),
        ({"weights": W}, "is unknown: choose from int8"),
    ],
)
def test_an_unknown_value_is_named(options, message, source):
    for call in (braze.Pipeline.default, lambda **given: braze.compile(source, **given)):
        with pytest.raises(braze.BrazeError, match=message):
            call(**options)


@pytest.mark.parametrize("keyword", ["precision", "weights"])
def test_a_pipeline_takes_the_keywords_itself(keyword, source):
    with pytest.raises(braze.BrazeError, match="give precision and weights to Pipeline"):
        braze.compile(source, pipeline=braze.Pipeline.default(), **{keyword: "bf16"})
    pipeline = braze.Pipeline.default(**{keyword: "bf16"})
    assert braze.Pipeline(str(pipeline)) == pipeline
    left = rounded(X) if keyword == "precision" else X
    assert_close(braze.compile(source, pipeline=pipeline, target="reference")(X), left @ rounded(W))


def test_the_reference_target_rounds_on_any_host(source):
    model = braze.compile(source, precision="bf16", target="reference")
    assert_close(pickle.loads(pickle.dumps(model))(X), rounded(X) @ rounded(W))


def test_the_cache_keeps_each_apart(source, tmp_path):
    for _ in range(2):
        assert_close(braze.compile(source)(X), X @ W)
        assert_close(braze.compile(source, weights="bf16")(X), X @ rounded(W))
    braze.compile(source, precision="bf16")
    assert len(list((tmp_path / "cache").glob("*.braze*"))) == 3


def test_a_pickled_model_keeps_them_for_what_it_compiles_later():
    """Overriding an initializer compiles the model again."""
    proto = model_from_text(GEMM, w=W, c=X)
    model = pickle.loads(pickle.dumps(braze.compile(proto, weights="bf16")))
    assert_close(model(X, c=-X), X @ rounded(W) - X)


def test_a_request_that_was_pickled_without_them(source):
    request = Request(source, {}, (), None, True, None, None)
    del vars(request)["precision"], vars(request)["weights"]
    assert pickle.loads(pickle.dumps(request)).passes() == braze.Pipeline.default()


def test_the_onnx_backend(source):
    (y,) = onnx_backend.prepare(onnx.load(source), weights="bf16").run([X])
    assert_close(y, X @ rounded(W))


@pytest.mark.parametrize(
    ("flags", "left"),
    [("--weights=bf16 --remove-pass=cse", X), ("--precision=bf16 --target=reference", rounded(X))],
)
def test_the_command(flags, left, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", x=X)
    assert cli.main(f"run m.onnx --inputs in.npz -o out.npz {flags}".split()) == 0
    with np.load("out.npz") as outputs:
        assert_close(outputs["y"], left @ rounded(W))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run m.braze --weights=int8", "--weights has no effect on a saved model"),
        ("run m.braze --precision=bf16", "--precision has no effect on a saved model"),
        ("run m.onnx --weights=int3", "invalid choice: 'int3'"),
    ],
)
def test_mistakes_in_the_command(line, message, capsys):
    assert cli.main(line.split()) == 1
    assert message in capsys.readouterr().err


def test_check_each_goes_on_from_the_narrowed_model(source):
    assert opt.main([str(source), "--narrow-weights", "--canonicalize", "--check-each"]) == 0


@pytest.mark.parametrize(("target", "name"), [("znver4", "vdpbf16ps"), ("apple-m2", "bfdot")])
def test_precision_uses_the_targets_instruction(target, name, source):
    choose_target(module := braze.parse(source), target)
    braze.Pipeline.default(precision="bf16").run(module)
    assert name in assembly(module)
    assert_close(braze.evaluate(module, {"x": X})[0], rounded(X) @ rounded(W))


def test_precision_changes_nothing_without_the_instruction(source, capsys):
    def compiled(precision):
        choose_target(module := braze.parse(source), "haswell")
        braze.Pipeline.default(precision=precision).run(module)
        return print_ir(module)

    assert compiled("bf16") == compiled("f32")
    assert "haswell has no bf16 instruction" in capsys.readouterr().err
