"""`cria serve` on a free loopback port."""

import json
import re
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    """A context manager, which waits until the model is loaded and ends with SIGTERM."""

    def __init__(self, cria, *flags, env=None):
        self.file = tempfile.NamedTemporaryFile()
        self.process = cria.start("serve", "--port", 0, "-t", 1, *flags, stderr=self.file, env=env)
        while not self.is_ready():
            assert self.process.poll() is None, self.log
            time.sleep(0.01)

    def is_ready(self):
        if not (found := re.search(r"listening on (\S+)\n", self.log)):
            return False
        self.url = found[1]
        try:
            return bool(self.call("/health"))
        except urllib.error.URLError:
            return False

    @property
    def log(self):
        return Path(self.file.name).read_text()

    def call(self, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + route, data, {"Content-Type": "application/json"}
        )
        with _DIRECT.open(request, timeout=120) as response:
            return json.load(response)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log
        self.file.close()
