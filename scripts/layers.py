"""Holds the includes of src/ and app/ to the table of folders in docs/architecture.md.

usage: layers.py [REPOSITORY]

A line of that table covers its folder, and the folders within it that have no line of their own.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

TABLE = "docs/architecture.md"
SOURCES = {".c", ".h", ".inc", ".comp", ".glsl"}
FOR_ALL = {"src/base/", "src/base/os/", "include/"}
SYSTEM_FOLDER = "src/base/os/"
SYSTEM_HEADERS = re.compile(
    r"(sys|arpa|netinet|linux|mach)/.*"
    r"|(dirent|dlfcn|fcntl|langinfo|malloc|netdb|poll|pthread|sched|semaphore|signal|spawn"
    r"|termios|threads|time|unistd|windows)\.h"
)


def read_table(root: Path) -> dict[str, set[str]]:
    """What each line's folder may include. A name there leaves out `src/` or `app/`."""
    rows = re.findall(r"^\| `((?:app|src)/\S*/)` \|.*\|(.*)\|$", (root / TABLE).read_text(), re.M)
    return {
        folder: {top + name for name in re.findall(r"`(.*?)`", uses) for top in ("app/", "src/")}
        for folder, uses in rows
    }


def folder_of(root: Path, file: Path) -> str:
    return f"{file.resolve().parent.relative_to(root).as_posix()}/"


def line_of(table: dict[str, set[str]], folder: str) -> str:
    return max((line for line in table if folder.startswith(line)), key=len, default=folder)


def find_header(root: Path, file: Path, name: str) -> Path | None:
    places = (file.parent, root / "src", root / "app", root / "include")
    return next((place / name for place in places if (place / name).is_file()), None)


def find_faults(root: Path) -> Iterator[str]:
    table = read_table(root)
    graph: dict[str, set[str]] = defaultdict(set)
    yield from (
        f"{TABLE} lists {line}, which is gone" for line in table if not (root / line).is_dir()
    )
    for file in sorted([*root.glob("app/**/*"), *root.glob("src/**/*")]):
        if file.suffix not in SOURCES:
            continue
        folder, shown = folder_of(root, file), file.relative_to(root)
        line = line_of(table, folder)
        if line not in table:
            yield f"{shown}: {folder} has no line in {TABLE}"
            continue
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.M):
            if header := find_header(root, file, name):
                used = folder_of(root, header)
                graph[folder] |= {used} - {folder}
                if line_of(table, used) not in table[line] | FOR_ALL | {line}:
                    yield f"{shown} includes {name}, but the line of {line} in {TABLE} forbids it"
            elif SYSTEM_HEADERS.fullmatch(name) and line != SYSTEM_FOLDER:
                yield f"{shown} includes <{name}>; go through {SYSTEM_FOLDER}"
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        yield "a cycle of includes: " + " -> ".join(reversed(error.args[1]))


if __name__ == "__main__":
    repository = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]
    sys.exit("\n".join(find_faults(repository.resolve())) or 0)
