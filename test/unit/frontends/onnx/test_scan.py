"""Scan, in numpy and as native code, against ONNX Runtime."""

import numpy as np
import pytest
from models.oracle import assert_agree, model_from_text, random_inputs, run_onnxruntime

import braze
from braze import BrazeError

SUM = (
    "body = step (float[3] s, float[3] e) => (float[3] t, float[3] o) { t = Add(s, e) o = Neg(t) }"
)


def scan_of(node, inputs="float[3] s0, float[5,3] x", opset=20):
    weights = {"w": np.random.default_rng(0).normal(0, 0.4, (6, 3)).astype(np.float32)}
    return model_from_text(f"g ({inputs}) => (last, all) {{ {node} }}", opset, **weights)


MODELS = {
    "plain": scan_of(f"last, all = Scan<num_scan_inputs=1, {SUM}>(s0, x)", opset=9),
    "axes and directions": scan_of(
        f"""last, all = Scan<num_scan_inputs=1, scan_input_axes=[-1], scan_input_directions=[1],
            scan_output_axes=[1], {SUM}>(s0, x)""",
        "float[3] s0, float[3,5] x",
    ),
    "inputs that go both ways, and open sizes": scan_of(
        """last, all = Scan<num_scan_inputs=2, scan_input_directions=[0, 1],
            scan_output_directions=[1], body = step (float[n] s, float[n] a, float[n] b)
            => (float[n] t, float[n] o) { o = Mul(s, a)  t = Sub(o, b) }>(s0, x, z)""",
        "float[n] s0, float[steps,n] x, float[steps,n] z",
    ),
    "a cell over outer values": scan_of(
        """bias = Abs(s0)
        last, all = Scan<num_scan_inputs=1, body = step (float[3] h, float[3] e)
            => (float[3] t, float[3] o) <float half = {0.5}> {
                both = Concat<axis=0>(e, h)  z = MatMul(both, w)  a = Add(z, bias)
                t = Tanh(a)  o = Mul(t, half) }>(s0, x)"""
    ),
    "nested": scan_of(
        f"""last, all = Scan<num_scan_inputs=1, body = outer (float[3] u, float[4,3] rows)
            => (float[3] v, float[4,3] p) {{
                v, q = Scan<num_scan_inputs=1, {SUM}>(u, rows)  p = Mul(q, s0) }}>(s0, x)""",
        "float[3] s0, float[5,4,3] x",
    ),
    "opset 8": scan_of(
        f'last, all = Scan<num_scan_inputs=1, directions=[1], {SUM}>("", s0, x)',
        "float[2,3] s0, float[2,5,3] x",
        opset=8,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_onnxruntime(name):
    model = MODELS[name]
    inputs = random_inputs(model, steps=7, n=3)
    expected = run_onnxruntime(model, inputs)
    assert_agree(braze.evaluate(model, inputs), expected)
    assert_agree(braze.compile(model).run(inputs), expected)


def test_what_a_body_reads_may_be_defined_later():
    model = scan_of(
        """last, all = Scan<num_scan_inputs=1, body = step (s, e) => (t, e) {
            t = Add(s, k) }>(s0, x)
        unused = Scan<num_scan_inputs=1, body = step (e) => (o) { o = Neg(e) }>(x)
        k = Neg(s0)"""
    )
    inputs = random_inputs(model)
    assert_agree(braze.evaluate(model, inputs), [inputs["s0"] * -4, inputs["x"]])


@pytest.mark.parametrize(
    ("attributes", "body", "message"),
    [
        (
            "",
            "(s, e) => (t, e) { [bad] t = my.Op(s) }",
            r"unsupported operator: my.Op \(node 'bad'\)",
        ),
        ("", "(s, e) => (t, e) { [bad] t = MatMul(s, w) }", "^bad: error: MatMul: "),
        ("", "(s, e) => (t, e) { t = Add(s, ghost) }", "reads 'ghost', which nothing defines"),
        ("", "(s, e) => (t, e) { t = Add(s, last) }", "a cycle through the node 'walk'"),
        ("", "(s, e) => (t, e) { t = Add(s, w) }", r"^walk: .* state of f32\[3\] into f32\[6, 3\]"),
        ("", "(s) => (s, s) { }", "^walk: error: Scan: its graph has 1 inputs, not 2"),
        ("", "(s, e) => (s) { }", "^walk: error: Scan: its body has 1 outputs, not 2"),
        ("scan_input_axes=[2],", "(s, e) => (s, e) { }", "has no axis 2"),
        ("scan_input_axes=[0, 0],", "(s, e) => (s, e) { }", "must have 1 values, not 2"),
        ("scan_output_directions=[2],", "(s, e) => (s, e) { }", "a direction is 0 or 1"),
    ],
)
def test_refusals(attributes, body, message):
    node = f"[walk] last, all = Scan<num_scan_inputs=1, {attributes} body = step {body}>(s0, x)"
    with pytest.raises(BrazeError, match=message):
        braze.parse(scan_of(node))


@pytest.mark.parametrize("target", ["reference", "cpu", "cuda-sim"])
@pytest.mark.parametrize("directions", ["0, 0", "1, 0", "0, 1"])
def test_each_row_of_opset_8_has_its_own_length(directions, target):
    model = model_from_text(
        f"""g (int64[b] lengths, float[b,3] s0, float[b,t,3] x, int64[b,t] picks) => (last, all) {{
            last, all = Scan<num_scan_inputs=2, directions=[{directions}],
                body = step (float[3] s, float[3] e, int64 k) => (float[3] n, float[3] o) {{
                    g = Gather(e, k)  m = Mul(s, g)  n = Add(m, e)  o = Neg(n) }}
            >(lengths, s0, x, picks) }}""",
        8,
    )
    compiled = braze.compile(model, target=target)
    for lengths, most in [([2, 5, 1], 5), ([1], 1), ([70, 3], 71)]:
        inputs = random_inputs(model, b=len(lengths), t=most) | {"lengths": np.int64(lengths)}
        # A step past a row's length would read out of range.
        inputs["picks"] = np.where(np.arange(most) < np.c_[lengths], inputs["picks"] % 3, 99)
        assert_agree(compiled.run(inputs), run_onnxruntime(model, inputs))
    for wrong, message in [(72, "the model needs"), (-1, "is negative")]:
        with pytest.raises(braze.BrazeError, match=message):
            compiled.run(inputs | {"lengths": np.int64([3, wrong])})
