"""The chat page in headless Chromium, against the real server.

To look at it, set CRIA_SCREENSHOTS to a folder."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from scripted import THINKING, write_scripted
from serving import Server

REASONING = "They want a function that sorts.\nA short one will do."
CODE = 'def ordered(words):\n    return sorted(words, key=lambda word: (word.casefold(), len(word), "<b>"))\n'  # noqa: E501
ANSWER = f"""## Sorting words

Use **`sorted`** with a key, or [ask](mailto:) for more.

```python
{CODE}```

| Method | Copies | Cost |
|---|:-:|--:|
| `sorted` | yes | n log n |
| `list.sort` | no | n log n |

1. It is stable.
2. It takes any iterable.

> Équal keys keep their order: αβγ.
"""
MARKUP = [
    "<script>document.title = 'ran'</script>",
    "<img src=/missing onerror=\"document.title = 'ran'\">",
    "[link](javascript:document.title='ran')",
    "![image](/missing.png)",
    "<style>body { display: none }</style>",
]
VERBATIM = [
    r"\(x\) and C:\dir\_x\*.txt",
    r"\[ x^2\,dx \] or a \\ c",
    r"$a_1 * b_{2} \cdot c_*$, $$\{x\}_i + \{y\}_j$$ and 2*3*4",
    "\\[\na &= b \\\\\n- c\n=\n\\]",
    "\\begin{align*}\n# x_1 *y* \\\\\n\\end{align*}",
    r"\\server\share\.git\[old]\#1\ is 50\% of ^\d+\.\d\$",
    r"\( a<b>c &amp; <script> \)",
    "\ue00060\ue001 ends with \\",
]
MARKED_UP = {
    r"**C:\dir\** and *see \_\_init\_\_ here*": ["C:\\dir\\", "see __init__ here"],
    r"It is $5 or **$6**, *not* \*this\*.": ["$6", "not"],
    r"`C:\` and `\(a\_b\)`, **\(x_1\)**": ["C:\\", r"\(a\_b\)", r"\(x_1\)"],
    "```sh\nprintf '\\n' $a$b \\\n  \\[\n```": ["printf '\\n' $a$b \\\n  \\[\n"],
    "| a | b |\n|-|-|\n| $|x|$ | c \\| d |": ["$|x|$", "c | d"],
    "- \\[\n  - y\n  \\]\n- z": ["\\[\n- y\n\\]", "z"],
    r"[a\_b](https://example.org/a\_b) [c](javascript\:x)": [r"a\_b"],
}
FILL_STORAGE = """() => {
    for (let size = 1 << 22, text = ""; size; size >>= 1) {
        try {
            localStorage.setItem("f", text + "x".repeat(size));
            text = localStorage.getItem("f");
        } catch {}
    }
}"""
DESKTOP = {"viewport": {"width": 1200, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}

expect.set_options(timeout=30000)


def in_pieces(text):
    return [text[at : at + 7] for at in range(0, len(text), 7)]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("Chromium is absent; run scripts/packages browser")
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[loopback_only])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    pieces = [*in_pieces(REASONING), "\n</think>\n\n", *in_pieces(ANSWER)]
    return write_scripted(tmp_path_factory.mktemp("page") / "sorter.gguf", pieces, THINKING)


@pytest.fixture(scope="module")
def server(cria, model):
    with Server(cria, "-m", model, "--no-disk-cache", "--alias", "<i>sorter</i>") as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens the page in a fresh profile, or `beside` another in a second tab. `page.sent` collects
    the bodies of its chat requests.

    Any script error, breach of the page's policy, or request to another server fails the test."""
    contexts, faults = [], []

    def open_page(server, device=DESKTOP, beside=None, **options):
        if not beside:
            contexts.append(browser.new_context(**device, **options))
        page = contexts[-1].new_page()
        page.sent = []

        def on_request(request):
            if not request.url.startswith(server.url) or "missing" in request.url:
                faults.append(request.url)
            if request.method == "POST":
                page.sent.append(request.post_data_json)

        page.on("request", on_request)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.goto(beside.url if beside else server.url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


def finished(page, replies):
    expect(page.locator(".assistant[aria-busy=false]")).to_have_count(replies)
    expect(page.locator("#send")).to_be_visible()
    return page.locator(".assistant").last


def say(page, text):
    """Returns the reply's element, once it is whole."""
    replies = page.locator(".assistant").count()
    page.fill("#input", text)
    page.click("#send")
    return finished(page, replies + 1)


def change_settings(page, **values):
    page.click("#open-settings")
    for name, value in values.items():
        page.fill(f"[name={name}]", value)
    page.get_by_role("button", name="Save").click()


def contents(request):
    return [message["content"] for message in request["messages"]]


def transcript(page):
    return [text.strip() for text in page.locator("article .content").all_text_contents()]


def stored(page):
    return page.evaluate("({ ...localStorage })")


def photograph(page, name):
    if folder := os.environ.get("CRIA_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")


def test_a_reply_is_markdown_with_folded_reasoning_and_totals(visit, server):
    page = visit(server, permissions=["clipboard-read", "clipboard-write"])
    reply = say(page, "How do I sort?")
    expect(reply.locator("h2")).to_have_text("Sorting words")
    expect(reply.locator("td.align-right")).to_have_text(["n log n"] * 2)
    expect(reply.locator("blockquote")).to_contain_text("αβγ")
    expect(reply.locator(".reasoning div")).to_be_hidden()
    reply.locator("summary").click()
    assert reply.locator(".reasoning div").inner_text() == REASONING
    reply.locator("figure .copy").click()
    expect(reply.locator("figure .copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == CODE

    totals = say(page, "And in reverse?").locator(".totals").inner_text()
    found = re.fullmatch(
        r"\d+ tokens · [\d.]+ tokens/s · (\d+) of \d+ prompt tokens cached", totals
    )
    assert int(found[1]) > len("How do I sort?")
    assert page.sent[1]["messages"][1]["reasoning_content"].strip() == REASONING


def test_text_stays_text(visit, cria, tmp_path):
    text = "\n\n".join(MARKUP)
    pieces = [*in_pieces(text), "\n</think>\n\n", *in_pieces(f"{text}\n\n```<img/src=/missing>\n")]
    model = write_scripted(tmp_path / "<img src=missing>.gguf", pieces, THINKING)
    with Server(cria, "-m", model, "--no-disk-cache") as server:
        page = visit(server)
        reply = say(page, MARKUP[1])
        expect(reply.locator(".content p")).to_have_text(MARKUP)
        expect(reply.locator("figcaption span")).to_have_text("<img/src=/missing>")
        assert reply.locator(".reasoning div").text_content() == text
        expect(page.locator(".user .content, #chats .title")).to_have_text([MARKUP[1]] * 2)
        expect(page.locator("#model")).to_contain_text("<img src=missing>")
        assert (
            page.locator(":is(#messages, #chats, #model) :is(a, img, script, style)").count() == 0
        )
        assert page.title() != "ran"


def test_by_keyboard_alone(visit, server):
    page = visit(server)
    page.keyboard.type("one")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("two\n")
    finished(page, 1)
    page.keyboard.press("ArrowUp")
    page.keyboard.type(" dropped")
    page.keyboard.press("Escape")
    page.keyboard.press("Enter")
    page.keyboard.type(" three\n")
    expect(page.locator(".user .content")).to_have_text("one two three")
    finished(page, 1)
    expect(page.locator("#input")).to_be_focused()
    page.keyboard.press("Shift+Tab")
    with page.expect_request("**/completions"):
        page.keyboard.press("Enter")
    finished(page, 1)
    assert list(map(contents, page.sent)) == [["one\ntwo"], *[["one\ntwo three"]] * 2]


def test_backslashes_and_mathematics_are_kept(visit, cria, tmp_path):
    text = "\n\n".join([*VERBATIM, *MARKED_UP])
    model = write_scripted(tmp_path / "sums.gguf", in_pieces(text))
    with Server(cria, "-m", model, "--no-disk-cache") as server:
        content = say(visit(server), "Show me").locator(".content")
    shown = content.locator("> *").all_text_contents()
    assert shown[: len(VERBATIM)] == VERBATIM
    assert content.locator("strong, em, code, td, li, a").all_text_contents() == [
        part for parts in MARKED_UP.values() for part in parts
    ]


def test_regenerating_and_editing_keep_every_branch(visit, server):
    page = visit(server)
    say(page, "first")
    say(page, "second")
    whole = transcript(page)
    change_settings(page, max_tokens="11")
    page.locator(".regenerate").first.click()
    finished(page, 1)
    short = transcript(page)
    assert short[0] == "first" and short[1] != whole[1]
    page.click(".edit")
    page.keyboard.type(" again\n")
    expect(page.locator(".user .content")).to_have_text("first again")
    finished(page, 1)
    assert list(map(contents, page.sent[2:])) == [["first"], ["first again"]]

    page.reload()
    expect(page.locator(".user .versions span")).to_have_text("2/2")
    page.locator(".user").get_by_label("Previous version").click()
    assert transcript(page) == short
    page.locator(".assistant").get_by_label("Previous version").click()
    assert transcript(page) == whole
    page.reload()
    say(page, "third")
    assert contents(page.sent[4])[::2] == ["first", "second", "third"]


@pytest.mark.parametrize("obstacle", ["refusal", "stop", "reload"])
def test_a_reply_stays_until_a_new_one_begins(visit, server, obstacle):
    page = visit(server)
    say(page, "first")
    before = transcript(page)
    if obstacle == "refusal":
        change_settings(page, system="x" * 40000)
    else:
        page.route("**/completions", lambda route: None)
    with page.expect_request("**/completions"):
        page.click(".regenerate")
    if obstacle == "stop":
        page.click("#stop")
    if obstacle == "refusal":
        expect(page.locator("#notice")).not_to_be_empty()
    if obstacle != "reload":
        finished(page, 1)
        assert transcript(page) == before
    page.reload()
    assert transcript(page) == before


def test_a_reply_goes_on_while_another_chat_is_open(visit, server):
    page, held = visit(server), []
    page.route("**/completions", lambda route: held.append(route), times=1)
    page.keyboard.type("slow\n")
    page.click("#new")
    say(page, "quick")
    answer = transcript(page)[1]
    expect(page.locator("#chats [aria-busy=true]")).to_have_text("slow")
    held[0].continue_()
    expect(page.locator("#chats [aria-busy=true]")).to_have_count(0)
    assert transcript(page) == ["quick", answer]
    page.reload()
    page.get_by_role("button", name="slow", exact=True).click()
    assert transcript(page) == ["slow", answer]


def test_two_tabs_write_to_one_chat(visit, server):
    one, held = visit(server), []
    say(one, "first")
    other = visit(server, beside=one)
    one.route("**/completions", lambda route: held.append(route), times=1)
    one.click(".regenerate")
    say(other, "second")
    whole = transcript(other)
    held[0].continue_()
    finished(one, 1)
    expect(other.locator(".assistant .versions span").first).to_have_text("1/2")
    assert transcript(other) == whole and transcript(one) == whole[:2]
    other.close()
    one.reload()
    one.get_by_label("Previous version").last.click()
    assert transcript(one) == whole


def test_a_chat_that_another_tab_deletes_does_not_come_back(visit, server):
    one = visit(server)
    one.route("**/completions", lambda route: None)
    one.keyboard.type("secret\n")
    other = visit(server, beside=one)
    other.once("dialog", lambda dialog: dialog.accept())
    other.get_by_label("Delete secret").click()
    expect(one.locator("#send")).to_be_visible()
    assert stored(one) == {}


def test_a_full_storage_loses_nothing(visit, server):
    page = visit(server)
    say(page, "ballast " * 1000)
    page.click("#new")
    say(page, "first")
    before = stored(page)
    page.evaluate(FILL_STORAGE)
    page.click(".regenerate")
    finished(page, 1)
    say(page, "second")
    whole = transcript(page)
    expect(page.locator("#notice")).to_contain_text("could not save")
    assert {item for item in before.items() if "shown" not in item[0]} <= stored(page).items()

    with page.expect_event("dialog") as warning:
        page.close(run_before_unload=True)
    warning.value.dismiss()
    page.click("#new")
    page.get_by_role("button", name="first", exact=True).click()
    assert transcript(page) == whole
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Delete ballast").click()
    expect(page.locator("#notice")).to_be_empty()
    page.reload()
    assert transcript(page) == whole
    expect(page.locator(".assistant .versions span").first).to_have_text("2/2")


def test_what_release_0_1_0_stored_opens_whole(visit, server):
    old = json.loads((Path(__file__).parents[1] / "data/stored/chat-page-0.1.0.json").read_text())
    page = visit(server)
    page.evaluate("old => Object.assign(localStorage, old)", old)
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    expect(page.locator("#chats .title")).to_have_text(["Cut short", "First question: ¿qué?"])
    page.locator("#chats .title").first.click()
    assert transcript(page) == ["Cut short", "Sí,", "Unanswered", ""]
    expect(page.locator(".totals").first).to_contain_text(re.compile("^4 tokens.*cut short"))
    expect(page.locator(".error").last).to_contain_text("does not answer")

    page.goto(f"{server.url}#3733717251-3357786018")
    expect(page.locator(".reasoning div")).to_have_text(["Thinking."] * 2)
    whole = ["First\nquestion: ¿qué?", "Sí, x 🦙 done.", "Second question", "Sí, x 🦙 done."]
    assert transcript(page) == whole
    with page.expect_request("**/completions") as sent:
        say(page, "Third")
    assert sent.value.headers["authorization"] == "Bearer sesame"
    assert contents(page.sent[0])[:3] == ["Be brief.", whole[0], "**Sí**, `x` 🦙 done."]
    assert (page.sent[0]["temperature"], page.sent[0]["max_tokens"]) == (0, 4)
    page.locator(".regenerate").first.click()
    finished(page, 1)
    page.reload()
    page.locator(".assistant").get_by_label("Previous version").click()
    assert transcript(page)[:5] == [*whole, "Third"]
    assert old.items() <= stored(page).items()


def test_thinking_is_switched(visit, server):
    page = visit(server)
    for choice in "Off", "On, high", "Default":
        page.click("#open-settings")
        page.locator("[name=reasoning_effort]").select_option(label=choice)
        page.get_by_role("button", name="Save").click()
        expect(say(page, choice).locator(".error")).to_be_hidden()
    assert [sent.get("reasoning_effort", "absent") for sent in page.sent] == [
        "none",
        "high",
        "absent",
    ]


def test_stopping_keeps_the_text_and_frees_the_server(visit, cria, tmp_path):
    model = write_scripted(tmp_path / "endless.gguf", ["a"])
    flags = "-l", "65+100", "-c", 1000000, "-t", 1, "--spec-type", "none", "--no-disk-cache"
    with Server(cria, "-m", model, *flags) as server:
        page = visit(server)
        page.keyboard.type("Go on for ever\n")
        expect(page.locator(".assistant[aria-busy=true] .content")).to_contain_text("AAA")
        page.click("#new")
        page.click("#chats .title")
        so_far = len(transcript(page)[1])
        expect(page.locator(".assistant .content")).to_have_text(re.compile(f"^A{{{so_far + 1}}}"))
        page.keyboard.press("Escape")
        expect(finished(page, 1).locator(".totals")).to_contain_text("stopped")
        while server.call("/slots")[0]["is_processing"]:
            page.wait_for_timeout(20)
        page.reload()
        expect(page.locator(".assistant .content")).to_contain_text("AAA")

        page.click(".regenerate")
        expect(page.locator(".assistant[aria-busy=true] .content")).to_contain_text("AAA")
    expect(finished(page, 1).locator(".error")).to_be_visible()
    page.click(".regenerate")
    expect(page.locator("#notice")).to_contain_text("does not answer")
    expect(finished(page, 1).locator(".content")).to_contain_text("AAA")
    expect(say(page, "Still there?").locator(".error")).to_contain_text("does not answer")


def test_chats_are_saved_switched_and_deleted(visit, server):
    page = visit(server)
    say(page, "first chat")
    page.click("#new")
    say(page, "second chat")
    page.evaluate("localStorage.setItem('cria.1.chat.bad', '{')")
    page.fill("#input", "half a thought")
    page.reload()
    expect(page.locator("#input")).to_have_value("half a thought")
    expect(page.locator("#chats .title")).to_have_text(["second chat", "first chat"])
    expect(page.locator(".user .content")).to_have_text("second chat")
    page.get_by_role("button", name="first chat", exact=True).click()
    expect(page.locator(".user .content")).to_have_text("first chat")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Delete first chat").click()
    expect(page.locator("#welcome")).to_be_visible()
    page.reload()
    expect(page.locator("#chats .title")).to_have_text(["second chat"])


def test_settings_are_kept_and_sent(visit, server):
    page = visit(server)
    expect(page.locator("[name=top_k]")).to_have_attribute("placeholder", "40")
    change_settings(page, system="Be brief.", temperature="0", max_tokens="2")
    page.reload()
    expect(say(page, "hi").locator(".totals")).to_contain_text(re.compile("^2 tokens.*cut short"))
    assert contents(page.sent[0]) == ["Be brief.", "hi"]
    assert (page.sent[0]["temperature"], "top_k" in page.sent[0]) == (0, False)


def test_a_key_is_asked_for_and_a_refusal_is_shown(visit, cria, model):
    with Server(cria, "-m", model, "--no-disk-cache", "--api-key", "sesame", "-c", 200) as server:
        page = visit(server)
        expect(page.locator("[name=key]")).to_be_focused()
        page.keyboard.type("sesame\n")
        expect(page.locator("#model")).to_contain_text("sorter")
        expect(say(page, "x" * 300).locator(".error")).to_contain_text("200")
        say(page, "again")
        assert contents(page.sent[1]) == ["x" * 300 + "\n\nagain"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("device", ["desktop", "phone"])
def test_it_fits_the_screen_in_either_theme(visit, server, device, scheme):
    page = visit(server, PHONE if device == "phone" else DESKTOP, color_scheme=scheme)

    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    expect(page.locator("#model")).to_have_text("<i>sorter</i>")
    photograph(page, f"{device}-{scheme}-empty")
    reply = say(page, "How do I sort words in Python, whatever their case?")
    photograph(page, f"{device}-{scheme}-chat")
    expect(reply.locator(".totals")).to_be_in_viewport()
    expect(page.locator("#send")).to_be_in_viewport(ratio=1)
    assert page.locator("#scroller").evaluate("area => area.scrollWidth <= area.clientWidth")
    assert is_dark() == (scheme == "dark")
    if device == "phone":
        expect(page.locator("#chats")).to_be_hidden()
        page.tap("#menu")
        photograph(page, f"{device}-{scheme}-drawer")
        page.tap("#chats .title")
        expect(page.locator("#chats")).to_be_hidden()
    page.click("#open-settings")
    photograph(page, f"{device}-{scheme}-settings")
    expect(page.get_by_role("button", name="Save")).to_be_in_viewport(ratio=1)
    page.select_option("[name=theme]", "light" if scheme == "dark" else "dark")
    page.get_by_role("button", name="Save").click()
    assert is_dark() == (scheme == "light")
