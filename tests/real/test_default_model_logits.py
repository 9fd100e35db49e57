"""The triangle on real weights. CRIA_REAL_MODEL names a Hugging Face folder; without it, the
default model is downloaded."""

import os

import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from triangle.tiny import EXACT_CACHE, relative_rms

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CHAT = [
    {"role": "user", "content": "What is a young llama called, and what does it weigh at birth?"},
    {"role": "assistant", "content": "It is called a cria, and it weighs from 9 to 14 kg."},
]


@pytest.fixture(scope="module")
def folder():
    return os.environ.get("CRIA_REAL_MODEL") or snapshot_download(
        DEFAULT_MODEL, allow_patterns=["*.json", "*.safetensors"], ignore_patterns=["*/*"]
    )


@pytest.fixture(scope="module")
def reference(folder):
    """Token ids, and transformers' f32 logits for them."""
    ids = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(CHAT)["input_ids"]
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return ids, model(torch.tensor([ids])).logits[0].numpy()


@pytest.fixture(scope="module")
def converted(cria, folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("real") / "model.gguf"
    cria("convert", folder, "-o", path, "--type", "f32")
    yield path
    path.unlink()


def test_we_agree_with_transformers(tiny, converted, reference):
    ids, want = reference
    error = relative_rms(tiny.logits(converted, ids, *EXACT_CACHE), want)
    print(f"cria: {error:.1e}")
    assert error < 1e-3


def test_llama_cpp_agrees_on_our_conversion(llama_cpp, converted, reference):
    ids, want = reference
    error = relative_rms(llama_cpp.logits(converted, ids), want)
    print(f"llama.cpp: {error:.1e}")
    assert error < 1e-3
