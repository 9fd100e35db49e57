"""A Hugging Face hub on loopback that can misbehave, with one repository."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


def describe(path, data):
    blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    entry = {"type": "file", "path": path, "size": len(data), "oid": blob}
    if path.endswith((".gguf", ".safetensors")):
        large = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)}
        entry |= {"oid": "0" * 40, "lfs": large}
    return entry


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, code, body=b"", headers=(), cut=None):
        self.send_response(code)
        for name, value in (("Content-Length", len(body)), *headers):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut])

    def list_files(self):
        """Two entries to a page."""
        entries = [describe(*file) for file in self.server.files.items()]
        at = int(parse_qs(urlsplit(self.path).query).get("cursor", [0])[0])
        link = f'<{self.server.url}{self.server.listing}?cursor={at + 2}>; rel="next"'
        more = [("Link", link)] if entries[at + 2 :] else []
        self.answer(200, json.dumps(entries[at : at + 2]).encode(), more)

    def send_file(self, cut=None, most=None):
        """As the hub's storage does for a very large file, it insists on a range with two ends."""
        data = self.server.files[self.file]
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            return self.answer(400)
        start = int(asked[1])
        body = data[start : int(asked[2]) + 1][:most]
        extent = f"bytes {start}-{start + len(body) - 1}/{len(data)}"
        self.answer(206, body, [("Content-Range", extent)], cut)

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        self.file = path[len(hub.resolve) :] if path.startswith(hub.resolve) else None
        hub.requests.append(self)
        if path == hub.listing:
            hub.on_listing(self)
        elif self.file in hub.files:
            (hub.script.pop(0) if hub.script else Handler.send_file)(self)
        else:
            self.answer(404)


class FakeHub(ThreadingHTTPServer):
    """`script` holds functions that answer the next requests for files in place of the usual."""

    def __init__(self, tls=None, repository="owner/model"):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.listing = f"/api/models/{repository}/tree/main"
        self.resolve = f"/{repository}/resolve/main/"
        self.files, self.script, self.requests = {}, [], []
        self.on_listing = Handler.list_files
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """The program hangs up on answers that it refuses."""

    def fetched(self):
        """The files asked for since the last call."""
        requests, self.requests = self.requests, []
        return [request.file for request in requests if request.file]
