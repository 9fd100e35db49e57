"""llama-server's own routes."""

import pytest
from clients import COUNTING, HI
from scripted import CHATML, END

FIM = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]


@pytest.fixture(scope="module")
def counting(says):
    with says(COUNTING, "-c", 64) as server:
        yield server


def test_a_completion_says_why_it_stopped(counting):
    def stop(**body):
        reply = counting.call("/completion", {"prompt": "go"} | body)
        return reply["content"], reply["stop_type"], reply["stopping_word"], reply["truncated"]

    assert stop() == ("two three four", "eos", "", False)
    assert stop(n_predict=1) == ("two", "limit", "", False)
    assert stop(stop=[" th"]) == ("two", "word", " th", False)
    assert stop(prompt="x" * 63) == ("two", "limit", "", True)


def test_a_completion_gives_tokens_and_probabilities(counting):
    body = {"prompt": ["a", 98], "n_probs": 2, "return_tokens": True}
    whole = counting.call("/completion", body)
    chunks = counting.events("/completions", body)
    assert (
        whole["tokens"] == [t for chunk in chunks for t in chunk["tokens"]] == [259, 260, 261, END]
    )
    assert [(c["content"], c["stop"]) for c in chunks] == [
        *[(piece, False) for piece in COUNTING],
        ("", True),
    ]
    assert [len(t["top_logprobs"]) for t in whole["completion_probabilities"]] == [2] * 4
    assert (chunks[-1]["tokens_evaluated"], chunks[-1]["tokens_cached"]) == (2, 1)
    several = counting.call("/completion", {"prompt": ["a", "b"]})
    assert [(reply["index"], reply["tokens"]) for reply in several] == [(0, []), (1, [])]


def test_timings_count_drafts(says):
    with says(COUNTING, "--spec-draft-n-min", 2) as server:
        timings = server.call("/completion", {"prompt": [97, 259, 260, 261, 97]})["timings"]
    assert 0 < timings["draft_n_accepted"] <= timings["draft_n"]


def test_tokenize_and_back(counting):
    def tokens(**body):
        return counting.call("/tokenize", body)["tokens"]

    assert tokens(content="th\0<|im_end|>") == [258, 0, END]
    assert tokens(content="<|im_end|>", parse_special=False) == list(b"<|im_end|>")
    assert [t["piece"] for t in tokens(content="thé", with_pieces=True)] == ["th", [0xC3], [0xA9]]
    assert counting.call("/detokenize", {"tokens": [258, 0xC3, 0xA9]}) == {"content": "thé"}
    assert counting.call("/detokenize", {"tokens": []}) == {"content": ""}
    for wrong in [9999], [2**32 + 97], ["a"], None:
        assert counting.refusal("/detokenize", {"tokens": wrong})[0] == 400
    assert counting.prompt(HI) == "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.filterwarnings("ignore:deprecated")
def test_infill_orders_its_texts_and_keeps_markers_in_them_text(says):
    with says(COUNTING, markers=dict.fromkeys(FIM, 0)) as server:
        files = [{"filename": "a.c", "text": "int a;"}]
        body = {"input_prefix": "b = ", "prompt": "1", "input_suffix": ";", "input_extra": files}
        assert server.call("/infill", body)["content"] == "two three four"
        assert server.holds(
            "<|repo_name|>project\n<|file_sep|>a.c\nint a;<|file_sep|>current\n"
            "<|fim_prefix|>b = 1<|fim_suffix|>;<|fim_middle|>"
        )
        reply = server.openai.completions.create(model="", prompt="x", suffix=FIM[0])
        assert reply.usage.prompt_tokens == 3 + 1 + len(FIM[0])


def test_an_editors_completion_ends_with_its_block(says):
    with says(["a\n", "  b\n ", "c\n", "  d"], markers=dict.fromkeys(FIM, 0)) as server:
        body = {"input_prefix": "", "input_suffix": "", "samplers": ["top_k", "top_p", "infill"]}
        for indent, text, end in (1, "a\n  b\n c\n  d", "eos"), (2, "a\n  b\n ", "limit"):
            whole = server.call("/infill", body | {"n_indent": indent})
            chunks = server.events("/infill", body | {"n_indent": indent})
            assert (whole["content"], whole["stop_type"]) == (text, end)
            assert ("".join(c["content"] for c in chunks), chunks[-1]["stop_type"]) == (text, end)


def test_a_time_limit_ends_a_completion_after_a_line(says):
    with says(["a\n"], "--ignore-eos") as server:
        reply = server.call("/completion", {"prompt": "go", "t_max_predict_ms": 0.001})
    assert (reply["stop_type"], reply["truncated"], reply["content"][:2]) == ("limit", False, "a\n")


def test_props_slots_and_metrics(counting):
    props = counting.call("/props")
    assert props["default_generation_settings"]["n_ctx"] == 64
    assert (props["chat_template"], props["modalities"]["vision"]) == (CHATML, False)
    assert props["model_path"].endswith(props["model_alias"])
    assert [slot["is_processing"] for slot in counting.call("/slots")] == [False]
    names = "llamacpp:prompt_tokens_total", "llamacpp:tokens_predicted_total"
    before = [counting.metric(name) for name in names]
    counting.call("/completion", {"prompt": "metrics"})
    assert [counting.metric(name) for name in names] == [before[0] + 7, before[1] + 4]
