"""Holds the CUDA back end's declarations, which need no SDK, to a vendor's own header."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "src/backend/cuda"

# Two parameters are alike if they travel alike, and so does what they point to, if that is known.
PRELUDE = """
#include <stddef.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <type_traits>
using namespace std;
#define _Alignas alignas
typedef uint64_t cria_address;

template <class T, class = void> constexpr size_t size_of = 0;
template <class T> constexpr size_t size_of<T, void_t<decltype(sizeof(T))>> = sizeof(T);
template <class T> constexpr size_t target = is_pointer_v<T> ? size_of<remove_pointer_t<T>> : 0;
template <class A, class B> constexpr bool same_parameter =
    is_class_v<A> == is_class_v<B> && !is_floating_point_v<B> && sizeof(A) == sizeof(B) &&
    (target<A> == target<B> || target<A> <= 1 && is_class_v<remove_pointer_t<B>>);
template <class R, class... A, class... B> constexpr bool alike(int (*)(A...), R (*)(B...))
{
    return sizeof(R) == sizeof(int) && (same_parameter<A, B> && ...);
}
#define LIES(ours, a, theirs, b) offsetof(ours, a) == offsetof(theirs, b)
"""


def calls(vendor):
    """The symbol and our parameters of each call that `vendor` (0 for NVIDIA, 1 for AMD) has."""
    text = (FOLDER / "api.h").read_text().replace("\\\n", " ")
    rows = re.findall(r'X\(\w+,\s+("\w+"|NULL),\s+("\w+"|NULL),\s+(.*?)\)', text)
    assert len(rows) == text.count(" X(") > 30
    return {row[vendor].strip('"'): row[2] for row in rows if row[vendor] != "NULL"}


def constant(name, vendor):
    """Of an enumeration, or of a pair that has one for each vendor."""
    text = "".join(path.read_text() for path in sorted(FOLDER.glob("*.[ch]")))
    (found,) = re.findall(rf"\b{name}(?:\[\])? = (\d+|{{\d+, \d+}})", text)
    numbers = re.findall(r"\d+", found)
    return numbers[vendor % len(numbers)]


def complaints(vendor, header, flags, constants, claims):
    """The compiler's, if a call, a constant or a further claim is not as in the header."""
    api = (FOLDER / "api.h").read_text()
    structs = re.findall(r"^typedef struct (?:cuda|hip)_\w+ {.*?^} \w+;", api, re.M | re.S)
    claims = [*claims, *(f"{constant(a, vendor)} == {b}" for a, b in constants.items())]
    claims += [f"alike((int (*)({ours}))0, &{name})" for name, ours in calls(vendor).items()]
    # The header is read as C, without the overloads that it has for C++.
    return objections(["#undef __cplusplus", f"#include <{header}>", *structs], flags, claims)


def objections(lines, flags, claims):
    if not (compiler := shutil.which("c++") or shutil.which("clang++-22")):
        pytest.skip("there is no C++ compiler")
    source = [PRELUDE, *lines, *(f'static_assert({claim}, "{claim}");' for claim in claims)]
    command = [compiler, "-std=c++17", "-fsyntax-only", "-w", *flags, "-x", "c++", "-"]
    done = subprocess.run(command, input="\n".join(source), capture_output=True, text=True)
    assert bool(done.stderr) == bool(done.returncode)
    return done.stderr
