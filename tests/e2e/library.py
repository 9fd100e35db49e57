"""libcria through ctypes, as any other language would bind cria.h."""

import ctypes as c
import json
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

STATUSES = ["ok", "io", "bad model", "bad input", "no memory", "context full", "cancelled"]
KINDS = ["progress", "token", "reasoning", "content", "call", "embedding", "done"]
FINISHES = ["end", "calls", "stop", "length", "cancelled", "error"]
TOTALS = ["prompt", "cached", "computed", "generated", "reasoning", "drafted", "accepted"]
LOGGER = c.CFUNCTYPE(None, c.c_void_p, c.c_int, c.c_char_p)


class Logprob(c.Structure):
    _fields_ = [("token", c.c_int32), ("logprob", c.c_float)]


class Event(c.Structure):
    _fields_ = [
        ("kind", c.c_int), ("text", c.c_void_p), ("size", c.c_size_t), ("name", c.c_char_p),
        ("chosen", Logprob), ("top", c.POINTER(Logprob)), ("embedding", c.POINTER(c.c_float)),
        ("count", c.c_size_t), ("finish", c.c_int), ("status", c.c_int),
        *((name, c.c_int) for name in TOTALS[:5]), ("seconds", c.c_double * 2),
        *((name, c.c_int) for name in TOTALS[5:]),
    ]  # fmt: skip


class Failure(Exception):
    """Reads "status: message"."""


def load(cria):
    """The shared library that was built beside the program under test."""
    path = cria.path.with_name("libcria.so")
    if not path.exists():
        pytest.skip(f"{path} is absent")
    if b"san_init" in path.read_bytes() and not hasattr(
        c.CDLL(None), "__sanitizer_print_stack_trace"
    ):
        pytest.skip("a sanitized library needs its runtime in LD_PRELOAD")
    lib = c.CDLL(str(path))
    lib.cria_request_next.restype = c.POINTER(Event)
    lib.cria_request_tokens.restype = c.POINTER(c.c_int32)
    lib.cria_engine_properties.restype = lib.cria_request_prompt.restype = c.c_char_p
    lib.cria_engine_statistics.restype = c.c_void_p
    return lib


def check(function, *args):
    error = c.create_string_buffer(512)
    if status := function(*args, error):
        raise Failure(f"{STATUSES[status]}: {error.value.decode()}")


@dataclass
class Reply:
    reasoning: str = ""
    content: str = ""
    calls: list = field(default_factory=list)
    tokens: list = field(default_factory=list)
    logprobs: list = field(default_factory=list)
    top: list = field(default_factory=list)
    embedding: list = field(default_factory=list)
    finish: str = ""
    detail: str = ""
    totals: SimpleNamespace = field(default_factory=SimpleNamespace)


class Request:
    def __init__(self, engine, opener, *args):
        self.engine, self.lib, self.handle, self.reply = engine, engine.lib, c.c_void_p(), Reply()
        count = c.c_size_t()
        check(opener, c.byref(self.handle), *args)
        engine.requests.append(self)
        self.prompt = self.lib.cria_request_prompt(self.handle, c.byref(count)).decode()
        self.tokens = self.lib.cria_request_tokens(self.handle, c.byref(count))[: count.value]

    def copy(self, step, prompt=None):
        text = None if prompt is None else json.dumps(prompt).encode()
        return Request(self.engine, self.lib.cria_request_copy, self.handle, c.c_uint64(step), text)

    def start(self):
        check(self.lib.cria_request_start, self.handle)
        return self

    def cancel(self):
        self.lib.cria_request_cancel(self.handle)

    def close(self):
        self.lib.cria_request_close(self.handle)
        self.handle = None

    def save(self, path):
        check(self.lib.cria_request_save, self.handle, bytes(path))

    def next(self, timeout_ms=60000):
        """Adds one event to `reply` and returns its kind, or None after the time-out."""
        pointer = self.lib.cria_request_next(self.handle, timeout_ms)
        if not pointer:
            return None
        event, reply = pointer.contents, self.reply
        kind, text = KINDS[event.kind], c.string_at(event.text, event.size).decode()
        reply.totals = SimpleNamespace(**{name: getattr(event, name) for name in TOTALS})
        if kind in ("reasoning", "content"):
            setattr(reply, kind, getattr(reply, kind) + text)
        elif kind == "token":
            reply.tokens.append(event.chosen.token)
            reply.logprobs.append(event.chosen.logprob)
            reply.top.append([(top.token, top.logprob) for top in event.top[: event.count]])
        elif kind == "call":
            reply.calls.append((event.name.decode(), json.loads(text)))
        elif kind == "embedding":
            reply.embedding = event.embedding[: event.count]
        elif kind == "done":
            reply.finish, reply.detail = FINISHES[event.finish], text
        return kind

    def until(self, wanted="done"):
        while (kind := self.next()) != wanted:
            assert kind not in (None, "done"), f"no {wanted} event came: {self.reply}"
        return self.reply


class Engine:
    """A context manager, which closes any requests that are left."""

    def __init__(self, lib, path, **options):
        self.lib, self.model, self.handle = lib, c.c_void_p(), c.c_void_p()
        self.requests, self.log = [], []
        self.logger = LOGGER(lambda _context, _level, line: self.log.append(line.decode()))
        check(lib.cria_model_open, c.byref(self.model), str(path).encode())
        text = json.dumps({"threads": 1} | options).encode()
        try:
            check(lib.cria_engine_open, c.byref(self.handle), self.model, text, self.logger, None)
        except Failure:
            lib.cria_model_close(self.model)
            raise
        self.properties = json.loads(lib.cria_engine_properties(self.handle))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for request in self.requests:
            request.close()
        self.lib.cria_engine_close(self.handle)
        self.lib.cria_model_close(self.model)

    def open(self, **body):
        text = json.dumps(body).encode()
        return Request(self, self.lib.cria_request_open, self.handle, text, c.c_size_t(len(text)))

    def ask(self, **body):
        return self.open(**body).start().until()

    def ask_together(self, bodies):
        requests = [self.open(**body) for body in bodies]
        return [request.until() for request in [request.start() for request in requests]]

    def restore(self, path):
        check(self.lib.cria_engine_restore, self.handle, bytes(path))

    def statistics(self):
        pointer = c.c_void_p(self.lib.cria_engine_statistics(self.handle))
        text = c.string_at(pointer)
        self.lib.cria_free(pointer)
        return json.loads(text)
