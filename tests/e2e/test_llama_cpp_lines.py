"""Command lines as people write them for llama-server and llama-cli, with only the program's name
changed. The files that they name are tiny models, and a server's port is replaced by a free one."""

import re
import shlex

import pytest
from fake_hub import FakeHub
from scripted import CHATML, THINKING, write_scripted
from serving import Server
from triangle.heads import heads_alone, trunk_alone

SERVER_LINES = {
    "experts on the CPU": r"""-m moe.gguf --jinja -ngl 99 -ot ".ffn_.*_exps.=CPU" -c 512 --temp 0.6
        --min-p 0.0 --top-p 0.95 --top-k 20 --presence-penalty 1.5 --seed 3407 --prio 2 --threads -1
        --host 127.0.0.1 --port 8001 --alias unsloth/Qwen3""",
    "a small GPU": """--model moe.gguf --ctx-size 0 -ub 2048 -b 2048 --n-cpu-moe 24 -fa on
        --cache-type-k q8_0 --cache-type-v q8_0 --no-mmap --mlock -np 1 --no-warmup --metrics""",
    "fitted": """-m moe.gguf --fit on -fitt 512 -fitc 4096 --moe-cache-mib 2048 -lm mmap+mlock
        -lzm auto -cmoe -kvu -cram 16384 --ctx-checkpoints 8 -cms 1024 --no-mmproj -lv 4""",
    "several GPUs": """-m moe.gguf -ngl all -sm layer -ts 3,1 -mg 0 -dio --numa distribute -C 0xff
        --cpu-strict 1 -t 1 -tb 2 --swa-full --context-shift --cache-reuse 256 -cpent 4096""",
    "drafts": """-m trunk.gguf -md mtp.gguf --spec-type draft-mtp,ngram-mod --spec-draft-n-max 3
        --spec-draft-p-min 0.75 -ngld 99 --ctx_size 256 -fa 1 --timeout 3600 --no-webui""",
    "an agent": """-m moe.gguf -a local --chat-template-file chat.jinja --reasoning-format deepseek
        --chat-template-kwargs '{"name": "x"}' --reasoning off --reasoning-budget -1 -n -1
        --reasoning-effort high --reasoning-preserve --mmproj mmproj-F16.gguf --repeat-penalty 1.0
        --slot-save-path slots --sse-ping-interval 30""",
    "ik_llama.cpp": "-m moe.gguf -rtr -fmoe -mla 3 -amb 512 -ser 7,1 --fit --fit-margin 1024 -fa",
}
CLI_LINES = {
    r"""-m says.gguf -no-cnv -p "Q: 4+5\nA:" -n 128 -s 1 --temp 0 --no-display-prompt -e
        -r "</think>" --no-warmup""": "easy\n",
    """-m says.gguf -sys "Be brief" -f prompt.txt -st --jinja --color -ngl 99 -fa -c 4096
        --reasoning-format auto --repeat_penalty 1.05 -t 1 --simple-io""": "Nine\n",
    """--model says.gguf --threads -1 --ctx-size 16384 --n-gpu-layers 99 -ot exps=CPU --seed 3407
        --prio 3 --temp 0.6 --top-p 0.95 --min-p 0.01 --cache-type-k q8_0 -dev none -cnv
        --single-turn --no-context-shift --prompt 4+5""": "Nine\n",
}
REPORTS = "{{ [name, enable_thinking, reasoning_effort, preserve_thinking, clear_thinking] }}"


@pytest.fixture(scope="module")
def folder(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lines")
    (folder / "moe.gguf").symlink_to(tiny("qwen3moe"))
    trunk_alone(tiny("step35")).write(folder / "trunk.gguf")
    heads_alone(tiny("step35")).write(folder / "mtp.gguf")
    write_scripted(folder / "says.gguf", ["easy", "</think>", "Nine"], template=THINKING)
    (folder / "chat.jinja").write_text(REPORTS + CHATML)
    (folder / "prompt.txt").write_text("4+5\n")
    return folder


@pytest.mark.parametrize("name", SERVER_LINES)
def test_llama_server(cria, folder, monkeypatch, name):
    monkeypatch.chdir(folder)
    with Server(cria, *shlex.split(SERVER_LINES[name]), "--port", 0) as server:
        body = {"prompt": [1, 2, 3], "n_predict": 4, "ignore_eos": True}
        assert server.call("/completion", body)["timings"]["predicted_n"] == 4
        if name == "experts on the CPU":
            settings = server.call("/props")["default_generation_settings"]
            assert (settings["n_ctx"], settings["params"]["top_k"]) == (512, 20)
            assert server.call("/v1/models")["data"][0]["id"] == "unsloth/Qwen3"
        if name == "drafts":
            assert re.search("drafting with . MTP head", server.log)
        if name == "an agent":
            chat = {"messages": [{"role": "user", "content": "hi"}]}
            prompt = server.call("/apply-template", chat)["prompt"]
            assert prompt.startswith("['x', False, 'high', True, False]")


@pytest.mark.parametrize("line", CLI_LINES, ids=["raw", "one turn", "long spellings"])
def test_llama_cli(cria, folder, line):
    assert cria("run", *shlex.split(line), cwd=folder).stdout == CLI_LINES[line]


def test_a_model_from_the_hub(cria, folder):
    line = "-hf owner/model:UD-Q4_K_XL --jinja -c 0 -ub 2048 -b 2048 --no-mmproj"
    with FakeHub() as hub:
        hub.files["model-UD-Q4_K_XL.gguf"] = (folder / "says.gguf").read_bytes()
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "XDG_CACHE_HOME": str(folder)}
        with Server(cria, *line.split(), env=env) as server:
            reply = server.call(
                "/chat/completions", {"messages": [{"role": "user", "content": "?"}]}
            )
    assert reply["choices"][0]["message"]["content"] == "Nine"


def test_llama_bench(cria, folder):
    line = "-m moe.gguf -ngl 99 -fa 0,1 -mmp 0 -t 1 -p 8 -n 2 -d 0,4 -r 1"
    assert "tg2 @ d4" in cria("bench", *line.split(), cwd=folder).stdout
