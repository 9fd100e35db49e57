"""scripts/layers.py, which `make lint` runs, on a small tree of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "layers.py"
CLEAN = {
    "docs/architecture.md": """\
| Folder | Job | Uses |
|---|---|---|
| `app/cli/` | the program | `engine/` |
| `src/engine/` | requests | `plan/` |
| `src/plan/` | ops | |
| `src/base/` | errors | |
| `src/base/os/` | the system | |
""",
    "include/cria.h": "#include <stdint.h>\n",
    "app/cli/main.c": '#include <cria.h>\n#include "engine/engine.h"\n',
    "src/engine/engine.h": '#include "engine/draft/draft.h"\n#include "plan/plan.h"\n',
    "src/engine/draft/draft.h": '#include "engine/request/request.h"\n',
    "src/engine/request/request.h": "",
    "src/plan/plan.h": '#include "base/error.h"\n',
    "src/base/error.h": '#include "base/os/clock.h"\n',
    "src/base/os/clock.h": "#include <sys/time.h>\n#include <unistd.h>\n",
}
# A file to add, its one line, and what each complaint must say.
FAULTS = {
    "a forbidden include": (
        "src/plan/op.c",
        '#include "engine/engine.h"',
        ["src/plan/op.c includes engine/engine.h, but the line of src/plan/", "a cycle"],
    ),
    "a use that is only indirect": (
        "app/cli/run.c",
        '#include "plan/plan.h"',
        ["app/cli/run.c includes plan/plan.h, but the line of app/cli/"],
    ),
    "a relative include that climbs out": (
        "app/cli/run.c",
        '#include "../../src/plan/plan.h"',
        ["app/cli/run.c includes ../../src/plan/plan.h, but the line of app/cli/"],
    ),
    "a cycle between sub-folders": (
        "src/engine/request/request.c",
        '#include "engine/draft/draft.h"',
        ["src/engine/request/ -> src/engine/draft/"],
    ),
    "a folder without a line": ("src/media/png.c", "", ["src/media/ has no line"]),
    "a system header": (
        "src/base/file.c",
        "#  include <unistd.h>",
        ["src/base/file.c includes <unistd.h>; go through src/base/os/"],
    ),
}


def check(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    done = subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)
    return done.returncode, (done.stdout + done.stderr).splitlines()


def test_a_clean_tree_passes_in_silence(tmp_path):
    assert check(tmp_path, CLEAN) == (0, [])


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(tmp_path, fault):
    name, text, expected = FAULTS[fault]
    status, lines = check(tmp_path, CLEAN | {name: text})
    assert status == 1 and len(lines) == len(expected)
    for line, words in zip(lines, expected, strict=True):
        assert words in line


def test_a_line_whose_folder_is_gone_is_named(tmp_path):
    files = {name: text for name, text in CLEAN.items() if not name.startswith("app/")}
    assert check(tmp_path, files) == (1, ["docs/architecture.md lists app/cli/, which is gone"])
