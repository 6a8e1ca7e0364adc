"""Transcribe a WAV file with Whisper.

    python examples/transcribe.py speech.wav

The encoder runs once for each 30 seconds of sound, and the decoder once for each token. The
decoder's key-value cache stays in a session, as in generate.py.
"""

import argparse
import sys
import time
import warnings
import wave
from itertools import islice, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import transformers
from generate import cache_of, export_step, places_and_mask, tensors_of

import braze


class Encoder(torch.nn.Module):
    """A spectrogram in, and out the keys and values of it that each decoder layer attends to."""

    def __init__(self, network):
        super().__init__()
        self.network = network.model

    def forward(self, features):
        sound, heard = self.network.encoder(features).last_hidden_state, []
        for layer in self.network.decoder.layers:
            attention = layer.encoder_attn
            for project in (attention.k_proj, attention.v_proj):
                heads = project(sound).reshape(1, -1, attention.num_heads, attention.head_dim)
                heard.append(heads.transpose(1, 2))
        return tuple(heard)


class Decoder(torch.nn.Module):
    """As generate.py's step, with the encoder's results as further inputs."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, ids, past, *heard):
        cache, (places, mask) = cache_of(past), places_and_mask(ids, past)
        hidden = self.network.model.decoder(
            ids,
            attention_mask=mask,
            position_ids=places,
            encoder_hidden_states=heard[0],  # It must be given, but the cache is read instead.
            past_key_values=transformers.EncoderDecoderCache(cache, cache_of(heard)),
        ).last_hidden_state
        return self.network.proj_out(hidden[:, -1:]), *tensors_of(cache)


def read_wav(path, rate):
    """The mean of the channels, from -1 to 1, with `rate` samples a second."""
    with wave.open(str(path)) as file:
        channels, width, own_rate, frames, *_ = file.getparams()
        data = np.frombuffer(file.readframes(frames), np.uint8)
    frames = len(data) // (channels * width)
    if not own_rate or not (count := round(frames * rate / own_rate)) or width > 4:
        raise wave.Error("it has no samples of up to 32 bits")
    words = np.zeros((frames, channels, 4), np.uint8)
    words[..., 4 - width :] = data[: frames * channels * width].reshape(frames, channels, width)
    words[..., 3] ^= 128 if width == 1 else 0  # Only samples of 8 bits are unsigned.
    samples = words.view("<i4").mean((1, 2)) / 2**31
    return np.fft.irfft(np.fft.rfft(samples), count) * count / frames


def compile_both(network, features, weights):
    encoder = Encoder(network).eval()
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"), torch.no_grad():
        paths = Path(folder) / "encoder.onnx", Path(folder) / "decoder.onnx"
        torch.onnx.export(encoder, (features,), str(paths[0]), dynamo=False)
        heard = {f"heard_{n}": each for n, each in enumerate(encoder(features))}
        past = [each[:, :, :5].clone() for each in heard.values()]
        state = export_step(Decoder(network), past, paths[1], **heard)
        return (
            braze.compile(paths[0], weights=weights, cache=False),
            braze.compile(paths[1], weights=weights, cache=False, state=state),
        )


def decode(session, heard, config):
    """The tokens of the text, without end. A model for many languages first says which it hears."""

    def likeliest(*ids, among):
        logits = session(np.array([ids]), *heard).ravel()
        return int(among[logits[among].argmax()])

    ids = [config.decoder_start_token_id]
    if getattr(config, "is_multilingual", False):
        language = likeliest(*ids, among=list(config.lang_to_id.values()))
        ids = [language, config.task_to_id["transcribe"]]
    ids.append(config.no_timestamps_token_id)
    # All the tokens after the one that ends a text are markers, such as times.
    words = np.setdiff1d(np.arange(config.eos_token_id + 1), config.suppress_tokens)
    while True:
        ids = [likeliest(*ids, among=words)]
        yield ids[0]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny", help="a name or a folder")
    parser.add_argument("--weights", choices=["bf16", "int8", "int4"], help="by default f32")
    options = parser.parse_args(arguments)
    try:
        processor = transformers.WhisperProcessor.from_pretrained(options.model)
        load = transformers.WhisperForConditionalGeneration.from_pretrained
        network = load(options.model, dtype=torch.float32).eval()
    except (OSError, ValueError) as error:
        sys.exit(f"cannot load {options.model}: {error}")
    rate, window = processor.feature_extractor.sampling_rate, processor.feature_extractor.n_samples
    try:
        samples = read_wav(options.file, rate)
    except (OSError, EOFError, wave.Error) as error:
        sys.exit(
            f"cannot read {options.file} as a WAV file of integers: {str(error) or 'too short'}"
        )

    pieces = np.split(samples, range(window, len(samples), window))
    spectrograms = processor(pieces, sampling_rate=rate, return_tensors="np").input_features[
        :, None
    ]
    encoder, decoder = compile_both(network, torch.from_numpy(spectrograms[0]), options.weights)

    config, start = network.generation_config, time.perf_counter()
    for features in spectrograms:
        tokens = decode(decoder.session(), encoder(features), config)
        text = takewhile(lambda token: token != config.eos_token_id, tokens)
        print(processor.decode(list(islice(text, config.max_length // 2))).strip(), flush=True)
    print(f"\n{len(samples) / rate:.1f} s of sound in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
