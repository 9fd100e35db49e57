// The arithmetic that Vulkan leaves inexact, rounded here as on a CPU. All but `fused` are exact
// for denormals even on a device that flushes them.

// spirv.c makes the best of this that the device has.
float fused(float x, float y, float z) { return fma(x, y, z); }
vec2 fused(vec2 x, vec2 y, vec2 z) { return vec2(fused(x.x, y.x, z.x), fused(x.y, y.y, z.y)); }
vec4 fused(vec4 x, vec4 y, vec4 z)
{
    return vec4(fused(x.xy, y.xy, z.xy), fused(x.zw, y.zw, z.zw));
}

const uint SIGN_BIT = 0x80000000u, EXPONENT_BITS = 0x7f800000u;

// Neither zero, nor infinite, nor NaN.
bool is_ordinary(uint bits) { return (bits & ~SIGN_BIT) - 1 < EXPONENT_BITS - 1; }

// Of an ordinary number: its 24 leading bits, and its biased exponent, which may be negative.
uint significand_of(uint bits, out int exponent)
{
    const int shift = max(23 - findMSB(bits & ~SIGN_BIT), 0);
    const uint normal = (bits & ~SIGN_BIT) << shift;
    exponent = int(normal >> 23) - shift;
    return normal & 0x7fffffu | 0x800000u;
}

// The bits of a result whose 25 leading bits are `near`, give or take less than one. The rest has
// the sign of `excess`.
uint rounded(uint near, int excess, int exponent)
{
    const uint odd = 2 * near + sign(excess), shift = clamp(3 - exponent, 2, 27);
    const uint kept = odd + (1u << shift - 1) - 1 + (odd >> shift & 1) >> shift;
    return min((uint(clamp(exponent, 1, 255) - 1) << 23) + kept, EXPONENT_BITS);
}

// The device's estimate is some units off, so the remainder fits 32 bits, and corrects it.
float divide_bits(uint x, uint y)
{
    int high, low;
    const uint d = significand_of(y, low), first = significand_of(x, high);
    const uint n = first << uint(first < d);
    const float inverse = 1 / float(d);
    uint q = uint(float(n) * inverse * 16777216);
    q += int(roundEven(float(int((n << 24) - q * d)) * inverse));
    const uint bits = rounded(q, int((n << 24) - q * d), high - low + 127 - int(first < d));
    const float otherwise =
        (is_ordinary(x) ? 1 : uintBitsToFloat(x)) / (is_ordinary(y) ? 1 : uintBitsToFloat(y));
    const uint size = is_ordinary(x) && is_ordinary(y) ? bits : floatBitsToUint(otherwise);
    return uintBitsToFloat(size & ~SIGN_BIT | (x ^ y) & SIGN_BIT);
}

// Nothing can underflow, and y is not just under a power of two.
bool can_refine_quotient(float x, float y)
{
    const uint top = floatBitsToUint(x), bottom = floatBitsToUint(y);
    const uint least = 2 * floatBitsToUint(1e-18), most = 2 * floatBitsToUint(1e18);
    return max(2 * top - least, 2 * bottom - least) < most - least && (~bottom & 0x7fff00u) != 0;
}

// Markstein's steps, from a `rough` inverse of y.
float refine_quotient(float x, float y, float rough)
{
    const float inverse = fused(fused(-y, rough, 1), rough, rough);
    float q = x * inverse;
    UNROLLED (int i = 0; i < 2; i++) q = fused(fused(-y, q, x), inverse, q);
    return q;
}

float divide(float x, float y)
{
    [[dont_flatten]] if (FUSES && can_refine_quotient(x, y)) return refine_quotient(x, y, 1 / y);
    return divide_bits(floatBitsToUint(x), floatBitsToUint(y));
}

float square_root(float x)
{
    const uint bits = floatBitsToUint(x);
    int exponent;
    uint n = significand_of(bits, exponent);
    n <<= ~exponent & 1;
    uint q = uint(sqrt(float(n) * 33554432));
    q += int(roundEven(float(int((n << 25) - q * q)) / float(2 * q)));
    const uint root = rounded(q, int((n << 25) - q * q), exponent + 127 >> 1);
    return bits > SIGN_BIT ? NAN : uintBitsToFloat(is_ordinary(bits) ? root : bits);
}

vec2 from_f16_pair(uint pair)
{
    if (KEEPS_HALVES) return unpackHalf2x16(pair);
    const uvec2 halves = uvec2(pair, pair >> 16);
    const uvec2 small = floatBitsToUint(vec2(halves & 0x3ffu) * (1.0 / 16777216));
    return mix(unpackHalf2x16(pair), uintBitsToFloat(small | (halves & 0x8000u) << 16),
               equal(halves & 0x7c00u, uvec2(0)));
}

float from_f16(uint low_half) { return from_f16_pair(low_half).x; }

// Does not clamp. No driver says how packHalf2x16 rounds, and AMD's may truncate. Adding a power of
// two that is 13 bits larger rounds as wanted, and leaves the half's significand in the sum's.
uint to_f16(float x)
{
    const uint bits = floatBitsToUint(x), size = min(bits & ~SIGN_BIT, floatBitsToUint(65536.0));
    const uint power = max(size & EXPONENT_BITS, 113u << 23);
    const float sum = uintBitsToFloat(size) + uintBitsToFloat(power + (13u << 23));
    const uint near = (power >> 13) - (113u << 10) + (floatBitsToUint(sum) & 0xfffu);
    return bits >> 16 & 0x8000u | ((bits & ~SIGN_BIT) > EXPONENT_BITS ? 0x7e00u : near);
}

uint to_f16_pair(vec2 x) { return to_f16(x.x) | to_f16(x.y) << 16; }
