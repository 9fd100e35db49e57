"""`cria run` and the command line, from pipes and from a terminal."""

import os
import pty
import re
import select
import signal
import subprocess

import pytest
from scripted import THINKING, write_scripted

# The template refuses a chat that ends in "!", quoting it, which shows what the program sent.
ECHO = (
    "{% set texts = messages | map(attribute='content') | list %}{{ texts }}"
    "{% if texts[-1].endswith('!') %}{{ raise_exception('sent ' ~ texts | tojson) }}{% endif %}"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("run é")


@pytest.fixture(scope="module")
def run(folder):
    return "run", "-t", 1, "-m", write_scripted(folder / "hello.gguf", ["Hello", ", wor", "ld!"])


@pytest.fixture(scope="module")
def echo(run, folder):
    (folder / "echo.jinja").write_text(ECHO)
    return *run, "--chat-template-file", folder / "echo.jinja"


def test_a_reply_that_cannot_be_written_stops_and_says_why(cria, run):
    with open("/dev/full", "wb") as full:
        streams = {"stdin": subprocess.DEVNULL, "stdout": full, "stderr": subprocess.PIPE}
        process = cria.start(*run, "-p", "hi", "--ignore-eos", **streams)
    _, log = process.communicate(timeout=120)
    assert log == b"cria: cannot write the output: No space left on device\n"
    assert process.returncode == 1


def test_one_reply_and_one_line_of_speeds(cria, run):
    done = cria(*run, "-p", "hi")
    assert done.stdout == "Hello, world!\n"
    speed = r"[\d.]+ tokens/s"
    assert re.fullmatch(rf"\[prompt: 21 tokens, {speed}; reply: 4 tokens, {speed}\]\n", done.stderr)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--n_predict=1"], "Hello\n"),
        (["-r", "zz", "--stop", "orl"], "Hello, w\n"),
        (["-n", 2, "-l", "65+100"], "AA\n"),
        (["-ngl", 99, "-fa", "--no-mmap", "-fa", "on", "-c", 64], "Hello, world!\n"),
    ],
)
def test_flags_reach_the_reply(cria, run, flags, expected):
    assert cria(*run, "-p", "hi", *flags).stdout == expected


def test_raw_completion_skips_the_template(cria, echo):
    assert "prompt: 2 tokens" in cria(*echo, "-no-cnv", "-p", "h!").stderr


def test_the_prompt_comes_from_flags_files_and_pipes(cria, echo, folder):
    file = folder / "prompt.txt"
    file.write_bytes(b"\xef\xbb\xbffrom a file!\r\n")
    assert (
        '["be brief", "from a file!"]'
        in cria(*echo, "-sys", "be brief", "-f", file, status=1).stderr
    )
    assert '["piped!"]' in cria(*echo, input="piped!\n", status=1).stderr
    assert (
        r'["piped\n\nexplain!"]' in cria(*echo, "-p", "explain!", input="piped\n", status=1).stderr
    )


def test_piped_text_is_waited_for_beside_a_file_and_a_prompt(cria, echo, folder):
    (folder / "first.txt").write_text("first")
    flags = "-f", folder / "first.txt", "-p", "last!"
    with cria.start(*echo, *flags, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"waiting for standard input" in process.stderr.readline()
        assert rb'["first\n\nlate\n\nlast!"]' in process.communicate(b"late\n", 20)[1]


def test_every_file_and_variable_counts(cria, run, echo, folder):
    (one := folder / "one.txt").write_text("one\n")
    (two := folder / "two.txt").write_text("two!\n")
    flags = "-sysf", two, "-sysf", one, "-f", "-", "-f", one, "-f", two
    log = cria(*echo, *flags, input="piped", status=1).stderr
    assert r'["two!\n\none", "piped\n\none\n\ntwo!"]' in log
    for command in "tokenize", "perplexity", "imatrix":
        assert "takes one file" in cria(command, *run[3:], "-f", one, "-f", two, status=2).stderr

    flags = "--chat-template", "{{ raise_exception('got ' ~ a ~ b) }}", "-p", "hi"
    flags += "--chat-template-kwargs", '{"a": 1, "b": 2}', "--chat-template-kwargs", '{"b": 3}'
    assert "got 13" in cria(*run, *flags, status=1).stderr


def test_input_that_a_flag_reads_is_not_also_the_prompt(cria, run):
    assert cria(*run, "-p", "hi", "-jf", "-", input='{"const": 1}').stdout == "1\n"
    assert "prompt: 21 tokens" in cria(*run, "-f", "/dev/stdin", input="hi").stderr


def test_input_may_be_closed_or_unreadable(cria, run):
    assert cria(*run, "-p", "hi", preexec_fn=lambda: os.close(0)).stdout == "Hello, world!\n"
    with open(os.devnull, "w") as as_nohup_leaves_it:
        assert cria.start(*run, "-p", "hi", stdin=as_nohup_leaves_it).wait(20) == 0


def test_text_in_a_legacy_encoding_is_refused(cria, run):
    assert "is not UTF-8" in cria(*run, input="Привет".encode("cp1251"), status=1).stderr
    assert "-p is not UTF-8" in cria(*run, "-e", "-p", r"caf\xe9", status=1).stderr


LONG = "x" * 40
SCHEMA, GRAMMAR = ("-j", f'{{"const": "{LONG}"}}'), ("--grammar", f'root ::= "{LONG}"')


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["-c", 32, *SCHEMA], "-c"),
        (["-c", 32, "-n", 99, *GRAMMAR], "-c"),
        (["-c", 32, "-no-cnv", *GRAMMAR], "-c"),
        (["-c", 23], "-c"),
        (["-n", 5, *SCHEMA], "-n"),
        (["-n", 5, *GRAMMAR], None),
        (["-c", 23, "-n", -2], None),
        (["-c", 32, "--ignore-eos"], None),
        (["-c", 4, "-no-cnv"], None),
    ],
)
def test_a_reply_that_is_cut_short_fails_unless_that_was_asked_for(cria, run, flags, remedy):
    log = cria(*run, "-p", "hi", *flags, status=int(bool(remedy))).stderr
    assert "cut short" in log and (not remedy or f"incomplete; raise {remedy}" in log)


def test_escapes_are_expanded_on_request_or_in_raw_text(cria, run, echo):
    assert r'["a\\n!"]' in cria(*echo, "-p", r"a\n!", status=1).stderr
    assert r'["a\n!"]' in cria(*echo, "-p", r"a\n!", "-e", status=1).stderr
    raw = (*run, "-no-cnv", "-p", r"a\n", "-r", r"\x2c")
    done = cria(*raw)
    assert done.stdout == "Hello\n" and "prompt: 2 tokens" in done.stderr
    done = cria(*raw, "--no-escape")
    assert done.stdout == "Hello, world!\n" and "prompt: 3 tokens" in done.stderr


def test_a_template_may_come_from_a_pipe(cria, run):
    done = cria(
        *run, "-p", "hi!", "--chat-template-file", "-", "-f", os.devnull, input=ECHO, status=1
    )
    assert 'sent ["hi!"]' in done.stderr


def test_reasoning_stays_out_of_stdout(cria, folder):
    model = write_scripted(folder / "thinks.gguf", ["easy", "</think>", "Nine"], template=THINKING)
    done = cria("run", "-t", 1, "-m", model, "-p", "4+5")
    assert done.stdout == "Nine\n" and done.stderr.startswith("easy\n")


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["--tempreature", 1], 2, "did you mean --temperature?"),
        (["--ids"], 2, "`run` does not take --ids"),
        (["--top-p", 2], 2, "--top-p takes a number from 0 to 1"),
        (["-t", "many!"], 2, "-t takes a whole number"),
        (["--memory", 12], 2, "with its unit"),
        (["-dev", "gpu7"], 2, "no device"),
        (["-n"], 2, "needs a value"),
        (["-p", ""], 2, "there is no prompt"),
        (["-f", "absent.txt"], 1, "absent.txt"),
        (["--chat-template-file", os.devnull], 1, "/dev/null is empty"),
        (["-c", 16], 1, "(21 tokens) exceeds the available context size (16 tokens)"),
        (["--mlock"], 0, "--mlock has no effect here"),
        (["-ngl", 9], 0, "-ngl is ignored, since there is no GPU"),
    ],
)
def test_mistakes_are_explained(cria, run, args, status, message):
    assert message in cria(*run, "-p", "hi", *args, status=status).stderr


def test_help_and_version(cria):
    assert re.fullmatch(r"cria \d+\.\d+\.\d+\n", cria("--version").stdout)
    assert "did you mean `run`?" in cria("rum", status=2).stderr
    commands = re.findall(r"^  (\w+) ", cria("--help").stdout, re.MULTILINE)
    assert "run" in commands
    for command in commands:
        assert cria(command, "--help").stdout.startswith(f"usage: cria {command}")


@pytest.fixture
def terminal(cria, tmp_path):
    """Starts a chat on a pseudo-terminal; returns the process and a function that types."""
    keyboard, device = pty.openpty()
    processes = []

    def type_until(keys, pattern):
        os.write(keyboard, keys.encode())
        seen = b""
        while not re.search(pattern.encode(), seen, re.DOTALL):
            assert select.select([keyboard], [], [], 20)[0], f"{pattern} is not in {seen}"
            seen += os.read(keyboard, 65536)
        return seen.decode(errors="replace")

    def start(*args):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], device)
        env = {"TERM": "xterm", "LC_ALL": "C", "XDG_STATE_HOME": str(tmp_path)}
        # libedit passes the signals that it catches on to the whole process group.
        processes.append(cria.start(*args, env=env, start_new_session=True, **streams))
        type_until("", "leaves.*> $")
        return processes[-1], type_until

    yield start
    for process in processes:
        process.kill()
        process.wait()
    os.close(keyboard)
    os.close(device)


def test_a_chat_remembers_and_forgets(terminal, run):
    process, type_until = terminal(*run)
    assert "Hello, world!" in type_until("hi\r", "prompt: 21 tokens,.*> $")
    type_until("hi\r", r"prompt: 57 tokens \(\d+ cached.*> $")
    type_until("/regen\r", r"prompt: 57 tokens \(56 cached.*> $")
    type_until("/clear\r", "clear.*> $")
    type_until("hi\r", "prompt: 21 tokens.*> $")
    type_until("/exit\r", "")
    assert process.wait(20) == 0


def test_a_reply_outlasts_a_regeneration_that_fails(terminal, folder):
    model = write_scripted(folder / "changes.gguf", ["Hello"], template=ECHO)
    _, type_until = terminal("run", "-t", 1, "-m", model, "--no-repack")
    type_until("hi\r", "reply: .*> $")
    os.truncate(model, 0)
    type_until("/regen\r", "changed while in use.*> $")
    assert 'sent ["hi", "Hello", "and!"]' in type_until("and!\r", "sent .*\n.*> $")


def test_a_reply_that_quotes_a_marker_goes_back_whole(terminal, folder):
    """Many templates drop all before </think>, unless the message has reasoning of its own."""
    template = (
        "{% for m in messages %}{% set text = m.content if m.reasoning_content is string "
        "else m.content.split('</think>')[-1] %}{{ text }}"
        "{{ raise_exception('kept ' ~ text) if m.role == 'assistant' and 'again' in "
        "messages[-1].content }}{% endfor %}"
    )
    model = write_scripted(folder / "quotes.gguf", ["Use <", "/think> last"], template=template)
    _, type_until = terminal("run", "-t", 1, "-m", model, "--reasoning", "off")
    type_until("hi\r", "reply: .*> $")
    assert "kept Use </think> last" in type_until("again\r", "kept .*\n.*> $")


def test_editing_history_and_many_lines(terminal, echo):
    _, type_until = terminal(*echo)
    type_until("bé!\x01a\r", r'sent \["abé!"\].*> $')
    type_until("\x1b[A!\r", r'sent \["abé!!"\].*> $')
    type_until("one\\\r", r"\. $")
    type_until("two!\r", r'sent \["one\\ntwo!"\].*> $')
    type_until('"""\rx\r\ry!\r"""\r', r'sent \["x\\n\\ny!"\].*> $')
    type_until("\x1b[200~p\r\tq\x1b[201~\x1b\r!\r", r'sent \["p\\n\\tq\\n!"\].*> $')


def test_history_outlasts_a_chat_unless_refused(terminal, echo, tmp_path):
    for flags, keys, sent in [
        ([], "é one\x1b\rtwo!", r"é one\\ntwo!"),
        (["--no-history"], "\x1b[Asecret!", "secret!"),
        ([], "\x1b[A!", r"é one\\ntwo!!"),
    ]:
        process, type_until = terminal(*echo, *flags)
        type_until(keys + "\r", rf'sent \["{sent}"\].*> $')
        process.kill()
        process.wait(20)
    assert (tmp_path / "cria/history").stat().st_mode & 0o777 == 0o600


def test_ctrl_c_stops_the_reply_and_not_the_chat(terminal, run):
    process, type_until = terminal(*run, "--ignore-eos")
    type_until("hi\r", "Hello")
    process.send_signal(signal.SIGINT)
    type_until("", r"interrupted\].*> $")
    type_until("/help\r", "/regen.*> $")
    assert process.poll() is None


def test_an_interrupted_lone_reply_is_a_failure(cria, run):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with cria.start(*run, "-p", "hi", "--ignore-eos", **pipes) as process:
        process.stdout.read(5)
        process.send_signal(signal.SIGINT)
        assert b"incomplete" in process.communicate(timeout=20)[1]
    assert process.returncode == 1
