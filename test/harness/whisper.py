"""whisper.cpp's server with openai/whisper-tiny, which is fetched and converted on first use."""

import json
import os
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from harness.api import Api, Json
from harness.names import LOOPBACK, free_port
from harness.package import ROOT
from harness.wait import eventually

SERVER = ROOT / ".tools/whisper/bin/whisper-server"
FOLDER = ROOT / ".tools/whisper-tiny"
HUB = os.environ.get("HF_ENDPOINT", "https://huggingface.co")

GGML_MAGIC = 0x67676D6C
SIZES = (
    *("vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers"),
    "num_mel_bins",
)
#: From the names of Transformers to those of whisper.cpp, applied in this order.
RENAMES = {
    "model.": "",
    "layers": "blocks",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


@contextmanager
def server() -> Iterator[str]:
    """Yields the base URL of its OpenAI-compatible transcription endpoint."""
    model, port = FOLDER / "ggml.bin", free_port()
    if not model.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        model.write_bytes(b"".join(_ggml()))
    address = ("--host", LOOPBACK, "--port", str(port))
    path = ("--inference-path", "/v1/audio/transcriptions")
    # It would otherwise work through 30 seconds of padding; this makes it 8.
    effort = ("--threads", "1", "--audio-ctx", "400", "--no-timestamps")
    with subprocess.Popen([SERVER, "--model", model, *effort, *address, *path]) as process:
        try:
            api = Api(f"http://{LOOPBACK}:{port}", None)
            eventually(lambda: api.status("/health") == 200, "whisper.cpp to start")
            yield f"{api.url}/v1"
        finally:
            process.kill()


def _fetch(name: str) -> bytes:
    file: Path = FOLDER / name
    if not file.exists():
        url = f"{HUB}/openai/whisper-tiny/resolve/main/{name}"
        file.write_bytes(httpx.get(url, follow_redirects=True).raise_for_status().content)
    return file.read_bytes()


def _integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def _ggml() -> Iterator[bytes]:
    config = json.loads(_fetch("config.json"))
    yield _integers(GGML_MAGIC, *(config[size] for size in SIZES), True)
    filters = json.loads(_fetch("preprocessor_config.json"))["mel_filters"]
    yield _integers(len(filters), len(filters[0]))
    yield from (struct.pack(f"<{len(row)}f", *row) for row in filters)
    yield from _vocabulary(json.loads(_fetch("vocab.json")))
    weights = memoryview(_fetch("model.safetensors"))
    start = 8 + int.from_bytes(weights[:8], "little")
    for name, tensor in json.loads(bytes(weights[8:start])).items():
        if name.startswith("model."):
            yield from _tensor(
                name, tensor["shape"], weights[start:][slice(*tensor["data_offsets"])]
            )


def _vocabulary(numbers: Json) -> Iterator[bytes]:
    """GPT-2's tokens spell an unprintable byte as a character from U+0100 on."""
    unprintable = [*range(33), *range(127, 161), 173]
    to_byte = dict(enumerate(unprintable, 256))
    yield _integers(len(numbers))
    for token in sorted(numbers, key=numbers.get):
        yield _integers(len(token)) + token.translate(to_byte).encode("latin-1")


def _tensor(name: str, shape: list[int], data: memoryview) -> Iterator[bytes]:
    for old, new in RENAMES.items():
        name = name.replace(old, new)
    is_halved = len(shape) > 1 and "positional" not in name
    if "conv" in name and name.endswith("bias"):
        shape = [*shape, 1]
    yield _integers(len(shape), len(name), is_halved, *reversed(shape)) + name.encode()
    values = data.cast("f")
    yield struct.pack(f"<{len(values)}e", *values) if is_halved else bytes(data)
