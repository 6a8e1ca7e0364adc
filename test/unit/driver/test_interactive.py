"""Functions as passes, parts of pipelines, plain values in rules, and what a prompt shows."""

import base64
import gzip
import json
import pickle
import re
from functools import partial
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest

import braze
from braze import BrazeError, Pipeline
from braze.driver.pipeline import PassFailure
from braze.passes import array, constant, kernel_pass, op, options, rewrite, rule

W = np.random.default_rng(0).standard_normal((32, 16), np.float32)
X = np.random.default_rng(1).standard_normal((4, 32), np.float32)
DEFAULT = Pipeline.default()


@braze.function(x=X)
def layer(x):
    return (x @ W).gelu().softmax(0)


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_pipeline_slices_by_position_and_by_name():
    at = DEFAULT.names.index("fuse-ops")
    assert DEFAULT[:"fuse-ops"] == DEFAULT[:at]
    assert DEFAULT[:at] + DEFAULT["fuse-ops":] == DEFAULT
    assert DEFAULT["fuse-ops"] == DEFAULT[at] == DEFAULT[at - len(DEFAULT)]
    assert DEFAULT.up_to("cse").names == ("canonicalize", "fold-constants", "cse")
    assert "cse" in DEFAULT and DEFAULT[at] in DEFAULT and "fuse-ops" not in DEFAULT[:at]
    with pytest.raises(BrazeError, match="did you mean fuse-ops"):
        DEFAULT[:"fuse-op"]
    with pytest.raises(BrazeError, match="did you mean schedule"):
        DEFAULT.up_to("shedule")


@pytest.mark.parametrize("name", ["decompose", "fuse-ops", "align-axes", "lower-to-loop"])
def test_a_pipeline_stops_at_any_pass_and_its_text_goes_on(name):
    module = DEFAULT.up_to(name)(layer)
    rest = DEFAULT[len(DEFAULT.up_to(name)) :]
    assert str(rest(str(module))) == str(rest(module))
    np.testing.assert_allclose(*braze.evaluate(module, {"x": X}), reference(), atol=1e-5)


def reference():
    return braze.evaluate(layer, {"x": X})[0]


def test_calling_a_pipeline_leaves_its_source_alone():
    text = str(module := braze.parse(layer))
    assert "aarch64" in str(DEFAULT.up_to("schedule")(module, target="aarch64"))
    assert str(module) == text


def test_functions_and_rules_are_passes():
    seen = []

    def count_ops(module, into=seen):
        into.append(sum(each.name == "graph.gelu" for each in module.walk()))

    @rule(op("gelu", "x"))
    def to_relu(b, x):
        return x.relu()

    pipeline = Pipeline(count_ops, to_relu, partial(count_ops, into=seen), lambda _: None)
    assert pipeline.names == ("count-ops", "to-relu", "count-ops", "lambda")
    assert Pipeline(count_ops) == pipeline[:1]
    scores = np.exp(np.maximum(X @ W, 0))
    got = braze.compile(layer, pipeline=pipeline + DEFAULT)(X)
    np.testing.assert_allclose(got, scores / scores.sum(0), atol=1e-5)
    assert seen == [1, 0]


def test_a_function_may_return_another_module():
    negated = braze.parse(braze.function(lambda x: -x, x=X))
    pipeline = Pipeline(lambda _: negated) + DEFAULT
    for _ in range(2):
        np.testing.assert_array_equal(braze.compile(layer, pipeline=pipeline)(X), -X)


def test_the_cache_tells_two_functions_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("BRAZE_CACHE_DIR", str(tmp_path / "cache"))
    (path := tmp_path / "m.mlir").write_text(str(braze.parse(braze.function(abs_of, x=X))))
    for factor in (2, 3):
        pipeline = Pipeline(partial(scale_abs, factor=factor)) + DEFAULT
        np.testing.assert_array_equal(braze.compile(path, pipeline=pipeline)(X), X * factor)


def abs_of(x):
    return abs(x)


def scale_abs(module, factor):
    rewrite(module, [rule(op("abs", "x"))(lambda b, x: x * factor)])


def erases_the_end(module):
    *_, end = module.walk()
    end.detach()


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (lambda: None, BrazeError, "must take only a module"),
        (lambda module: module.kernels["k9"], PassFailure, "lambda failed: KeyError"),
        (lambda module: rewrite(module, [3]), BrazeError, "lambda failed: rewrite needs rules"),
        (erases_the_end, BrazeError, "erases-the-end left invalid IR"),
    ],
)
def test_a_faulty_function_is_named_with_its_line(function, kind, message):
    with pytest.raises(kind, match=message) as caught:
        Pipeline(function)(layer)
    assert f"{__file__}:{function.__code__.co_firstlineno})" in str(caught.value)


def test_a_rule_reads_weights_and_options(tmp_path):
    nodes = [
        onnx.helper.make_node("MatMul", ["x", "w"], ["z"]),
        onnx.helper.make_node("Gelu", ["z"], ["g"]),
        onnx.helper.make_node("Softmax", ["g"], ["y"], axis=0),
    ]
    x, y = (onnx.helper.make_tensor_value_info(n, 1, s) for n, s in [("x", (4, 32)), ("y", None)])
    graph = onnx.helper.make_graph(nodes, "g", [x], [y], [onnx.numpy_helper.from_array(W, "w")])
    onnx.save(onnx.helper.make_model(graph), path := tmp_path / "layer.onnx")
    read = []

    @rule(op("softmax", op("gelu", op("matmul", "x", constant(name="w")), name="g")))
    def reader(b, root, g, w):
        read[:] = options(root), options(g), array(w), options(w)["value"]

    for source in (layer, path):
        read.clear()
        Pipeline(reader)(source)
        assert read[:2] == [{"axis": 0}, {"approximate": False}]
        for weights in read[2:]:
            np.testing.assert_array_equal(weights, W, strict=True)
            assert not weights.flags.writeable


def test_one_number_fills_its_array():
    read = []

    @rule(op("add", "x", constant(name="c")))
    def reader(b, x, c):
        read.append(array(c))
        array(x)

    source = braze.function(lambda x: x + x.builder.constant(2.0, shape=x.shape), x=("n", 3))
    with pytest.raises(BrazeError, match=rf"is not a constant of the graph.*{__file__}"):
        Pipeline(reader)(source)
    assert read[0].tolist() == [[2, 2, 2]]


def test_a_module_shows_without_its_weights_and_prints_whole():
    module = braze.parse(layer)
    assert "graph.constant f32 [...] : tensor<32x16xf32>" in repr(module)
    assert len(repr(module)) < 1000
    assert Page(module).text == Page(layer).text == repr(module) == repr(module.clone())
    np.testing.assert_array_equal(*braze.evaluate(str(module), {"x": X}), reference())


def test_names_stay_text_in_html():
    name = "</pre><script>alert(1)</script> &amp;"
    page = Page(braze.parse(braze.function(lambda x: {name: -x}, x=X)))
    assert page.tags == {"pre", "span"} and name in page.text


def test_a_long_listing_is_cut():
    def chain(x):
        for _ in range(2000):
            x = -x
        return x

    text = Page(braze.function(chain, x=X)).text
    assert text.count("\n") == 2000 and text.endswith("more lines, which print() shows")


def test_kernels_schedules_and_pipelines_show_their_text():
    shown = []
    look = kernel_pass("look")(lambda s: shown.append((Page(s).text, Page(s.kernel).text)))
    module = DEFAULT.insert_before("schedule", look).up_to("schedule")(layer)
    assert all(s.startswith("te.schedule") and k.startswith("kernel @") for s, k in shown) and shown
    for name, kernel in module.kernels.items():
        assert Page(kernel).text == repr(kernel) and repr(kernel).startswith(f"te.kernel @{name}(")
    assert Page(Pipeline("cse", "fuse-ops{max-depth=3}")).text.split() == [
        *("0", "cse", "1", "fuse-ops{max-depth=3}")
    ]


def test_values_take_the_names_of_variables_and_a_kernel_tells_the_others_apart():
    @braze.function(x=X)
    def gated(x):
        gate = x @ W
        return gate.sigmoid() * (x @ W[::-1]).softmax()

    assert "%gate = graph.matmul %x" in repr(braze.parse(gated))
    for each in DEFAULT.up_to("schedule")(gated, target="x86-64-v3").kernels.values():
        heading, *lines = repr(kernel := each.read()).split("\n")
        defined = [line.split("[")[0] for line in lines if " = " in line and "for " not in line]
        assert len(set(defined)) == len(kernel.stages)
        assert "%tensor" not in heading + "".join(lines)
        assert max(len(line) for line in lines if "for " in line) <= 80


def test_a_view_is_one_frame_with_the_page_and_no_weights():
    shown = braze.view(layer, DEFAULT.up_to("fuse-ops"))
    assert Page(shown).tags == {"iframe"} and not Page(shown).text
    packed = re.search(r'application/gzip">([^<]*)', shown.html)[1]
    data = json.loads(text := gzip.decompress(base64.b64decode(packed)))
    assert (data["title"], data["steps"][-1]["name"]) == ("layer", "fuse-ops")
    assert "group" in {node["kind"] for node in data["steps"][-1]["graph"]["nodes"]}
    assert b"bytes(" not in text
    for source in (layer, DEFAULT(layer)):  # with no pass, at the first level and at the last
        assert "application/gzip" in braze.view(source).html


def test_a_compiled_function_pickles():
    model = pickle.loads(pickle.dumps(braze.compile(layer)))
    np.testing.assert_allclose(model(X), reference(), atol=1e-5)
