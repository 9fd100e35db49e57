"""What the host says of NCCL and RCCL is what their headers say, wherever those are installed."""

import os
import re
from pathlib import Path

import pytest
from support.vendor_headers import FOLDER, constant, objections

HEADERS = {
    "NCCL": ("CUDA_PATH", "/usr/local/cuda", "nccl.h"),
    "RCCL": ("ROCM_PATH", "/opt/rocm", "rccl/rccl.h"),
}


def check(library, edit=lambda text: text):
    variable, usual, header = HEADERS[library]
    folder = Path(os.environ.get(variable, usual)) / "include"
    if not (folder / header).is_file():
        pytest.skip(f"{folder} has no {header}; set {variable}")
    text = edit((FOLDER / "collective.h").read_text().replace("\\\n", " "))
    calls = re.findall(r'X\(\w+,\s+"(\w+)",\s+(.*?)\)', text)
    assert len(calls) == text.count(" X(") > 0
    claims = [f"alike((int (*)({ours}))0, &{name})" for name, ours in calls]
    claims += [f"{constant('NCCL_FLOAT', 0)} == ncclFloat32", "ncclSuccess == 0"]
    lines = [f"#include <{header}>", *re.findall(r"typedef struct nccl_id .*?} \w+;", text, re.S)]
    return objections(lines, ["-D__HIP_PLATFORM_AMD__", f"-I{folder}"], claims)


@pytest.mark.parametrize("library", HEADERS)
def test_the_calls_constants_and_types_are_the_header_s(library):
    assert check(library) == ""


def test_a_short_id_or_a_narrow_count_would_show():
    said = check("NCCL", lambda text: text.replace("[128]", "[64]").replace("size_t", "int"))
    assert said.count("error:") == 3
