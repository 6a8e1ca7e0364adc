"""Frozen graphs against TensorFlow itself. Importing it is slow, so only this file does."""

import sys

import numpy as np
import pytest
from models.oracle import assert_agree

import braze
from braze import BrazeError
from braze.tools.opt import main as opt_tool


@pytest.fixture
def tf():
    """The version 1 interface, adding to a new graph."""
    import tensorflow

    with tensorflow.Graph().as_default():
        yield tensorflow.compat.v1


def saved(tf, folder):
    path = folder / "graph.pb"
    path.write_bytes(tf.get_default_graph().as_graph_def().SerializeToString())
    return path


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def check(tf, model, inputs):
    names = [name if ":" in name else f"{name}:0" for name, _ in model.outputs]
    with tf.Session() as session:
        expected = session.run(names, {f"{name}:0": x for name, x in inputs.items()})
    assert_agree(model.run(inputs), expected)


@pytest.mark.parametrize(("batch", "has_extras"), [(1, False), (16, False), (3, True)])
def test_an_lstm_block_cell_is_one_kernel(tf, tmp_path, batch, has_extras):
    n = 128
    inputs = {"x": normal(batch, n), "state": normal(2, batch, n)}
    x, state = (tf.placeholder(tf.float32, each.shape, name) for name, each in inputs.items())
    c, h = tf.unstack(state)
    peepholes = dict(zip(("wci", "wcf", "wco"), normal(3, n), strict=True))
    cell = tf.raw_ops.LSTMBlockCell(
        **{"x": x, "cs_prev": c, "h_prev": h, "w": normal(2 * n, 4 * n) / 16, "b": normal(4 * n)},
        **{**peepholes, "use_peephole": has_extras, "cell_clip": 0.8 if has_extras else -1},
    )
    tf.identity(cell.h, "h")
    tf.stack([cell.cs, cell.h], name="next_state")
    model = braze.compile(saved(tf, tmp_path), outputs=["h", "next_state"])
    check(tf, model, inputs)
    assert model.stats.kernels == 1


def test_a_tall_product_with_one_term(tf, tmp_path):
    inputs = {"a": normal(215296, 1), "b": normal(1, 4)}
    tf.matmul(*[tf.placeholder(tf.float32, x.shape, name) for name, x in inputs.items()], name="c")
    model = braze.compile(saved(tf, tmp_path))
    check(tf, model, inputs)
    assert model.stats.kernels == 1


def test_divisions_round_as_in_tensorflow(tf, tmp_path):
    inputs = {"x": np.int32([[-7], [-6], [0], [5], [2 - 2**31]]), "y": np.int32([3, -3, 1, -8])}
    x, y = (tf.placeholder(tf.int32, each.shape, name) for name, each in inputs.items())
    for divide in (tf.floordiv, tf.truncatediv):
        divide(x, y)
        divide(tf.cast(x, tf.float64), tf.cast(y, tf.float64))
    tf.floormod(x, y)
    tf.floormod(tf.cast(y, tf.float32), 0.1)
    check(tf, braze.compile(saved(tf, tmp_path)), inputs)


def test_a_resized_image_has_the_size_that_was_asked_for(tf, tmp_path):
    images = tf.placeholder(tf.float32, [None, 3, 11, 2], "images")
    tf.raw_ops.ResizeBilinear(images=images, size=[5, 13], half_pixel_centers=True)
    tf.raw_ops.ResizeNearestNeighbor(images=images, size=[5, 26])
    check(tf, braze.compile(saved(tf, tmp_path)), {"images": normal(2, 3, 11, 2)})


def test_outputs_are_inferred_or_named(tf, tmp_path, capsys):
    x, z = (tf.placeholder(tf.float32, [None, 4], name) for name in "xz")
    hidden = tf.nn.relu(tf.matmul(x, normal(4, 6)), name="hidden")
    tf.split(hidden, 2, 1, name="halves")
    tf.negative(z, name="other")
    path = saved(tf, tmp_path)
    model = braze.compile(path)
    assert [name for name, _ in model.outputs] == ["halves", "halves:1", "other"]
    check(tf, model, {"x": normal(5, 4), "z": normal(2, 4)})
    check(tf, braze.compile(path, outputs=["halves:1", "hidden"]), {"x": normal(3, 4)})
    assert opt_tool([str(path), "--fetch", "hidden:0"]) == 0
    assert 'inputs = ["x"], outputs = ["hidden:0"]' in capsys.readouterr().out


def test_an_input_without_a_rank_needs_its_shape(tf, tmp_path):
    tf.reduce_sum(tf.placeholder(tf.float32, name="x"), -1)
    path = saved(tf, tmp_path)
    with pytest.raises(BrazeError, match="the input 'x' has no rank in the graph; give its shape"):
        braze.parse(path)
    check(tf, braze.compile(path, shapes={"x": (3, 5)}), {"x": normal(3, 5)})


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["ghost"], "the graph has no tensor 'ghost'"),
        (["odd:7"], "the graph has no tensor 'odd:7'"),
        (["odd", "odd:0"], "an output is named twice"),
        (["odd"], r"unsupported operator: Cholesky \(node 'odd'\)"),
        (["learned"], "the graph is not frozen: 'v' is a variable"),
        ("odd", "outputs must be a list of names"),
    ],
)
def test_refusals(tf, tmp_path, outputs, message):
    x = tf.placeholder(tf.float32, [2, 2], "x")
    tf.linalg.cholesky(x, name="odd")
    tf.add(x, tf.Variable(1.0, name="v"), name="learned")
    with pytest.raises(BrazeError, match=message):
        braze.parse(saved(tf, tmp_path), outputs=outputs)


@pytest.mark.parametrize(
    ("data", "message"), [(b"\xff\xff", "it is not a frozen GraphDef"), (b"", "has no outputs")]
)
def test_other_files_are_refused(tmp_path, data, message):
    (tmp_path / "graph.pb").write_bytes(data)
    with pytest.raises(BrazeError, match=f"graph.pb: .*{message}"):
        braze.parse(tmp_path / "graph.pb")


def test_without_tensorflow_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    (tmp_path / "graph.pb").touch()
    with pytest.raises(BrazeError, match=r"pip install 'braze\[tensorflow\]'"):
        braze.parse(tmp_path / "graph.pb")
