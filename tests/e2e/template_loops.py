"""Random loops within a loop over the messages. Many have passes that the interpreter can skip, and
the others differ from those by one detail that forbids it."""

from e2e.template_conversations import body, call, result, say

SOURCES = ["messages"] * 4 + [
    "messages[here:]",
    "messages[:here]",
    "messages[30 - here:]",
    "messages[::-1]",
    "messages if m.role != 'user'",
    "messages + [ns]",
    "messages + [{'role': ns.key}]",
]
OWN_TESTS = ["m.role == 'tool'", "m.tool_calls", "m.get('role')|length > 4", "'name' not in m"]
OTHER_TESTS = ["not ns.found", "ns.count < 9", "m.role == message.role", "loop.first", "loop.last"]
BOUNDS = [
    f"loop.{index} {order} {limit}"
    for index in ("index", "index0")
    for order in ("<", "<=", ">", ">=")
    for limit in ("here", "here", "before", "half")
]
KEYS = ["wanted", "ns.key", "message.get('tool_call_id')", "message['tool_call_id']", "m.role"]
OVERWRITES = ["ns.found = true", "ns.found = loop.index", "ns.found = m", "ns.count = here"]
COUNT = "{% set ns.count = ns.count + 1 %}"
ACTIONS = [COUNT] * 5 + [
    "{{ ns.count }},",
    "{{ loop.index0 }},",
    "{% set ns.found = true %}",
    "{% set ns.key = 'call00004' %}",
    "{% set ns.count = ns.count + 2 %}",
    "{% set ns.count = ns.count / 2 %}",
    "{% set wanted = 'call00002' %}",
    "{% break %}",
    "{% continue %}",
    "{{ m.tool_calls.pop() if m.tool_calls and here == 5 and not c }}",
    "{{ m.name.first if here == 20 and ns.count == 3 }}",
]


def history(rng):
    messages = [say("user", "Hi")]
    while len(messages) < 24:
        numbers = [rng.randrange(12) for _ in range(rng.randrange(3))]
        calls = {"tool_calls": [call(number, "f") for number in numbers]} if numbers else {}
        messages += [say("assistant", "So.", **calls), *(result(n, "Done.") for n in numbers)]
    return body(*messages)


def search(rng):
    tests = [rng.choice(OWN_TESTS * 4 + OTHER_TESTS), rng.choice(BOUNDS)][: rng.randint(1, 2)]
    sets = "".join("{% set " + what + " %}" for what in rng.sample(OVERWRITES, rng.randint(1, 2)))
    return "{% if " + " and ".join(tests) + " %}" + sets + "{% endif %}"


def statement(rng, own, depth):
    """`own` is the id that the innermost loop has at hand."""
    kind = rng.randrange(4) if depth < 3 else 0
    if kind == 0:
        return rng.choice(ACTIONS)
    if kind == 1 and own != "c.id":
        return "{% for c in m.tool_calls %}" + statements(rng, "c.id", depth + 1) + "{% endfor %}"
    sides = rng.sample([own, rng.choice(KEYS)], 2)
    tests = rng.choices(
        [" == ".join(sides)] * 12 + OWN_TESTS * 2 + OTHER_TESTS, k=rng.randint(1, 2)
    )
    branches = [statements(rng, own, depth + 1) for _ in range(rng.choice([1, 1, 1, 2]))]
    return "{% if " + " and ".join(tests) + " %}" + "{% else %}".join(branches) + "{% endif %}"


def statements(rng, own, depth):
    return "".join(statement(rng, own, depth) for _ in range(rng.randint(1, 2)))


def template(rng):
    inner = search(rng) if rng.random() < 0.3 else statements(rng, "m.tool_call_id", 0)
    return (
        "{% for message in messages %}{% set here = loop.index0 %}{% set before = here - 3 %}"
        "{% set half = here / 2 %}{% set wanted = message.tool_call_id %}"
        "{% set ns = namespace(found=false, count=0, key=wanted) %}"
        "{% for m in " + rng.choice(SOURCES) + " %}" + inner + "{% endfor %}"
        "{{ ns.count }} {{ ns.found.role or ns.found }};{% endfor %}"
    )
