"""Random conversations with a word of its own in every field, written in each dialect."""

import json
import string
from dataclasses import dataclass, field, replace

QUOTES = [
    "</think>",
    "<think>",
    "<|channel|>final<|message|>",
    "<channel|>",
    "<|channel>",
    "[INST]",
]
RESERVED = ["description", "type", "properties", "required", "items"]


@dataclass
class Call:
    id: str
    name: str
    arguments: dict
    result: object = None

    def text(self):
        return json.dumps(self.result) if isinstance(self.result, dict) else self.result


@dataclass
class Turn:
    role: str
    texts: list
    reasoning: str = ""
    calls: list = field(default_factory=list)


class Conversation:
    """`anywhere` has the words that a template may put where it likes; `ordered` the others."""

    def __init__(self, random):
        self.random, self.anywhere, self.ordered = random, [], []
        self.tools = [self.tool() for _ in range(random.choice([0, 1, 2]))]
        self.system = [self.text(self.anywhere) for _ in range(random.choice([0, 1, 1, 2]))]
        kinds = ["user", "user", "assistant", "calls", "calls", "system", "developer"]
        self.turns = [
            self.turn(random.choice(kinds[:5] if i == 0 else kinds))
            for i in range(random.randint(0, 6))
        ]
        if not self.turns or self.turns[-1].role == "assistant":
            self.turns.append(self.turn(random.choice(["user", "calls"])))

    def word(self, shown):
        word = "q" + "".join(self.random.choices(string.ascii_lowercase, k=8))
        shown.append(word)
        return word

    def text(self, shown):
        first = self.word(shown)
        if self.random.random() < 0.75:
            return first
        return f"{first} {self.random.choice(QUOTES)} {self.word(shown)}"

    def schema(self, definitions, depth):
        word = lambda: self.word(self.anywhere)  # noqa: E731
        kind = self.random.choice("seio" + "raunA" * (depth < 2)) if depth < 3 else "s"
        inner = lambda: self.schema(definitions, depth + 1)  # noqa: E731
        if kind == "r":
            name = self.word([])
            definitions[name] = self.object(definitions, depth + 1)
            return {"$ref": f"#/$defs/{name}"}
        return {
            "s": lambda: {"type": "string", "description": word()},
            "e": lambda: {"type": "string", "enum": [word(), word()]},
            "i": lambda: {"enum": [1, 2], "default": 1, "description": word()},
            "o": lambda: self.object(definitions, depth + 1),
            "a": lambda: {"type": "array", "items": inner()},
            "u": lambda: {self.random.choice(["anyOf", "oneOf"]): [inner(), {"const": word()}]},
            "n": lambda: {"anyOf": [inner(), {"type": "null"}], "default": None},
            "A": lambda: {"allOf": [inner()], "description": word()},
        }[kind]()

    def object(self, definitions, depth):
        names = [self.word(self.anywhere), *self.random.sample(RESERVED, self.random.randint(0, 1))]
        properties = {name: self.schema(definitions, depth) for name in names}
        return {"type": "object", "properties": properties, "required": names[:1]}

    def tool(self):
        definitions = {}
        schema = self.object(definitions, 0)
        if self.random.random() < 0.15:
            schema = {"oneOf": [schema, self.object(definitions, 0)]}
        return {
            "name": self.word(self.anywhere),
            "description": self.word(self.anywhere),
            "parameters": schema | ({"$defs": definitions} if definitions else {}),
        }

    def turn(self, kind):
        random = self.random
        count = random.choice([0, 1] if kind == "calls" else [1, 1, 2])
        turn = Turn(
            kind.replace("calls", "assistant"), [self.text(self.ordered) for _ in range(count)]
        )
        if turn.role == "assistant" and random.random() < 0.4:
            turn.reasoning = self.text([])  # Makers drop old reasoning on purpose.
        arguments, results = [], []
        for _ in range(random.choice([1, 1, 2, 3]) if kind == "calls" else 0):
            name = self.word(self.anywhere)
            call = Call(
                "call_" + self.word([]) * 2, name, {self.word(self.anywhere): self.word(arguments)}
            )
            call.result = self.text(results)
            if random.random() < 0.2:
                call.result = {self.word(self.anywhere): call.result}
            turn.calls.append(call)
        if turn.calls:  # A template may give each call a turn, or show all before their results.
            self.ordered.append((arguments, results))
        return turn

    def shuffled(self, calls):
        return self.random.sample(calls, len(calls))

    def content(self, texts, kind="text"):
        if len(texts) == 1 and self.random.random() < 0.7:
            return texts[0]
        return [{"type": kind, "text": text} for text in texts]

    def chat(self):
        return self.as_chat(
            self.turns,
            ["system", "system"],
            self.content,
            lambda c: c.result if isinstance(c.result, dict) else self.content([c.result]),
        )

    def as_chat(self, turns, first_roles, content, result):
        messages = [
            {"role": r, "content": content([t])}
            for r, t in zip(first_roles, self.system, strict=False)
        ]
        for turn in turns:
            message = {"role": turn.role, "content": content(turn.texts) or None}
            if turn.reasoning:
                message["reasoning_content"] = turn.reasoning
            if turn.calls:
                message["tool_calls"] = [
                    {
                        "id": c.id,
                        "type": "function",
                        "function": {"name": c.name, "arguments": json.dumps(c.arguments)},
                    }
                    for c in turn.calls
                ]
            messages.append(message)
            for call in self.shuffled(turn.calls):
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result(call)})
        return {
            "messages": messages,
            "tools": [{"type": "function", "function": t} for t in self.tools],
        }

    def equivalent(self, dialect):
        """The chat that a dialect's body means: there, what follows in one role is one turn."""
        merged, turns = {"messages": ["user", "assistant"], "responses": ["assistant"]}[dialect], []
        for turn in self.turns:
            if dialect == "messages":
                turn = replace(turn, role=turn.role.replace("developer", "system"))
            if turns and turns[-1].role == turn.role in merged and not turns[-1].calls:
                last = turns.pop()
                reasoning = "\n".join(filter(None, [last.reasoning, turn.reasoning]))
                turn = replace(turn, texts=last.texts + turn.texts, reasoning=reasoning)
            turns.append(turn)
        body = self.as_chat(turns, ["system", "developer"], "\n".join, Call.text)
        if dialect == "messages" and len(self.system) == 2:
            body["messages"][:2] = [{"role": "system", "content": "\n".join(self.system)}]
        return body

    def messages(self):
        messages = []
        for turn in self.turns:
            blocks = [{"type": "thinking", "thinking": turn.reasoning, "signature": ""}] * bool(
                turn.reasoning
            )
            for text in turn.texts:
                source = {"type": "text", "media_type": "text/plain", "data": text}
                attached = turn.role == "user" and self.random.random() < 0.2
                blocks.append(
                    {"type": "document", "source": source}
                    if attached
                    else {"type": "text", "text": text}
                )
            blocks += [
                {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments}
                for c in turn.calls
            ]
            messages.append({"role": turn.role.replace("developer", "system"), "content": blocks})
            results = [
                {"type": "tool_result", "tool_use_id": c.id, "content": self.content([c.text()])}
                for c in self.shuffled(turn.calls)
            ]
            messages += [{"role": "user", "content": results}] * bool(results)
        tools = [
            {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
            for t in self.tools
        ]
        return {"system": self.content(self.system), "messages": messages, "tools": tools}

    def responses(self):
        items = [{"role": "developer", "content": text} for text in self.system[1:]]
        for turn in self.turns:
            if turn.reasoning:
                items.append(
                    {
                        "type": "reasoning",
                        "summary": [{"type": "summary_text", "text": turn.reasoning}],
                    }
                )
            if turn.texts:
                kind = "output_text" if turn.role == "assistant" else "input_text"
                items.append({"role": turn.role, "content": self.content(turn.texts, kind)})
            items += [
                {
                    "type": "function_call",
                    "call_id": c.id,
                    "name": c.name,
                    "arguments": json.dumps(c.arguments),
                }
                for c in turn.calls
            ]
            items += [
                {
                    "type": "function_call_output",
                    "call_id": c.id,
                    "output": self.content([c.text()], "input_text"),
                }
                for c in self.shuffled(turn.calls)
            ]
        tools = [{"type": "function"} | tool for tool in self.tools]
        return {"instructions": "".join(self.system[:1]), "input": items, "tools": tools}

    def faults(self, prompt):
        """The words that are missing from a prompt, or out of their place."""
        faults = [word for word in self.anywhere if word not in prompt]
        floor = 0
        for entry in self.ordered:
            ends = []
            for words in entry if isinstance(entry, tuple) else [[entry]]:
                at = floor
                for word in words:
                    found = prompt.find(word, at)
                    faults += [word] * (found < 0)
                    at = max(at, found)
                ends.append(at)
            floor = max(ends)
        return faults
