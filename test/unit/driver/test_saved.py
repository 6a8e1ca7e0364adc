"""`model.save` and `braze.load`. The file is taken apart as docs/guide/saved-models.md says."""

import gc
import io
import json
import os
import pickle
import struct
import sys
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.layer_files import X, assert_computes, write_layer
from support.processes import in_new_python

import braze
from braze.backends.cpu import compile_program
from braze.dialects.core.text import parse_module
from braze.driver.saved import save_program
from braze.runtime.cpu.processors import host_processor
from braze.runtime.cpu.program import Frame
from braze.runtime.formats.container import FileReader, write_file
from braze.tools.cli import main


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    """A saved model's bytes, and what it computes."""
    folder = tmp_path_factory.mktemp("layer")
    function = write_layer(folder / "m.onnx")
    braze.compile(folder / "m.onnx", cache=False).save(folder / "m.braze")
    return (folder / "m.braze").read_bytes(), function


@pytest.fixture
def path(layer, tmp_path):
    (tmp_path / "m.braze").write_bytes(layer[0])
    return tmp_path / "m.braze"


def header_of(data):
    magic, version, checksum, offset, size = struct.unpack_from("<8sIIQQ", data)
    assert (magic, version, offset + size) == (b"\x89BRAZE\r\n", 2, len(data))
    assert zlib.crc32(data[offset:]) == checksum
    return json.loads(data[offset:])


def change_header(path, change):
    data = path.read_bytes()
    header, (offset,) = header_of(data), struct.unpack_from("<Q", data, 16)
    change(header)
    text = json.dumps(header).encode()
    fields = struct.pack("<IQQ", zlib.crc32(text), offset, len(text))
    path.write_bytes(data[:12] + fields + data[32:offset] + text)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_loaded_model_runs_at_any_size_and_saves_the_same_bytes(layer, path, threads):
    model = braze.load(path, threads=threads)
    for rows in (0, 1, 9):
        assert_computes(model, layer[1], X[:rows])
    assert repr(model) == "Model(x: f32[@rows, 160]) -> (y: f32[@rows, 120])"
    model.save(path)
    assert path.read_bytes() == layer[0]
    assert os.listdir(path.parent) == [path.name]


def mapped_files():
    return Path("/proc/self/maps").read_text()


def test_a_mapped_model_outlives_its_file_and_pickles(layer, path):
    model = braze.load(path, mmap=True)
    assert sys.platform != "linux" or str(path) in mapped_files()
    model.save(path)
    assert path.read_bytes() == layer[0]
    path.unlink()
    for each in model, pickle.loads(pickle.dumps(model)):
        assert_computes(each, layer[1])
    del model
    gc.collect()
    assert sys.platform != "linux" or str(path) not in mapped_files()


def test_mapped_weights_are_used_in_place_and_checked(layer, path):
    model, place = braze.load(path, mmap=True), header_of(layer[0])["sections"]["main.weights"]
    with path.open("r+b") as file:
        file.seek(place["offset"])
        file.write(bytes(place["size"]))
    assert not model(X).any()
    with pytest.raises(braze.BrazeError, match="fails its checksum"):
        braze.load(path, mmap=True)
    with pytest.raises(braze.BrazeError, match="mmap must be True or False"):
        braze.load(path, mmap="r")


def test_the_file_is_as_documented(layer):
    data = layer[0]
    header = header_of(data)
    assert header["inputs"] == [
        {"name": "x", "type": "f32", "shape": [[[1, ["symbol", "rows"]]], 160]}
    ]
    assert list(header["entries"]) == ["main"]  # The weights are packed already.
    assert header["sections"]["main.weights"]["offset"] % 65536 == 0
    for place in header["sections"].values():
        section = data[place["offset"] :][: place["size"]]
        assert [zlib.crc32(section)] == place["crc32"]
    assert " ".join(f"{word.name}={word.value}" for word in Frame) == (
        "ERROR=0 ARENA=1 PRIVATE=2 PRIVATE_BYTES=3 STATICS=4 BARRIER=5 SIZES=6 CLAIM=7 POLL=8 "
        "CALLER=9 BUFFERS=12"
    )


def test_names_constraints_and_messages_survive(tmp_path):
    text = """
    !x = tensor<?xbf16, #braze.sizes<[@"n 层"]>>
    !half = tensor<?xi64, #braze.sizes<[max(@"n 层" floordiv 2 - 1, @"n 层" mod 3)]>>
    func.func @main(%x: !x, %i: !half) -> tensor<?xbf16, #braze.sizes<[SIZE]>> attributes {
        inputs = ["a\\22b", "i"], outputs = ["层"], requires = #braze.sizes<[@"n 层" - 4]>} {
      %y = graph.gather %x, %i, axis = 0 : tensor<?xbf16, #braze.sizes<[SIZE]>>
      func.return %y : tensor<?xbf16, #braze.sizes<[SIZE]>>
    }""".replace("SIZE", 'max(@"n 层" floordiv 2 - 1, @"n 层" mod 3)')
    compiled = braze.compile(parse_module(text))
    compiled.save(tmp_path / "m.braze")
    model, x = braze.load(tmp_path / "m.braze"), np.arange(6).astype(ml_dtypes.bfloat16)
    assert (model.inputs, model.outputs) == (compiled.inputs, compiled.outputs)
    assert model(x, [5, 0]).tolist() == [5, 0]
    with pytest.raises(braze.BrazeError, match="out of range"):
        model(x, [6, 0])
    with pytest.raises(braze.BrazeError, match="- 4 >= 0"):
        model(x[:2], [0, 0])


def test_loading_imports_neither_xdsl_nor_onnx(path):
    code = """
        import sys, braze, numpy
        sys.addaudithook(lambda event, _: event.startswith("pickle.") and sys.exit(event))
        braze.load(sys.argv[1])(numpy.ones((2, 160), numpy.float32))
        print({"xdsl", "onnx"} & set(sys.modules))
    """
    assert in_new_python(code, path) == "set()"


def test_a_live_model_owes_nothing_to_its_file(layer, path):
    model = braze.load(path)
    path.write_bytes(b"")
    assert_computes(model, layer[1])


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("fuse", [True, False])
def test_nor_to_its_source(tmp_path, target, fuse):
    function = write_layer(source := tmp_path / "m.onnx")
    unpacked = braze.Pipeline.default().remove("hoist-packing")
    model = braze.compile(source, target=target, pipeline=None if fuse else unpacked, cache=False)
    write_layer(source, seed=1)
    assert_computes(model, function)
    source.write_bytes(b"")
    assert_computes(model, function)


def test_a_file_that_keeps_its_init(tmp_path):
    """As one for another processor does."""
    function = write_layer(tmp_path / "m.onnx")
    braze.Pipeline.default().run(module := braze.parse(tmp_path / "m.onnx"))
    save_program(str(path := tmp_path / "m.braze"), compile_program(module))
    assert header_of(path.read_bytes())["sections"]["main.weights"]["size"] < 1000
    assert_computes(braze.load(path), function)


def test_compiling_for_another_architecture(tmp_path):
    write_layer(source := tmp_path / "m.onnx")
    target = "aarch64" if host_processor().arch == "x86_64" else "x86-64-v3"
    path = tmp_path / "m.braze"
    assert main(["compile", str(source), "--target", target, "-o", str(path)]) == 0
    assert list(header_of(path.read_bytes())["entries"]) == ["main", "init"]
    with pytest.raises(braze.BrazeError, match=r"m\.braze: code for \w+ cannot run on this"):
        braze.load(path)


def test_every_truncation_is_refused(layer, path):
    data = layer[0]
    for length in (0, 5, 31, 32, 1000, len(data) // 2, len(data) - 1):
        path.write_bytes(data[:length])
        with pytest.raises(braze.BrazeError, match=r"m\.braze: the file is truncated"):
            braze.load(path)


def test_every_flipped_bit_is_refused(layer, path):
    data, random = layer[0], np.random.default_rng(0)
    places = [*header_of(data)["sections"].values(), {"offset": len(data) - 400, "size": 400}]
    positions = [*range(32)]
    for place in places:
        inside = [0, place["size"] - 1, *random.integers(place["size"], size=20)]
        positions += [place["offset"] + each for each in inside]
    for position in positions:
        damaged = bytearray(data)
        damaged[position] ^= 1 << int(random.integers(8))
        path.write_bytes(damaged)
        with pytest.raises(braze.BrazeError, match=r"damaged|truncated|newer|not a saved"):
            braze.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h: h["requires"].append("teleport"), "uses 'teleport': it needs a newer Braze"),
        (lambda h: h["target"]["features"].append("avx9"), "this processor lacks avx9"),
        (lambda h: h["target"].update(system="plan9"), "code for plan9 cannot run on"),
        (lambda h: h["entries"]["main"].update(symbol="absent"), "cannot link the code"),
        (lambda h: h.pop("inputs"), "header is malformed"),
    ],
)
def test_a_file_that_cannot_run_is_refused_with_the_reason(path, change, message):
    change_header(path, change)
    with pytest.raises(braze.BrazeError, match=message):
        braze.load(path)


def test_a_newer_format_is_refused_and_unknown_keys_are_not(layer, path):
    change_header(path, lambda header: header.update(future=[1]))
    assert_computes(braze.load(path), layer[1])
    path.write_bytes(layer[0][:8] + struct.pack("<I", 3) + layer[0][12:])
    with pytest.raises(braze.BrazeError, match="format 3, and this Braze reads up to 2"):
        braze.load(path)


def test_mistaken_arguments(path, tmp_path):
    write_layer(source := tmp_path / "m.onnx")
    model, reference = braze.load(path), braze.compile(source, target="reference")
    for call, message in [
        (lambda: braze.load(source), "not a saved Braze model"),
        (lambda: braze.load(tmp_path), "must be a regular file"),
        (lambda: braze.load(tmp_path / "absent"), "cannot read the file"),
        (lambda: braze.load(3), "expected the path of a file"),
        (lambda: braze.load(path, threads=0), "threads must be"),
        (lambda: braze.compile(path), "use braze.load"),
        (lambda: model.save(tmp_path / "absent" / "m.braze"), "cannot write the file"),
        (lambda: model.save(None), "expected the path of a file"),
        (lambda: reference.save(path), "no code to save"),
    ]:
        with pytest.raises(braze.BrazeError, match=message):
            call()


def with_swap(data, at, length):
    return data[:at] + data[at + length :][:length] + data[at:][:length] + data[at + 2 * length :]


@pytest.mark.parametrize("length", [8, 512, 4096])
def test_bytes_that_change_places_are_damage(layer, path, length):
    at = header_of(layer[0])["sections"]["main.weights"]["offset"]
    sent = pickle.dumps(braze.load(path))
    path.write_bytes(with_swap(layer[0], at, length))
    with pytest.raises(braze.BrazeError, match="fails its checksum"):
        braze.load(path)
    with pytest.raises(braze.BrazeError, match="fails its checksum"):
        pickle.loads(with_swap(sent, sent.index(layer[0]) + at, length))


def test_each_piece_of_a_large_section_has_its_checksum():
    piece = 2 * 2**20
    weights = np.random.default_rng(0).bytes(2 * piece + 5)
    write_file(file := io.BytesIO(), {}, {"w": np.frombuffer(weights, np.uint8)})
    place = header_of(data := file.getvalue())["sections"]["w"]
    assert place["crc32"] == [zlib.crc32(weights[n * piece :][:piece]) for n in range(3)]
    assert FileReader(data, threads=2).read("w").tobytes() == weights
    with pytest.raises(braze.BrazeError, match="fails its checksum"):
        FileReader(with_swap(data, place["offset"], piece), threads=2).read("w")
