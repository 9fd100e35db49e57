"""The low-precision formats that makers publish.

Each function rounds `weights` in place to what its results stand for.
"""

import numpy as np

from .checkpoint import Stored

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32)
E4M3 = np.array(
    [np.ldexp(code & 7 | 8 * (code > 7), max(code >> 3, 1) - 10) for code in range(127)], np.float32
)


def round_to(weights, scales, magnitudes, sign_bit):
    index = np.searchsorted((magnitudes[1:] + magnitudes[:-1]) / 2, np.abs(weights / scales))
    codes = (index + sign_bit * (weights < 0)).astype(np.uint8)
    weights[...] = np.where(weights < 0, -magnitudes[index], magnitudes[index]) * scales
    return codes


def exponent_above(x):
    return np.frexp(x)[1]


def to_fp8(weights, block=(128, 128), power_of_two=False):
    """Returns E4M3 codes, and an F32 or E8M0 scale for each block of the last two axes."""
    peaks = np.abs(weights)
    for axis in -2, -1:
        peaks = np.maximum.reduceat(peaks, range(0, weights.shape[axis], block[axis]), axis)
    # Random blocks all peak alike, which would hide a scale taken from the wrong one.
    scales = (peaks / 448 * (1 + np.arange(peaks.size).reshape(peaks.shape) % 5)).astype(np.float32)
    stored = Stored("F32", scales)
    if power_of_two:
        stored = Stored("F8_E8M0", (exponent_above(scales) + 127).astype(np.uint8))
        scales = np.ldexp(np.float32(1), exponent_above(scales))
    spread = scales.repeat(block[0], -2).repeat(block[1], -1)
    spread = spread[..., : weights.shape[-2], : weights.shape[-1]]
    return Stored("F8_E4M3", round_to(weights, spread, E4M3, 128)), stored


def to_mxfp4(weights):
    """Returns bytes [..., columns / 32, 16] of paired codes, and exponents [..., columns / 32]."""
    peaks = np.abs(weights).reshape(*weights.shape[:-1], -1, 32).max(-1)
    exponents = exponent_above(peaks / 6) - np.arange(peaks.size).reshape(peaks.shape) % 3 // 2
    codes = round_to(weights, np.ldexp(np.float32(1), exponents).repeat(32, -1), E2M1, 8)
    pairs = codes[..., ::2] | codes[..., 1::2] << 4
    return pairs.reshape(*peaks.shape, 16), (exponents + 127).astype(np.uint8)
