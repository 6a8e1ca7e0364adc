"""The published all-MiniLM-L6-v2, unchanged. The first run downloads 90 MB."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from models.oracle import assert_agree, run_onnxruntime

import braze

MODEL = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
SHAPE = (1, 37)


@pytest.fixture(scope="module")
def path():
    return Path(try_to_load_from_cache(*MODEL) or hf_hub_download(*MODEL))


def tokens(batch, length):
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    mask = np.ones_like(ids)
    mask[0, length // 2 + 1 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}


def run_tool(name, *arguments):
    tool = Path(sys.executable).with_name(name)
    subprocess.run([tool, *arguments], check=True, timeout=600)


def test_braze_run_agrees_with_onnxruntime(path, tmp_path):
    inputs = tokens(1, 128)
    np.savez(tmp_path / "in.npz", **inputs)
    run_tool("braze", "run", path, "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as outputs:
        assert_agree([outputs["last_hidden_state"]], run_onnxruntime(path, inputs))


def test_going_through_the_text_of_each_level_gives_the_same_bits(path, tmp_path):
    source, shape = path, f"input_ids={'x'.join(map(str, SHAPE))}"
    for level in ("graph", "te", "loop"):
        text = tmp_path / f"{level}.mlir"
        run_tool("opt-tool", f"--compile-to={level}", "--shape", shape, source, "-o", text)
        source = text
    (direct,) = braze.compile(path, shapes={"input_ids": SHAPE}).run(tokens(*SHAPE))
    (resumed,) = braze.compile(source).run(tokens(*SHAPE))
    assert resumed.tobytes() == direct.tobytes()


def test_open_sizes_fold_into_types(path):
    module = braze.parse(path)
    names = {op.name for op in module.walk()}
    assert not names & {"graph.sizes", "graph.concat"}
    inputs = tokens(2, 5)
    assert_agree(braze.evaluate(module, inputs), run_onnxruntime(path, inputs))


def test_more_tokens_than_positions_are_refused(path):
    with pytest.raises(braze.BrazeError, match="512"):
        braze.compile(path, target="reference").run(tokens(1, 513))
