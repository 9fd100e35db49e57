"""The chat page in headless Chromium, against the real server.

To look at it, set CRIA_SCREENSHOTS to a folder."""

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
    """Opens the page in a fresh profile. `page.sent` collects the bodies of its chat requests.

    Any script error, breach of the page's policy, or request to another server fails the test."""
    contexts, faults = [], []

    def open_page(server, device=DESKTOP, **options):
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
        page.goto(server.url)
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


def test_regenerating_an_earlier_reply_asks_first(visit, server):
    page = visit(server)
    say(page, "first")
    say(page, "second")
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.locator(".regenerate").first.click()
    assert (page.locator("article").count(), len(page.sent)) == (4, 2)
    page.once("dialog", lambda dialog: dialog.accept())
    page.locator(".regenerate").first.click()
    finished(page, 1)
    assert contents(page.sent[2]) == ["first"]


def test_stopping_keeps_the_text_and_frees_the_server(visit, cria, tmp_path):
    model = write_scripted(tmp_path / "endless.gguf", ["a"])
    flags = "-l", "65+100", "-c", 1000000, "--spec-type", "none", "--no-disk-cache"
    with Server(cria, "-m", model, *flags) as server:
        page = visit(server)
        page.keyboard.type("Go on for ever\n")
        expect(page.locator(".assistant[aria-busy=true] .content")).to_contain_text("AAA")
        page.keyboard.press("Escape")
        expect(finished(page, 1).locator(".totals")).to_contain_text("stopped")
        while server.call("/slots")[0]["is_processing"]:
            page.wait_for_timeout(20)
        page.reload()
        expect(page.locator(".assistant .content")).to_contain_text("AAA")

        page.click(".regenerate")
        expect(page.locator(".assistant[aria-busy=true] .content")).to_contain_text("AAA")
    expect(finished(page, 1).locator(".error")).to_be_visible()
    expect(say(page, "Still there?").locator(".error")).to_contain_text("does not answer")


def test_chats_are_saved_switched_and_deleted(visit, server):
    page = visit(server)
    say(page, "first chat")
    page.click("#new")
    say(page, "second chat")
    page.evaluate("localStorage.setItem('cria.1.chat.bad', '{')")
    page.reload()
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
