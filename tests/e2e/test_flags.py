"""A flag or a variable is honoured or refused, unless it changes no result and guards nothing."""

import urllib.error

import pytest
from scripted import write_scripted
from serving import Server

CHAT = {"messages": [{"role": "user", "content": "hi"}]}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_scripted(tmp_path_factory.mktemp("flags") / "model.gguf", ["one", "two"])


@pytest.fixture
def refusal(cria, model):
    """The message of a server that must not start."""

    def run(*flags, **env):
        return cria("serve", "-m", model, "--port", 0, *flags, env=env, status=2, timeout=20).stderr

    return run


@pytest.mark.parametrize(
    "line",
    [
        *("-sm bogus", "-sm layer,row", "-sm=", "-ts bogus", "-ot exps=bogus", "-ngl N"),
        *("--pooling cls", "--reasoning yes", "-fa=bogus", "--numa bogus", "-lm bogus"),
        *("-np many", "-np 1,x", "-ctkd q9", "--timeout 5s"),
        *("--reasoning-format none", "--reasoning-format deepseek-legacy"),
    ],
)
def test_a_value_that_means_nothing_or_cannot_be_honoured_is_refused(refusal, line):
    assert line.replace("=", " ").split()[0] + " takes" in refusal(*line.split())


@pytest.mark.parametrize(
    "setting",
    [
        *("SSL_KEY_FILE=key.pem", "SSL_CERT_FILE=cert.pem", "API_PREFIX=/x", "ENDPOINT_SLOTS=0"),
        *("HF_FILE=other.gguf", "ROPE_SCALE=4", "JINJA=false", "NO_PREFILL_ASSISTANT=1"),
        *("THINK=none", "SPLIT_MODE=bogus", "CPU_MOE=perhaps", "N_PARALLEL=many", "TOPK=3"),
    ],
)
def test_a_variable_is_refused_as_its_flag_would_be(refusal, setting):
    name, value = f"LLAMA_ARG_{setting}".split("=")
    assert name in refusal(**{name: value})


@pytest.mark.parametrize("name", ["LLAMA_API_KEY", "LLAMA_ARG_API_KEY", "LLAMA_ARG_API_KEY_FILE"])
def test_an_empty_key_admits_nobody(refusal, name):
    assert "would admit anyone" in refusal(**{name: ""})


def status_of(server, route):
    try:
        server.call(route)
    except urllib.error.HTTPError as refused:
        with refused:
            return refused.code
    except ValueError:
        pass  # An answer that is not JSON.
    return 200


def test_a_key_under_the_regular_name_guards_too(cria, model):
    env = {"LLAMA_ARG_API_KEY": "secret", "LLAMA_ARG_API_KEY_FILE": ""}
    with Server(cria, "-m", model, env=env) as server:
        assert status_of(server, "/props") == 401


def test_variables_are_honoured_or_harmless(cria, model):
    settings = {"UI": "false", "CACHE_PROMPT": "0", "CHAT_TEMPLATE": "{{ messages[0].content }}!"}
    settings |= {"CPU_MOE": "0", "NO_MMAP": "1", "LOG_FILE": "log", "ENDPOINT_METRICS": "1"}
    settings |= {
        "CONTEXT_SHIFT": "off",
        "FLASH_ATTN": "enabled",
        "ROPE_SCALE": "",
        "HF_REPO": "a/b",
    }
    env = {f"LLAMA_ARG_{name}": value for name, value in settings.items()}
    with Server(cria, "-m", model, env=env) as server:
        assert status_of(server, "/") == 404
        assert server.call("/apply-template", CHAT)["prompt"] == "hi!"
        for _ in range(2):
            assert server.call("/completion", {"prompt": "x" * 99})["timings"]["cache_n"] == 0


@pytest.mark.parametrize(
    ("flags", "status"), [("--no-webui", 404), ("--no-ui --webui", 200), ("--ui --no-ui", 404)]
)
def test_the_later_of_two_opposites_wins(cria, model, flags, status):
    with Server(cria, "-m", model, *flags.split(), env={"LLAMA_ARG_UI": "1"}) as server:
        assert status_of(server, "/") == status


def test_a_template_is_given_once(refusal):
    assert "give one of" in refusal("--chat-template", "chatml", "--chat-template-file", "file")
