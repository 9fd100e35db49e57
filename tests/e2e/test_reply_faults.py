"""Each allocation of the reply parser's repairs and grammars fails in turn."""

import pytest
from clients import HERMES, HI
from scripted import CHATML, Control, write_scripted
from test_faults import sweep  # noqa: F401
from test_markers import DEFINITIONS, ROOTS, allowed, strict

QWEN = "{# <tool_call> <parameter= #}" + CHATML
TAGGED = (
    "\n<function=pay>\n<parameter=mode>\ns\n</parameter>\n<parameter=amount>\n3\n</parameter>\n"
)
CASES = [
    (HERMES, '{"function": {"name": "pay", "args": "{\\"mode\\": \\"s\\"}"}, "amount": "3"}'),
    (QWEN, TAGGED + "</function>"),
]


@pytest.mark.parametrize(("template", "call"), CASES, ids=["json", "tags"])
def test_a_continued_call_of_a_strict_tool(sweep, tmp_path, template, call):  # noqa: F811
    model = write_scripted(tmp_path / "m.gguf", [call, Control("</tool_call>")], template=template)
    tools = strict({"pay": ROOTS[1] | DEFINITIONS})
    body = {"tools": tools, "tool_choice": allowed("auto", "pay"), "stop": "x</tool_call>"}
    body |= {"messages": [*HI, {"role": "assistant", "content": "A ` <tool_call>"}], "seed": 1}
    sweep("generate", "memory", model, {"context": 4096}, body)
