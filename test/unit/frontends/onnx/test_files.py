"""Reading model files: weights stay where they are, and damage gets one message."""

import contextlib
import random

import numpy as np
import onnx
import pytest
from models import workloads
from models.oracle import assert_agree, model_from_text, random_inputs, run_onnxruntime

from benchmarks.workloads import graphs
from braze import BrazeError
from braze.backends.reference import evaluate
from braze.dialects.core.types.literal import FileSpan
from braze.dialects.graph import ConstantOp
from braze.frontends.onnx import import_model

CELL = graphs.lstm_cell(2, 32)
TEXT = '<ir_version: 10, opset_import: ["": 20]>\n# é\ng (float[2] x) => (y) {\n\ty = Neg(x)\n}\n'


def files_referred_to(module):
    sources = [op.value.data.source for op in module.walk() if isinstance(op, ConstantOp)]
    return [source.path for source in sources if isinstance(source, FileSpan)]


def check_cell(path, weights_file):
    module = import_model(path)
    assert files_referred_to(module) == [str(weights_file.resolve())]
    inputs = random_inputs(CELL)
    assert_agree(evaluate(module, inputs), run_onnxruntime(CELL, inputs))


def save_with_external_data(folder, location="weights.bin"):
    """Write `model.onnx` and `weights.bin`; the model refers to the data as `location`."""
    folder.mkdir(exist_ok=True)
    model, path = graphs.lstm_cell(2, 32), folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            entry.value = location if entry.key == "location" else entry.value
    path.write_bytes(model.SerializeToString())
    return path


def test_weights_stay_in_the_model_file(tmp_path, monkeypatch):
    path = tmp_path / "modèle 1.onnx"
    onnx.save(CELL, path)
    monkeypatch.chdir(tmp_path)
    check_cell(path.relative_to(tmp_path), path)


def test_a_large_constant_node_stays_in_the_file(tmp_path):
    table = np.arange(1000, dtype=np.int16)
    model = model_from_text("g () => (y) { y = Constant<value=int16 {0}>() }")
    model.graph.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(table))
    onnx.save(model, tmp_path / "model.onnx")
    module = import_model(tmp_path / "model.onnx")
    assert files_referred_to(module)
    assert_agree(evaluate(module, {}), [table])


def test_weights_in_a_subgraph_or_a_function_stay_in_the_file(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 20, "my": 1]>
        g (float[2,300] x) => (y) { y = Scan(x) <num_scan_inputs=1, body = step (row) => (r) {
            a = Constant<value=float {0}>()  b = my.Table()  c = Mul(a, b)  r = Add(row, c) }> }
        <domain: "my", opset_import: ["": 20]>
        Table () => (t) { t = Constant<value=float {0}>() }""")
    for node in (model.graph.node[0].attribute[1].g.node[0], model.functions[0].node[0]):
        node.attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(np.arange(300, dtype="f")))
    onnx.save(model, tmp_path / "model.onnx")
    module = import_model(tmp_path / "model.onnx")
    assert len(files_referred_to(module)) == 2
    assert evaluate(module, {"x": np.ones((2, 300), "f")})[0][1, 299] == 299**2 + 1


def test_external_data(tmp_path):
    check_cell(save_with_external_data(tmp_path), tmp_path / "weights.bin")


def test_external_data_in_a_cache_of_links(tmp_path):
    path = save_with_external_data(tmp_path / "snapshot")
    (tmp_path / "blobs").mkdir()
    for name, blob in [("model.onnx", "1a"), ("weights.bin", "2b")]:
        link = path.with_name(name)
        link.symlink_to(link.rename(tmp_path / "blobs" / blob))
    check_cell(path, tmp_path / "blobs" / "2b")


@pytest.mark.parametrize("location", ["../weights.bin", "{root}/weights.bin", "link.bin"])
def test_external_data_may_not_leave_the_folder(location, tmp_path):
    path = save_with_external_data(tmp_path / "model", location.format(root=tmp_path))
    path.with_name("link.bin").symlink_to(
        path.with_name("weights.bin").rename(tmp_path / "weights.bin")
    )
    with pytest.raises(BrazeError, match="outside the model's folder"):
        import_model(path)


def test_external_data_that_is_short_missing_or_not_loaded(tmp_path):
    path, weights = save_with_external_data(tmp_path), tmp_path / "weights.bin"
    with pytest.raises(BrazeError, match="pass the model's path"):
        import_model(onnx.load(path, load_external_data=False))
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(BrazeError, match=r"weights\.bin is truncated"):
        import_model(path)
    weights.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(BrazeError, match=r"weights\.bin is a Git LFS pointer"):
        import_model(path)
    weights.unlink()
    with pytest.raises(BrazeError, match=r"weights\.bin is missing"):
        import_model(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_as_editors_save_it(encoding, newline, tmp_path):
    path = tmp_path / "model.onnxtxt"
    path.write_text(TEXT, encoding, newline=newline)
    assert evaluate(import_model(path), {"x": np.float32([1, 2])})[0].tolist() == [-1, -2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.onnx", None, "No such file"),
        ("a.onnx", b"", "the file is empty"),
        ("a.onnxtxt", b"", "the file is empty"),
        ("a.onnx", CELL.SerializeToString()[:9000], "truncated or is not an ONNX model"),
        ("a.onnx", b"<!DOCTYPE html>", "truncated or is not an ONNX model"),
        ("a.onnx", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.onnxtxt", TEXT[:-9].encode(), "not an ONNX model: .*line: 4"),
        ("a.onnxtxt", TEXT.replace("[2]", f"[{10**30}]").encode(), "not an ONNX model"),
        ("a.onnxtxt", TEXT.encode("latin-1"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file(name, content, message, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(BrazeError, match=f"{name}: error: .*{message}"):
        import_model(tmp_path / name)


def test_a_folder_is_not_a_model(tmp_path):
    with pytest.raises(BrazeError, match="cannot read the file"):
        import_model(tmp_path)


def test_damage_gives_a_valid_module_or_a_braze_error(tmp_path):
    intact = workloads.tree_walk("rows", trees=3, depth=2).SerializeToString()
    choose, path = random.Random(0), tmp_path / "model.onnx"
    for _ in range(500):
        damaged = bytearray(intact)
        damaged[choose.randrange(len(intact))] = choose.randrange(256)
        path.write_bytes(damaged)
        with contextlib.suppress(BrazeError):
            import_model(path).verify()
