"""The page of `braze view`, used in Chromium as a person would use it."""

import base64
import gzip
import platform
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from generators.small_networks import transformer_block
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from onnx import helper, numpy_helper
from playwright.sync_api import expect, sync_playwright
from support.browser import launch
from support.lit_files import ROOT

from benchmarks.workloads.graphs import model_from_text
from braze.tools.cli import main
from braze.tools.opt import main as opt_tool

CELL = ROOT / "examples" / "lstm_cell.mlir"
PITFALLS = ROOT / "test" / "models" / "pitfalls"
PATIENCE_MS = 120_000
MINILM = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")

# Types each name and presses Enter. From Python, hundreds of searches would take a minute.
SEARCH_EACH = """names => names.map(name => {
  const search = document.querySelector("#search");
  search.value = name;
  search.dispatchEvent(new Event("input"));
  search.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
  const text = query => document.querySelector(query)?.textContent ?? "";
  return {
    details: text("#details"),
    heading: text("#details h2"),
    kernel: text("#details .kernel .form"),
    removal: text("#details .removal"),
    function: document.querySelector("#function").value,
  };
})"""

# What reaches beyond the window's right edge, or hides a part of its width.
TOO_WIDE = """() => [
  ...[...document.querySelectorAll("header *, .toolbar *, aside, th, .reason text, .node")]
    .filter(each => each.getBoundingClientRect().right > innerWidth),
  ...[...document.querySelectorAll("html, aside, #kernels, #diff")]
    .filter(each => each.scrollWidth > each.clientWidth),
].map(each => each.textContent.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def show(browser, tmp_path):
    """Open out.html. The page may ask for nothing else, and may have no complaint."""
    page, address, surprises = browser.new_page(), (tmp_path / "out.html").as_uri(), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: surprises.append(error.stack))
    page.on("console", lambda message: surprises.append(message.text))
    page.on("request", lambda asked: asked.url.startswith(address) or surprises.append(asked.url))

    def show():
        page.goto(address)
        page.wait_for_selector("header nav .current")
        return page

    yield show
    page.close()
    assert not surprises


@pytest.fixture
def view(show, tmp_path):
    def view(model, *flags):
        output = str(tmp_path / "out.html")
        assert main(["view", str(model), "-o", output, "--seconds=0.01", *flags]) == 0
        return show()

    return view


def form(page, name):
    page.locator("#details nav").get_by_text(name, exact=True).click()
    return page.locator("#details .form").text_content()


def layers(path, count, name="layer {}".format):
    """Matmuls with a relu each and a skip over every two. No weight is a round number."""
    nodes, weights = [], []
    for n in range(count):
        values = np.full((16, 16), 0.0123456, np.float32) + np.eye(16, dtype=np.float32) * (n + 1)
        weights.append(numpy_helper.from_array(values, f"w{n}"))
        nodes.append(helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"z{n}"], name(n)))
        nodes.append(helper.make_node("Add", [f"z{n}", f"x{max(n - 1, 0)}"], [f"s{n}"]))
        nodes.append(helper.make_node("Relu", [f"s{n}"], [f"x{n + 1}"]))
    nodes.append(helper.make_node("Neg", [f"x{count}"], [name(count)]))
    x, y = (helper.make_tensor_value_info(each, 1, [64, 16]) for each in ("x0", name(count)))
    onnx.save(helper.make_model(helper.make_graph(nodes, "layers", [x], [y], weights)), path)
    return path


def two_layers_of_minilm(path):
    """The published file, as PyTorch exported it, cut off after its second layer."""
    model = onnx.load(try_to_load_from_cache(*MINILM) or hf_hub_download(*MINILM))
    nodes = model.graph.node
    del nodes[1 + max(n for n, node in enumerate(nodes) if "/layer.1/" in node.name) :]
    model.graph.output[0].name = nodes[-1].output[0]
    onnx.save(model, path)
    return path, list(nodes)


def attention(path):
    onnx.save(transformer_block()[0], path)
    return path


def find(page, name):
    page.fill("#search", name)
    page.press("#search", "Enter")
    return page.locator("#details")


def test_every_node_of_a_transformer_leads_to_its_kernel_or_says_why_not(view, tmp_path):
    path, nodes = two_layers_of_minilm(tmp_path / "minilm.onnx")
    page = view(path, "--shape=input_ids=1x32", "--seconds=0")
    page.get_by_text("Open groups").click()
    found = page.evaluate(SEARCH_EACH, [node.name for node in nodes])
    assert len(found) > 200
    for node, shown in zip(nodes, found, strict=True):
        assert node.name in shown["details"]
        assert shown["kernel"] or re.search(r"pass [a-z-]+|The importer", shown["removal"])
        # These cannot have gone, and their kernel must do their work.
        work = {"MatMul": "reduce add", "Softmax": "exp", "Erf": "erf", "ReduceMean": "reduce add"}
        if node.op_type in work:
            assert work[node.op_type] in shown["kernel"] and shown["function"] == "@main"
        if node.op_type == "MatMul":
            assert shown["heading"].startswith("matmul")
    details = find(page, "/encoder/layer.1/attention/self/key/MatMul")
    expect(details).to_contain_text("/encoder/layer.1/attention/self/value/MatMul")
    expect(details).to_contain_text("merge-projections placed this barrier")


def test_a_removed_node_leads_to_the_pass_that_removed_it(view, tmp_path):
    text = """g (float[4,8] x) => (float[4,8] y) {
        there = Transpose(x)  back = Transpose(there)  same = Identity(back)  y = Exp(same)
    }"""
    onnx.save(model_from_text(text), tmp_path / "g.onnx")
    page = view(tmp_path / "g.onnx")
    expect(find(page, "same")).to_contain_text("The importer needs no operation")
    expect(find(page, "there")).to_contain_text("The pass canonicalize removed it")
    page.locator(".removal .link").click()
    expect(page.locator("#diff .removed", has_text="graph.transpose")).to_have_count(2)


def test_search_puts_exact_matches_first_and_finds_what_defines_a_value(view, tmp_path):
    page = view(layers(tmp_path / "layers.onnx", 3, ["fc 10", "fc 11", "fc 1", "y"].__getitem__))
    assert find(page, "fc 1").locator(".source").first.text_content() == "fc 1"
    expect(page.locator("#outline button")).to_have_count(3)
    page.fill("#search", "")
    page.locator("#outline button").last.click()
    value = re.match(r"(%\w+) = graph.fusion", form(page, "graph"))[1]
    page.locator("#outline button").first.click()
    find(page, value)
    assert form(page, "graph").startswith(f"{value} = graph.fusion")


def test_a_reason_names_both_nodes(view, tmp_path):
    page = view(layers(tmp_path / "layers.onnx", 2), "--max-depth=1")
    reasons = page.locator(".reason title").all_text_contents()
    assert any(each.startswith("matmul layer 1 is not fused into add s1: ") for each in reasons)
    expect(find(page, "s1")).to_contain_text(re.compile(r"matmul in @k\d+ layer 1 → add s1"))


def test_the_url_holds_the_view(view, tmp_path):
    page = view(layers(tmp_path / "layers.onnx", 3))
    details = find(page, "layer 2")
    assert "loop.store" in form(page, "loop")
    chosen, link = details.text_content(), page.evaluate("() => location.hash")
    page.locator("header").get_by_text("Passes", exact=True).click()
    page.locator("#pass-list").get_by_text("lower-to-te").click()
    page.reload()
    expect(page.locator("#diff h2")).to_contain_text("lower-to-te")
    page.evaluate("() => history.go(-2)")
    expect(page.locator("header .current")).to_contain_text("Graph")
    assert details.text_content() == chosen
    page.evaluate("() => { location.hash = 'view=kernels&kernel=none&sort=calls' }")
    expect(page.locator("th .current")).to_contain_text("calls")
    page.evaluate("() => { location.hash = 'view=constructor&step=length&node=99999' }")
    expect(page.locator("header .current")).to_contain_text("Graph")
    page.evaluate("link => { location.hash = link }", link)
    page.reload()
    expect(page.locator(".node.operation.current")).to_contain_text("layer 2")
    assert details.text_content() == chosen and "loop.store" in chosen


def test_times_and_sources_are_labelled_and_fit_a_narrow_window(view, tmp_path):
    page = view(attention(tmp_path / "attention.onnx"))
    page.set_viewport_size({"width": 768, "height": 768})
    page.reload()
    expect(page.locator("#outline button").first).to_contain_text(re.compile(r"[nµm]?s a call"))
    for name in ("Graph", "Passes", "Kernels"):
        page.locator("header").get_by_text(name, exact=True).click()
        assert page.evaluate(TOO_WIDE) == []
    assert {"time, all calls", "time, one call"} <= {*page.locator("th").all_text_contents()}
    assert any(each.startswith("q0 and") for each in page.locator("td .source").all_text_contents())


def test_a_group_shows_its_kernel_at_every_level(view):
    page = view(CELL)
    expect(page.locator(".node.group")).to_have_count(1)
    expect(page.locator("#facts")).to_contain_text(re.compile(r"1 kernel · [\d.]+ [nµm]?s"))
    page.locator(".node.operation", has_text="matmul").click()
    expect(page.locator("#details")).to_contain_text("%z = graph.matmul %xh, %w")
    assert "graph.sigmoid" in form(page, "graph")
    assert "te.compute" in form(page, "te") and "te.for" not in form(page, "te")
    assert form(page, "schedule").startswith("te.schedule")
    assert "loop.store" in form(page, "loop")
    assert re.match(r"braze\.k0\.\d+:.*\bret", form(page, "assembly"))


def test_reasons_stand_between_groups_and_link_them(view):
    page = view(CELL, "--max-depth=8")
    assert "max-depth is 8" in " ".join(page.locator(".reason title").all_text_contents())
    page.locator("#outline button").last.click()
    before = page.locator(".node.current").text_content()
    page.locator("#details li .link").first.click()
    assert page.locator(".node.current").text_content() != before


def test_a_large_graph_is_searched_panned_and_zoomed(view, tmp_path):
    page = view(layers(tmp_path / "layers.onnx", 40))
    expect(page.locator(".node.operation")).to_have_count(0)
    page.keyboard.press("/")
    page.keyboard.type("LAYER 37")
    expect(page.locator("#outline button")).to_have_count(1)
    page.keyboard.press("Enter")
    found = page.locator(".node.current")
    expect(found).to_contain_text("matmul")
    expect(found).to_be_in_viewport()
    expect(page.locator("#details dl")).to_contain_text("time")

    start = found.bounding_box()
    page.mouse.move(start["x"] + 5, start["y"] + 5)
    page.mouse.down()
    page.mouse.move(start["x"] + 45, start["y"] + 35, steps=2)
    page.mouse.up()
    moved = found.bounding_box()
    assert (moved["x"], moved["y"]) == pytest.approx((start["x"] + 40, start["y"] + 30), abs=1)
    page.get_by_label("Zoom in").click()
    assert found.bounding_box()["width"] > 1.3 * start["width"]

    page.get_by_text("Open groups").click()
    boxes = page.eval_on_selector_all(
        ".node:not(.open) > rect", "all => all.map(each => each.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) == 3 * 40 + 3
    for a, b in ((a, b) for n, a in enumerate(boxes) for b in boxes[:n]):
        is_beside = a["right"] <= b["left"] or b["right"] <= a["left"]
        assert is_beside or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]


def test_names_stay_text_and_weights_stay_out(view, tmp_path):
    names = ['</script><img src=x onerror="alert(1)">', "<!-- '$data' \\ ${x}", "層 \u202eשכבה 🙂"]
    page = view(layers(tmp_path / "<b>&amp;.onnx", 2, names.__getitem__))
    assert page.locator("h1").text_content() == "<b>&amp;.onnx"
    for name in names:
        page.fill("#search", name)
        page.press("#search", "Enter")
        assert name in page.locator("#details").text_content()
    assert page.locator("img, b").count() == 0
    data = gzip.decompress(base64.b64decode(page.locator("#data").text_content())).decode()
    assert "graph.constant f32 [...]" in data and "0.0123456" not in data


def test_control_flow_holds_its_regions(view):
    page = view(PITFALLS / "if_branches_capture_outer_values.onnxtxt")
    assert page.locator(".node.region > text").all_text_contents()[:2] == ["then", "else"]
    page = view(PITFALLS / "lstm_peepholes_with_initial_cell.onnxtxt")
    expect(page.locator(".edge.back")).to_have_count(2)
    scan = page.locator(".node.control").bounding_box()
    gate = page.locator(".node.operation", has_text="sigmoid").first.bounding_box()
    assert scan["y"] < gate["y"] < scan["y"] + scan["height"]


def test_a_gpu_has_ptx_and_counts_but_no_time(view):
    page = view(CELL, "--target=cuda-sim")
    page.locator("header").get_by_text("Kernels", exact=True).click()
    headings = page.locator("th").all_text_contents()
    assert "bank conflicts" in headings and not any("time" in each for each in headings)
    assert form(page, "PTX").startswith(".visible .entry")


def test_another_processor_has_assembly_but_no_time(view):
    page = view(CELL, f"--target={'x86-64-v3' if platform.machine() == 'aarch64' else 'aarch64'}")
    expect(page.locator("#facts")).to_contain_text("not run")
    assert re.match(r"braze\.k0\.\d+:.*\bret", form(page, "assembly"))


@pytest.mark.parametrize("level", ["te", "loop"])
def test_the_source_may_be_at_any_level(view, tmp_path, level):
    assert opt_tool([f"--compile-to={level}", str(CELL), "-o", str(tmp_path / "low.mlir")]) == 0
    page = view(tmp_path / "low.mlir")
    page.locator(".node.operation", has_text="@k0").click()
    assert "loop.store" in form(page, "loop")


def test_light_and_dark(view):
    page, background = view(CELL, "--seconds=0"), "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.click("#theme")
    assert page.evaluate(background) == light


def test_a_plug_in_is_shown_up_to_the_pass_that_fails(show, tmp_path):
    plugin = ROOT / "test" / "lit" / "tools" / "Inputs" / "faulty_passes.py"
    command = [sys.executable, "-c", "from braze.tools.cli import main; raise SystemExit(main())"]
    command += ["view", CELL, "-o", tmp_path / "out.html", f"--load-plugin={plugin}"]
    command += ["--insert-before=decompose=linearize", "--insert-before=schedule=crash"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "the pass crash failed" in done.stderr
    page = show()
    expect(page.locator("#error")).to_contain_text("KeyError: 'oops'")
    expect(page.locator("#pass-list button").last).to_contain_text("crash")
    expect(page.locator("#diff")).to_contain_text("te.compute")
    page.locator("#pass-list").get_by_text("linearize").click()
    added = page.locator(".added").all_text_contents()
    assert [line.split(" : ")[0].strip() for line in added] == [
        "%written = graph.mul %input, %j",
        "%next_h = graph.mul %output, %next_c",
    ]
    expect(page.locator(".removed")).to_have_count(4)
    page.get_by_text("Draw the graph").click()
    expect(page.locator(".node.operation", has_text="sigmoid")).to_have_count(3)
    expect(page.locator(".node.operation", has_text="tanh")).to_have_count(0)
