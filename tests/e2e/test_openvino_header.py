"""What api.h says of OpenVINO's C library is what the wheel's own headers say."""

import re
from pathlib import Path

from e2e.openvino_runtime import wheel
from support.vendor_headers import objections

API = Path(__file__).resolve().parents[2] / "src/backend/openvino/api.h"
THEIRS = {"ov_names": "ov_available_devices_t", "ov_compiled": "ov_compiled_model_t"}
THEIRS |= {"ov_request": "ov_infer_request_t"}
FIELDS = {
    "ov_shape": {"rank": "rank", "dims": "dims"},
    "ov_names": {"list": "devices", "count": "size"},
    "ov_version": {"build": "buildNumber", "description": "description"},
}

# Two functions agree if their types do, but for enumerations and for what bytes are called.
AGREE = """
template <class T> using plain =
    conditional_t<is_enum_v<T>, int, conditional_t<is_same_v<T, const char *>, const void *, T>>;
template <class R, class... A> auto plainly(R (*)(A...)) -> plain<R> (*)(plain<A>...);
template <class R, class... A> auto plainly(R (*)(A..., ...)) -> plain<R> (*)(plain<A>..., ...);
template <class A, class B> constexpr bool agree =
    is_same_v<decltype(plainly((A *)0)), decltype(plainly((B *)0))>;
"""


def theirs(text):
    return re.sub(r"\bov_\w+", lambda name: THEIRS.get(name[0], f"{name[0]}_t"), text)


def complaints(api):
    rows = re.findall(r" X\(([^,]+),\s+\w+,\s+(\w+),\s+(.*?)\)", api.replace("\\\n", " "))
    assert len(rows) == api.count(" X(") > 15
    claims = [
        f"(agree<{result}({theirs(parameters)}), decltype(ov_{symbol})>)"
        for result, symbol, parameters in rows
    ]
    structs = re.findall(r"^(typedef struct (ov_\w+) {.*?^} \w+;)", api, re.M | re.S)
    for _, name in structs:
        claims += [f"sizeof(ours::{name}) == sizeof({theirs(name)})"]
        claims += [f"LIES(ours::{name}, {a}, {theirs(name)}, {b})" for a, b in FIELDS[name].items()]
    claims += [f"{re.search(r'OV_BYTES = ([0-9]+)', api)[1]} == U8"]
    lines = ["#include <openvino/c/openvino.h>", AGREE]
    lines += ["namespace ours {", *(text for text, _ in structs), "}"]
    return objections(lines, [f"-I{wheel() / 'include'}"], claims)


def test_the_calls_constants_and_structs_are_the_header_s():
    assert complaints(API.read_text()) == ""


def test_a_wrong_parameter_field_or_constant_would_show():
    api = API.read_text()
    for sound, wrong in [
        ("size_t index, ov_tensor **out", "int index, ov_tensor **out"),
        ("int64_t rank, *dims", "int64_t *dims, rank"),
        ("OV_BYTES = 16", "OV_BYTES = 15"),
    ]:
        api = api.replace(sound, wrong, 1)
    said = complaints(api)
    assert all(word in said for word in ("input_tensor_by_index", "dims", "15 == U8"))
