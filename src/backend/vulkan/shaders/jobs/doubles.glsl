// Double precision in integers, for devices that have none. Sums and products round as IEEE's do,
// but the exponent has no bounds, and there is no infinity or NaN.

// ±digits × 2^exponent. The digits are 0, or from 2^52 to 2^53.
struct Double {
    bool negative;
    int exponent;
    uint64_t digits;
};

const int ZERO_EXPONENT = -(1 << 20);

// x / 2^places, to the nearest or else the even integer. x is below 2^63, and `places` from 1 on.
uint64_t round_off(uint64_t x, int places)
{
    if (places > 63) return 0;
    return (x + (1ul << (places - 1)) - 1 + (uint(x >> places) & 1)) >> places;
}

// The lowest bit of `digits`, which are below 2^63, may stand for any that were lost below it.
Double normalized(bool negative, int exponent, uint64_t digits)
{
    const uvec2 words = unpackUint2x32(digits);
    const int rise = words.y != 0 ? 30 - findMSB(words.y) : 62 - findMSB(words.x);
    return Double(negative, digits == 0 ? ZERO_EXPONENT : exponent - rise + 10,
                  round_off(digits << rise, 10));
}

// From an IEEE format with a fraction of `size` bits, and an exponent of `range`.
Double unpacked(uint64_t bits, int size, int range)
{
    const int top = int(bits >> size), biased = top & ((1 << range) - 1);
    const int bias = (1 << (range - 1)) - 1;
    return normalized(top != biased, max(biased, 1) - bias - size,
                      bits - (uint64_t(top - min(biased, 1)) << size));
}

Double from_bits(uint64_t bits) { return unpacked(bits, 52, 11); }
Double from_float(float x) { return unpacked(floatBitsToUint(x), 23, 8); }
Double negated(Double x) { return Double(!x.negative, x.exponent, x.digits); }

// The leading digit, and any carry, add to the exponent.
float to_float(Double x)
{
    const int biased = x.exponent + 52 + 127;
    const uint digits = uint(round_off(x.digits, 29 + max(1 - biased, 0)));
    const uint bits = min((uint(clamp(biased - 1, 0, 254)) << 23) + digits, 0x7f800000u);
    return uintBitsToFloat(bits | uint(x.negative) << 31);
}

Double times(Double a, Double b)
{
    const u64vec2 x = unpackUint2x32(a.digits), y = unpackUint2x32(b.digits);
    const uint64_t low = x[0] * y[0], middle = x[0] * y[1] + x[1] * y[0] + (low >> 32);
    const bool inexact = (uint(low) | uint(middle) << 20) != 0;
    return normalized(a.negative != b.negative, a.exponent + b.exponent + 44,
                      ((x[1] * y[1] << 20) + (middle >> 12)) | uint(inexact));
}

// In units of 2^exponent, which is no more than 8 places below its own.
int64_t aligned(Double x, int exponent)
{
    const int places = min(exponent + 8 - x.exponent, 63);
    const uint64_t digits = x.digits << 8, kept = digits >> places;
    const int64_t size = int64_t(kept | uint(kept << places != digits));
    return x.negative ? -size : size;
}

Double plus(Double a, Double b)
{
    const int exponent = max(a.exponent, b.exponent) - 8;
    const int64_t sum = aligned(a, exponent) + aligned(b, exponent);
    return normalized(sum == 0 ? a.negative && b.negative : sum < 0, exponent, abs(sum));
}
