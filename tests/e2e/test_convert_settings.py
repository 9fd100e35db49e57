"""A folder's settings are read as transformers reads them, or refused by name."""

import json
import shutil

import pytest
from support.tokenizing import (
    TEXT,
    byte_level_tokenizer,
    convert_tokenizer,
    metaspace_tokenizer,
    tokenize,
)
from tokenizers import AddedToken, pre_tokenizers, processors
from triangle.families.qwen35 import MIXTURE
from triangle.gguf_file import File

ABSENT = object()
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}
POOLING = [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}]


@pytest.fixture
def convert(cria, tiny, tmp_path):
    """`files` maps names to changes. Gives the GGUF file, or the message if `status` is 1."""

    def run(name, files, status=0):
        folder = shutil.copytree(tiny.folder(name), tmp_path / "in", dirs_exist_ok=True)
        for file, content in files.items():
            path = folder / f"{file}.json"
            path.parent.mkdir(exist_ok=True)
            if (
                isinstance(content, dict)
                and (tiny.folder(name) / path.relative_to(folder)).exists()
            ):
                content = json.loads(path.read_text()) | content
                content = {key: value for key, value in content.items() if value is not ABSENT}
            path.write_text(json.dumps(content))
        out = tmp_path / "out.gguf"
        done = cria("convert", folder, "-o", out, "--type", "f32", status=status)
        return done.stderr if status else out

    return run


# Each says the same to transformers as the case's own configuration, whose logits it recorded.
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("mixtral", {"rope_theta": ABSENT, "rms_norm_eps": ABSENT, "sliding_window": None}),
        ("qwen2", {"rope_scaling": YARN | {"factor": None, "beta_fast": None}}),
        (
            "qwen2",
            {
                "original_max_position_embeddings": 1024,
                "rope_scaling": YARN | {"original_max_position_embeddings": 64},
            },
        ),
        ("llama-biased-tied", {"rope_theta": None, "rope_scaling": {}}),
        ("llama", {"is_causal": True, "logit_scale": 1, "clip_qkv": None, "a_note": "anything"}),
        ("gpt-oss-rounded", {"rope_theta": ABSENT, "rms_norm_eps": ABSENT}),
    ],
)
def test_other_spellings(tiny, convert, name, change):
    assert tiny.error(name, convert(name, {"config": change})) < 1e-3


# The values are those of transformers' configuration classes.
@pytest.mark.parametrize(
    ("name", "change", "key", "value"),
    [
        (
            "mistral",
            {"sliding_window": ABSENT, "max_position_embeddings": 8192},
            "attention.sliding_window",
            4096,
        ),
        (
            "mistral",
            {"sliding_window": None, "max_position_embeddings": 8192},
            "attention.sliding_window",
            None,
        ),
        ("mixtral", {"rms_norm_eps": ABSENT}, "attention.layer_norm_rms_epsilon", 1e-5),
        ("glm-dsa", {"rms_norm_eps": ABSENT}, "attention.layer_norm_rms_epsilon", 1e-5),
        ("gpt-oss-rounded", {"rope_scaling": None}, "rope.scaling.factor", 32),
        ("deepseek3", {"routed_scaling_factor": ABSENT}, "expert_weights_scale", 2.5),
        ("deepseek4", {"swiglu_limit": ABSENT}, "swiglu_clamp_exp", 10),
        ("gemma3n-small", {"final_logit_softcapping": None}, "final_logit_softcapping", 0),
        (
            "qwen35moe",
            {"text_config": MIXTURE | {"rope_parameters": {}}},
            "rope.dimension_count",
            32 / 4,
        ),
        ("qwen2", {"rope_scaling": YARN | {"attn_factor": 0.75}}, "rope.scaling.attn_factor", 0.75),
    ],
)
def test_defaults(convert, name, change, key, value):
    got = File(convert(name, {"config": change})).keys.get(key)
    assert (got[0] if isinstance(got, list) else got) == pytest.approx(value)


@pytest.mark.parametrize(
    ("name", "file", "change", "words"),
    [
        ("llama", "config", {"rope_theta": None}, "rope_theta"),
        ("llama", "config", {"rope_theta": 0}, "rope_theta"),
        ("llama", "config", {"rope_theta": "5e5"}, "rope_theta"),
        ("qwen3moe", "config", {"rope_parameters": {"rope_theta": None}}, "rope_theta"),
        ("gemma3-text", "config", {"rope_local_base_freq": None}, "rope_local_base_freq"),
        ("llama", "config", {"rms_norm_eps": None}, "rms_norm_eps"),
        ("llama", "config", {"rope_scaling": {"type": "linear", "factor": None}}, "factor"),
        ("llama", "config", {"rope_scaling": {"type": "llama3", "factor": 8}}, "low_freq_factor"),
        ("llama", "config", {"rope_scaling": {"type": "yarn"}}, "factor"),
        ("llama", "config", {"rope_scaling": {"factor": 4}}, "rope_type"),
        ("llama", "config", {"rope_scaling": "yarn"}, "rope_scaling"),
        (
            "qwen2",
            "config",
            {"rope_scaling": YARN | {"llama_4_scaling_beta": 0.1}},
            "llama_4_scaling_beta",
        ),
        ("qwen2", "config", {"rope_scaling": YARN | {"attention_factor": "1"}}, "attention_factor"),
        ("qwen2", "config", {"rope_scaling": YARN | {"truncate": "false"}}, "truncate"),
        ("qwen2", "config", {"rope_scaling": YARN | {"mscale_all_dim": 0.7}}, "mscale_all_dim"),
        ("llama", "config", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("qwen3", "config", {"is_causal": False}, "is_causal"),
        ("qwen3", "config", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        (
            "qwen3",
            "config",
            {"layer_types": ["full_attention", "sliding_attention"]},
            "layer_types",
        ),
        ("gpt-oss", "config", {"layer_types": ["sliding_attention"]}, "layer_types"),
        ("llama", "config", {"final_logit_softcapping": 30}, "final_logit_softcapping"),
        ("llama", "config", {"residual_multiplier": 0.22}, "residual_multiplier"),
        ("minimax-m2", "config", {"hidden_act": "gelu"}, "hidden_act"),
        ("deepseek3", "config", {"scoring_func": "tanh"}, "scoring_func"),
        ("deepseek3", "config", {"norm_topk_prob": None}, "norm_topk_prob"),
        ("deepseek4", "config", {"rope_scaling": {"type": "linear", "factor": 2}}, "linear"),
        ("llama", "generation_config", {"temperature": "0.6"}, "temperature"),
        ("llama", "generation_config", {"top_p": 95}, "top_p"),
        ("llama", "generation_config", {"top_k": [20]}, "top_k"),
        ("llama", "generation_config", {"do_sample": "false"}, "do_sample"),
        ("llama", "generation_config", {"eos_token_id": ["258"]}, "eos_token_id"),
        ("llama", "generation_config", {"suppress_tokens": "<audio>"}, "suppress_tokens"),
        ("llama", "generation_config", {"bad_words_ids": [[5]]}, "bad_words_ids"),
        ("llama", "generation_config", {"no_repeat_ngram_size": 3}, "no_repeat_ngram_size"),
        ("llama", "generation_config", [{"temperature": 0.6}], "generation_config.json"),
        ("llama", "tokenizer_config", {"add_bos_token": "true"}, "add_bos_token"),
        ("llama", "tokenizer_config", {"chat_template": {"default": "x"}}, "chat_template"),
        ("llama", "tokenizer_config", {"split_special_tokens": True}, "split_special_tokens"),
        ("llama", "hadamard_packing", {"kind": "hadamard-weight-fold"}, "hadamard_packing.json"),
        ("llama", "modules", [{"type": "sentence_transformers.models.Dense"}], "Dense"),
    ],
)
def test_refusals(convert, name, file, change, words):
    assert words in convert(name, {file: change}, status=1)


def test_generation_settings(convert):
    settings = {"do_sample": False, "temperature": 0.5, "top_p": None, "presence_penalty": 1.5}
    settings |= {"suppress_tokens": [7, 280, 10**6], "num_beams": 1, "bad_words_ids": None}
    keys = File(convert("llama", {"generation_config": settings})).keys
    sampling = {name: value for name, value in keys.items() if "sampling" in name}
    assert sampling == {"general.sampling.temp": 0, "general.sampling.penalty_present": 1.5}
    assert keys["tokenizer.ggml.suppress_tokens"] == [7, 280]


@pytest.mark.parametrize(
    ("settings", "want"),
    [
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, 1),
        ({"pooling_mode": "lasttoken"}, 3),
        ({"pooling_mode_cls_token": True}, "cls_token"),
        ({"pooling_mode_mean_tokens": True, "pooling_mode_lasttoken": True}, "several modes"),
    ],
)
def test_pooling(convert, settings, want):
    files = {"modules": POOLING, "1_Pooling/config": settings}
    if isinstance(want, str):
        assert want in convert("qwen3", files, status=1)
    else:
        assert File(convert("qwen3", files)).keys["pooling_type"] == want


def framed(template):
    tokenizer = metaspace_tokenizer("gemma")
    tokenizer.post_processor = processors.TemplateProcessing(
        template, special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    return tokenizer


@pytest.mark.parametrize("template", ["$A <s>", "</s> $A", "</s> $A <s>"])
def test_the_post_processor_may_add_other_tokens_than_the_named_ones(cria, tmp_path, template):
    tokenizer = framed(template)
    files = {"tokenizer_config.json": json.dumps({"bos_token": "<s>", "eos_token": "</s>"})}
    model = convert_tokenizer(cria, tmp_path, tokenizer, files)
    assert tokenize(cria, model, TEXT) == tokenizer.encode(TEXT).ids
    keys = File(model).keys
    assert 2 in (keys["tokenizer.ggml.eos_token_id"], *keys.get("tokenizer.ggml.eos_token_ids", []))


def changed(tokenizer, **parts):
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    return tokenizer


def with_token(**flags):
    tokenizer = byte_level_tokenizer("gpt-2")
    tokenizer.add_tokens([AddedToken("<mask>", **flags)])
    return tokenizer


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: framed("<s> <s> $A"), "post_processor"),
        (
            lambda: changed(
                framed("$A"), post_processor=processors.BertProcessing(("</s>", 2), ("<s>", 1))
            ),
            "Bert",
        ),
        (
            lambda: changed(
                metaspace_tokenizer("first"), pre_tokenizer=pre_tokenizers.Metaspace(split=True)
            ),
            "Metaspace",
        ),
        (lambda: with_token(single_word=True), "single_word"),
    ],
)
def test_a_tokenizer_that_would_give_other_ids_is_refused(cria, tmp_path, make, words):
    with pytest.raises(AssertionError, match=f"(?s)exit 1.*{words}"):
        convert_tokenizer(cria, tmp_path, make())
