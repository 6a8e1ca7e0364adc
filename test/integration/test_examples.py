"""The examples that run models from Hugging Face, against transformers itself."""

import re
import wave
from importlib import import_module
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import braze
from examples import generate

SIZES = {"vocab_size": 211, "num_hidden_layers": 2, "num_attention_heads": 4, "hidden_size": 88}
DECODER = {**SIZES, "intermediate_size": 200, "num_key_value_heads": 2, "initializer_range": 0.2}
CONFIGS = {
    "llama": transformers.LlamaConfig(**DECODER, tie_word_embeddings=True),
    "qwen2": transformers.Qwen2Config(**DECODER),  # with biases, and a head of its own
}
PROMPT = list(range(5, 200, 9))


def random_network(config):
    torch.manual_seed(0)
    network = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.2)
    return network


@pytest.mark.parametrize(
    ("family", "weights", "bound"),
    [("llama", None, 1e-4), ("llama", "int4", 0.6), ("qwen2", "int8", 0.08)],
)
def test_a_session_gives_the_logits_of_the_whole_text(family, weights, bound, tmp_path):
    network = random_network(CONFIGS[family])
    state = generate.export(network, path := tmp_path / "step.onnx")
    session = braze.compile(path, state=state, weights=weights, cache=False).session()
    have = [session(np.array([ids])).ravel() for ids in (PROMPT[:15], *zip(PROMPT[15:]))]
    want = network(torch.tensor([PROMPT])).logits[0, 14:].detach().numpy()
    assert np.linalg.norm(have - want) < bound * np.linalg.norm(want)


def test_distilgpt2_writes_what_transformers_does(capsys):
    name, text = "distilbert/distilgpt2", "The capital of France is"
    generate.main([text, "--model", name, "--tokens", "12"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    network = transformers.AutoModelForCausalLM.from_pretrained(name)
    (tokens,) = network.generate(**tokenizer(text, return_tensors="pt"), max_new_tokens=12)
    printed = capsys.readouterr().out
    assert printed.startswith(tokenizer.decode(tokens))
    assert re.search(r"after it: 11 tokens, [0-9]+ tokens a second", printed)


@pytest.fixture
def transcribe(monkeypatch):
    """It imports its neighbour, as a script does."""
    monkeypatch.syspath_prepend(Path(generate.__file__).parent)
    return import_module("transcribe")


def tone(rate):
    return np.sin(2 * np.pi * 440 * np.arange(rate) / rate) / 2


@pytest.mark.parametrize(
    ("rate", "channels", "width"), [(8000, 1, 1), (16000, 1, 2), (44100, 2, 3), (48000, 3, 4)]
)
def test_any_wav_file_gives_the_same_samples(transcribe, rate, channels, width, tmp_path):
    integers = np.round(tone(rate) * 2 ** (8 * width - 1)).astype("<i4") + 128 * (width == 1)
    with wave.open(str(path := tmp_path / "tone.wav"), "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes(integers.repeat(channels).view("u1").reshape(-1, 4)[:, :width].tobytes())
    np.testing.assert_allclose(transcribe.read_wav(path, 16000), tone(16000), atol=0.01)


@pytest.mark.parametrize("content", [None, b"", b"not a sound, but long enough"])
def test_a_bad_file_gets_one_message(transcribe, content, tmp_path):
    path = tmp_path / "bad.wav"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SystemExit, match=r"cannot read .*bad\.wav as a WAV file of integers: ."):
        transcribe.main([str(path)])


def test_whisper_decodes_as_transformers_does(transcribe):
    name = "openai/whisper-tiny"
    network = transformers.WhisperForConditionalGeneration.from_pretrained(name).eval()
    extract = transformers.WhisperFeatureExtractor.from_pretrained(name)
    features = extract(tone(16000), sampling_rate=16000, return_tensors="pt").input_features
    encoder, decoder = transcribe.compile_both(network, features, None)
    session, calls = decoder.session(), []

    def recorded(ids, *heard):
        calls.append((ids, logits := session(ids, *heard)))
        return logits

    list(
        islice(transcribe.decode(recorded, encoder(features.numpy()), network.generation_config), 5)
    )
    ids = torch.from_numpy(np.concatenate([ids for ids, _ in calls], 1))
    want = network(features, decoder_input_ids=ids).logits[0, [0, 3, 4, 5, 6, 7]]
    np.testing.assert_allclose([each.ravel() for _, each in calls], want.detach(), atol=5e-3)
