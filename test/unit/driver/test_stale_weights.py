"""Whatever refers to a model's file gives the weights that it was made for, or an error."""

import os
import pickle
import re
import shutil
import zlib

import numpy as np
import onnx
import pytest
from models.oracle import model_from_text
from onnx import TensorProto, helper
from support.layer_files import X, assert_computes, write_layer

import braze
from braze.dialects.core.types import file_span
from braze.frontends.onnx import importer

TARGETS = ["cpu", "reference", "cuda-sim"]


def refused():
    return pytest.raises(braze.BrazeError, match="has changed")


def change_weights(path):
    """In place, and with the old size and time of modification."""
    status, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x40
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture(params=["m.onnx", "w"], ids=["inside", "external"])
def layer(request, tmp_path):
    """The model's file, the one with its weights, and what it computes."""
    (folder := tmp_path / "first").mkdir()
    function = write_layer(folder / "m.onnx", external=request.param == "w")
    return folder / "m.onnx", folder / request.param, function


def printed(module, path):
    path.write_text(str(module))
    return path


def test_a_module_in_memory(layer):
    path, weights, function = layer
    module = braze.parse(path)
    assert_computes(lambda x: braze.evaluate(module, {"x": x})[0], function)
    change_weights(weights)
    with refused():
        braze.evaluate(module, {"x": X})
    text = printed(module, path.with_suffix(".mlir"))
    assert "crc32 = lost" in str(braze.parse(text))
    for source, target in [(text, "reference"), *((module, target) for target in TARGETS)]:
        with refused():
            braze.compile(source, target=target)


@pytest.mark.parametrize("level", ["graph", "te", "loop"])
def test_printed_text(layer, level):
    path, weights, function = layer
    braze.Pipeline.default().up_to(level).run(module := braze.parse(path))
    text = printed(module, path.with_suffix(".mlir"))
    assert_computes(braze.compile(text), function)  # It is in the cache from here on.
    change_weights(weights)
    for target in (None, "reference"):
        with refused():
            braze.compile(text, target=target)


def test_the_mark_is_the_crc_of_the_bytes(layer):
    path, weights, _ = layer
    offset, count, crc = re.search(
        r"= (\d+), count = (\d+), crc32 = (\w+)", str(braze.parse(path))
    ).groups()
    assert zlib.crc32(weights.read_bytes()[int(offset) :][: 4 * int(count)]) == int(crc, 16)


def test_text_can_be_copied_with_its_model(layer, tmp_path):
    path, weights, function = layer
    printed(braze.parse(path), path.with_suffix(".mlir"))
    copy = shutil.copytree(path.parent, tmp_path / "second", copy_function=shutil.copyfile)
    for step in (weights.touch, lambda: change_weights(weights), weights.unlink):
        step()
        assert_computes(braze.compile(copy / "m.mlir", target="reference"), function)
    change_weights(copy / weights.name)
    with pytest.raises(braze.BrazeError, match="cannot read weights"):
        braze.compile(copy / "m.mlir", target="reference")


def test_compiling_a_model_computes_no_checksum(layer, monkeypatch):
    monkeypatch.delattr(file_span, "_crc32")
    assert_computes(braze.compile(layer[0]), layer[2])


def test_a_model_that_is_saved_again_while_it_is_imported(tmp_path, monkeypatch):
    def read_and_save(path, read=importer.read_model):
        proto = read(path)
        write_layer(path, seed=1)
        return proto

    write_layer(tmp_path / "m.onnx")
    monkeypatch.setattr(importer, "read_model", read_and_save)
    with refused():
        braze.parse(tmp_path / "m.onnx")


@pytest.mark.parametrize("target", TARGETS[:2])
def test_an_override_after_external_data_has_changed(target, tmp_path):
    ones, text = np.ones(300, np.float32), "g (float[300] x) => (y) { y = Add(x, w) }"
    proto, path = model_from_text(text, x=ones, w=ones), tmp_path / "m.onnx"
    onnx.save(proto, path, save_as_external_data=True, all_tensors_to_one_file=False)
    first, cached, early = (braze.compile(path, target=target) for _ in range(3))
    assert early(x=2 * ones)[0] == 3
    change_weights(tmp_path / "w")
    np.testing.assert_array_equal(early(x=3 * ones), 4 * ones)
    for model in (first, cached, pickle.loads(pickle.dumps(first))):
        np.testing.assert_array_equal(model(), 2 * ones)
        with refused():
            model(x=ones)


def test_compiling_at_the_call_with_weights_of_four_bits(tmp_path):
    def save(byte):
        text = (
            """g (int64[2] shape) => (y) { z = DequantizeLinear(w, one)  y = Reshape(z, shape) }"""
        )
        proto = model_from_text(text, 21, one=np.float32(1))
        weights = helper.make_tensor("w", TensorProto.INT4, [1024], bytes([byte]) * 512, raw=True)
        proto.graph.initializer.append(weights)
        onnx.save(proto, tmp_path / "m.onnx")

    save(0x11)
    model = braze.compile(tmp_path / "m.onnx", target="reference")
    save(0x22)
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(each([2, 512]), np.ones((2, 512)))
