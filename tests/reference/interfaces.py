#!/usr/bin/env python3
"""Adds today's symbols, flags and routes to tests/data/interfaces.txt. It removes nothing: what
was released must keep working."""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIST = ROOT / "tests/data/interfaces.txt"


def current():
    """Yields (kind, name, the commands or methods that have it)."""
    header = (ROOT / "include/cria.h").read_text()
    for name in re.findall(r"^CRIA_API[^(]*\b(cria_\w+)\(", header, re.MULTILINE):
        yield "symbol", name, []
    for method, path in re.findall(
        r'{"(\w+)", "(/[^"]*)"', (ROOT / "app/server/routes.c").read_text()
    ):
        yield "route", path, [method]
    preprocess = ["cc", "-E", "-P", "-xc", ROOT / "app/cli/flags/options.inc"]
    table = subprocess.run(preprocess, capture_output=True, text=True, check=True).stdout
    for flags, commands in re.findall(r'{"([^"]*)",\s*(?:NULL|(?:"[^"]*"\s*)+),([^,]*),', table):
        for flag in flags.split():
            yield "flag", flag, re.findall(r"\w+", commands)


def main():
    known = defaultdict(set)
    released = [line.split() for line in LIST.read_text().splitlines()] if LIST.exists() else []
    for kind, name, users in [
        *((kind, name, users) for kind, name, *users in released),
        *current(),
    ]:
        known[kind, name].update(users)
    LIST.write_text("".join(" ".join([*key, *sorted(known[key])]) + "\n" for key in sorted(known)))


if __name__ == "__main__":
    main()
