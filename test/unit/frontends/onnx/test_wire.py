"""However a model is encoded, reading its file gives what the protobuf library parses."""

import random

import numpy as np
import onnx
import pytest
from google.protobuf.message import Message
from models.oracle import assert_agree, model_from_text
from onnx import ModelProto, TensorProto, helper, numpy_helper

import braze
from braze.frontends.onnx.reader import read_model

VARINT, FIXED_64, DELIMITED, GROUP_START, GROUP_END, FIXED_32 = range(6)
UNKNOWN = 1000
STALE = [("location", "gone.bin"), ("offset", "64"), ("length", "8")]


def weights(name, count=100):
    values = np.random.default_rng(list(name.encode())).random((2, count // 2), np.float32)
    return numpy_helper.from_array(values, name)


def with_entries(tensor, location):
    tensor.data_location = location
    for key, value in STALE:
        tensor.external_data.add(key=key, value=value)
    return tensor


def model_with_tensors_everywhere():
    """The tensors that should stay in the file have names that begin with "left"."""

    def constant(name):
        return helper.make_node("Constant", [], [name], value=weights(name))

    def graph(nodes, *stored, **more):
        return helper.make_graph(nodes, "g", [], [], stored, **more)

    inner = graph([constant("left in a branch's node")], weights("left in a branch"))
    indices = numpy_helper.from_array(np.arange(100))
    nodes = [
        constant("left in a node"),
        helper.make_node("If", ["c"], ["y"], then_branch=inner, else_branch=graph([])),
        helper.make_node("Any", [], [], ints=range(-99, 99), floats=[0.5] * 99),
        helper.make_node("Any", [], [], tensors=[weights("listed")], graphs=[graph([])]),
    ]
    main = graph(
        nodes,
        weights("left plain"),
        with_entries(weights("left with stale entries"), TensorProto.DEFAULT),
        with_entries(weights("external"), TensorProto.EXTERNAL),
        weights("small", 4),
        helper.make_tensor("typed", TensorProto.FLOAT, [100], range(100)),
        sparse_initializer=[helper.make_sparse_tensor(weights("sparse"), indices, [200])],
    )
    default = helper.make_attribute("table", weights("left as a default"))
    body = [constant("left in a function")]
    function = helper.make_function("my", "F", [], [], body, [], attribute_protos=[default])
    return helper.make_model(main, functions=[function])


class Encoder:
    """Writes a message in one of the many ways that mean the same, but for unknown fields."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def message(self, message):
        return b"".join(self.fields(message))

    def fields(self, message):
        """In any order that keeps that of each field's own occurrences."""
        runs = [self.occurrences(*pair) for pair in message.ListFields()]
        runs += [[self.unknown(message)] for _ in range(self.random.randrange(2))]
        turns = [run for run in map(list, runs) for _ in run]
        self.random.shuffle(turns)
        return [run.pop(0) for run in turns]

    def occurrences(self, field, value):
        number = field.number
        if isinstance(value, Message):  # Its parts are merged.
            return [self.delimited(number, part) for part in self.cut(self.fields(value))]
        if field.message_type:
            return [self.delimited(number, self.message(each)) for each in value]
        if isinstance(value, str | bytes | int | float):  # The last one wins.
            losers = [self.loser(value) for _ in range(self.random.randrange(3))]
            return [self.scalar(number, each) for each in (*losers, value)]
        if isinstance(value[0], int | float) and self.random.random() < 0.5:
            return [self.delimited(number, part) for part in self.cut([*map(self.number, value)])]
        return [self.scalar(number, each) for each in value]

    def loser(self, value):
        if isinstance(value, bytes):
            return self.random.randbytes(self.random.choice([0, 32, 400]))
        return "lost" if isinstance(value, str) else type(value)(self.random.randrange(2))

    def unknown(self, message):
        """Also a known number with the wrong wire type, and a group that holds a known one."""
        fields = [
            each for each in message.DESCRIPTOR.fields if each.message_type or each.has_presence
        ]
        known = self.random.choice(fields).number
        noise = self.random.randbytes(300)
        held = self.delimited(known, noise)
        for number in (UNKNOWN, known)[: self.random.randint(1, 2)]:
            held = self.tag(number, GROUP_START) + held + self.tag(number, GROUP_END)
        wrong = self.tag(known, FIXED_64) + noise[:8]
        others = [self.scalar(UNKNOWN, each) for each in (noise, -1, 0.5)]
        return self.random.choice([held, wrong, *others])

    def cut(self, pieces):
        at = self.random.randint(0, len(pieces))
        parts = [pieces[:at], pieces[at:]] if self.random.random() < 0.7 else [pieces]
        return [b"".join(part) for part in parts]

    def scalar(self, number, value):
        if isinstance(value, str | bytes):
            return self.delimited(number, value.encode() if isinstance(value, str) else value)
        return self.tag(number, VARINT if isinstance(value, int) else FIXED_32) + self.number(value)

    def number(self, value):
        return self.varint(value % 2**64) if isinstance(value, int) else np.float32(value).tobytes()

    def delimited(self, number, content):
        return self.tag(number, DELIMITED) + self.varint(len(content)) + content

    def tag(self, number, wire_type):
        return self.varint(number << 3 | wire_type)

    def varint(self, number):
        """Padded at times, to at most the five bytes that a tag or a length may take."""
        count = max(-(-number.bit_length() // 7), self.random.choice([1, 1, 1, 3, 5]))
        return bytes(number >> 7 * at & 0x7F | 0x80 * (at < count - 1) for at in range(count))


def tensors_in(message):
    if isinstance(message, TensorProto):
        yield message
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from tensors_in(part)


def settle(model, data):
    """Give each tensor one spelling. The result names those that referred to `data`."""
    referring = set()
    for tensor in tensors_in(model):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        is_external = tensor.data_location == TensorProto.EXTERNAL
        if is_external and "location" in entries:
            tensor.ClearField("raw_data")
            continue
        if is_external:
            referring.add(tensor.name)
            tensor.raw_data = data[int(entries["offset"]) :][: int(entries["length"])]
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return referring


@pytest.mark.parametrize("seed", range(60))
def test_any_encoding_reads_as_protobuf_parses_it(seed, tmp_path):
    model = model_with_tensors_everywhere()
    (tmp_path / "model.onnx").write_bytes(data := Encoder(seed).message(model))
    parsed, read = ModelProto.FromString(data), read_model(tmp_path / "model.onnx")
    assert not settle(parsed, data) | settle(model, data)
    assert settle(read, data) == {t.name for t in tensors_in(model) if t.name.startswith("left")}
    assert read.SerializeToString() == parsed.SerializeToString()
    parsed.DiscardUnknownFields()
    assert parsed == model


@pytest.mark.parametrize("ending", [b"\xc3\x3e", b"\xc4\x3e", b"\xc3\x3e\xcc\x3e"])
def test_groups_that_do_not_pair_up_are_damage(ending, tmp_path):
    data = model_with_tensors_everywhere().SerializeToString() + ending
    (tmp_path / "model.onnx").write_bytes(data)
    with pytest.raises(braze.BrazeError, match="is not an ONNX model"):
        read_model(tmp_path / "model.onnx")


def test_external_weights_that_were_saved_into_the_model_again(tmp_path):
    x, w = np.random.default_rng(0).random((2, 24, 24), np.float32)
    model = model_from_text("g (float[24,24] x) => (y) { y = MatMul(x, w) }", w=w)
    onnx.save(model, tmp_path / "split.onnx", save_as_external_data=True, location="weights")
    onnx.save(onnx.load(tmp_path / "split.onnx"), tmp_path / "whole.onnx")
    (tmp_path / "weights").unlink()
    assert_agree([braze.compile(tmp_path / "whole.onnx", target="reference")(x)], [x @ w])
