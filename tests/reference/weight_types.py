"""Prints tests/data/weight_types.txt: digests of what other decoders and encoders make of the
inputs that tests/unit/test_weight_types.c also generates.

Usage: weight_types.py PATH/TO/libggml-base.so

ggml is the reference, and the `gguf` package must agree wherever it knows the type. The ROCmFPx
types exist in neither, so they are decoded here from the format's description.
"""

import ctypes
import math
import sys

import gguf
import numpy as np

BLOCKS = 1024
GGML_TYPES = {
    "q1_0": 41,
    "q2_0": 42,
    **{
        name: gguf.GGMLQuantizationType[name.upper()].value
        for family in (
            "q4_0 q4_1 q5_0 q5_1 q8_0 q2_K q3_K q4_K q5_K q6_K tq1_0 tq2_0 mxfp4 nvfp4",
            "iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s iq4_nl iq4_xs",
        )
        for name in family.split()
    },
}


def sign_and_magnitude(magnitudes):
    return [*magnitudes, *(-value for value in magnitudes)]


# name: (id, bits per code, scale bytes, the integer that each code stands for)
ROCM_TYPES = {
    "q4_0_rocmfp4": (100, 4, 2, sign_and_magnitude([0, 1, 2, 3, 4, 6, 8, 10])),
    "q4_0_rocmfp4_fast": (101, 4, 1, sign_and_magnitude([0, 1, 2, 3, 4, 6, 8, 10])),
    "q6_0_rocmfpx": (102, 6, 2, [*range(32), -32, *range(-1, -32, -1)]),
    "q8_0_rocmfpx": (103, 8, 1, [*range(128), *range(-128, 0)]),
    "q3_0_rocmfpx": (104, 3, 2, sign_and_magnitude([0, 1, 2, 4])),
    "q2_0_rocmfpx": (107, 2, 2, [-4, -1, 1, 4]),
    "q4_0_rocmi4": (108, 4, 1, [*range(8), *range(-8, 0)]),
}


def mix(x):
    x = (x + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    return x ^ x >> np.uint64(31)


def digest(words):
    places = np.arange(words.size, dtype=np.uint64) << np.uint64(32)
    return f"{mix(places | words.ravel().astype(np.uint64)).sum():016x}"


def digest_floats(values):
    """All NaNs count as one value; the two zeros differ."""
    return digest(np.where(np.isnan(values), np.uint32(0x7FC00000), values.view(np.uint32)))


def make_blocks(size):
    """Each of the first 256 blocks repeats one byte, which reaches the extremes."""
    blocks = mix(np.arange(BLOCKS * size, dtype=np.uint64)).astype(np.uint8).reshape(BLOCKS, size)
    blocks[:256] = np.arange(256)[:, None]
    return blocks


def make_floats():
    """Blocks of 32 at many magnitudes. The coarse ones have ties, and the first is all zero."""
    index = np.arange(BLOCKS * 32, dtype=np.uint64)
    block = index.astype(np.int64) // 32
    whole = mix(index).astype(np.int16) // (1 << block % 15)
    return np.ldexp(whole * (block > 0), -(block % 31) - 1).astype(np.float32)


def rocm_scale(byte):
    exponent, mantissa = byte >> 3 & 15, byte & 7
    if byte == 0x7F:
        return 0.0
    return math.ldexp(8 + mantissa, exponent - 11) if exponent else math.ldexp(mantissa, -10)


def decode_rocm(block, bits, scales, integers):
    stream = int.from_bytes(block[: 4 * bits], "little")
    codes = [stream >> bits * i & (1 << bits) - 1 for i in range(32)]
    if bits == 4:
        codes = codes[0::2] + codes[1::2]
    return [rocm_scale(block[4 * bits + i * scales // 32]) * integers[codes[i]] for i in range(32)]


def call(function, source, result, count):
    pointers = (array.ctypes.data_as(ctypes.c_void_p) for array in (source, result))
    function(*pointers, ctypes.c_int64(count))
    return result


def main():
    ggml = ctypes.CDLL(sys.argv[1])
    np.seterr(all="ignore")
    for name, number in GGML_TYPES.items():
        block, size = ggml.ggml_blck_size(number), ggml.ggml_type_size(number)
        blocks, values = make_blocks(size), np.empty(BLOCKS * block, np.float32)
        call(getattr(ggml, f"dequantize_row_{name}"), blocks, values, values.size)
        if name not in ("q1_0", "q2_0"):
            second = gguf.dequantize(blocks, gguf.GGMLQuantizationType(number))
            assert np.array_equal(second.ravel(), values, equal_nan=True), name
        print("decode", name.lower(), number, block, size, digest_floats(values))
    for name, (number, bits, scales, integers) in ROCM_TYPES.items():
        size = 4 * bits + scales
        values = [decode_rocm(bytes(row), bits, scales, integers) for row in make_blocks(size)]
        print("decode", name, number, 32, size, digest_floats(np.float32(values)))
    for name in ("f32", "f16", "bf16", "q4_0", "q4_1", "q5_0", "q5_1", "q8_0"):
        kind = gguf.GGMLQuantizationType[name.upper()]
        block, size = gguf.GGML_QUANT_SIZES[kind]
        encoded = gguf.quantize(make_floats(), kind).view(np.uint8)
        print("encode", name, kind.value, block, size, digest(encoded))
        if block == 1:
            values = gguf.dequantize(make_blocks(size), kind)
            print("decode", name, kind.value, block, size, digest_floats(values))


if __name__ == "__main__":
    main()
