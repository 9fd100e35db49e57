// The CPU's elementary functions, rounding for rounding (cpu/vector/functions.h). NaN passes
// through all.
#ifndef FUNCTIONS_GLSL
#define FUNCTIONS_GLSL

// Adding this rounds a float below 2^22 to the nearest even integer, left in the low bits.
const float ROUNDER = 12582912;

// Both give `b` if either is NaN.
float larger(float a, float b) { return a > b ? a : b; }
float smaller(float a, float b) { return a < b ? a : b; }

float with_sign(float magnitude, float x)
{
    return uintBitsToFloat(floatBitsToUint(magnitude) | (floatBitsToUint(x) & 0x80000000u));
}

// Unlike isnan(), this is of no concern to a driver's optimizer.
bool is_nan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }

uint to_bf16(float x)
{
    const uint bits = floatBitsToUint(x);
    return is_nan(x) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// 0 below -80, well clear of denormals, and saturated above 88.
float exponential(float x)
{
    const float bounded = smaller(88, x);
    const float rounded = fused(bounded, 1.442695022, ROUNDER), n = rounded - ROUNDER;
    const float r = fused(n, 1.904654212e-9, fused(n, -0.6931471825, bounded));
    float sum = fused(1.0 / 720, r, 1.0 / 120);
    sum = fused(fused(sum, r, 1.0 / 24), r, 1.0 / 6);
    sum = fused(fused(fused(sum, r, 0.5), r, 1), r, 1);
    return x < -80 ? 0 : sum * uintBitsToFloat((floatBitsToUint(rounded) + 127) << 23);
}

// x * sigmoid(z)
float times_sigmoid(float x, float z) { return divide(x, 1 + exponential(-z)); }

// `far` is the tangent of |x| by way of the exponential, which loses accuracy near 0.
float finish_tangent(float x, float far)
{
    const float square = x * x;
    const float tail = fused(fused(square, -17.0 / 315, 2.0 / 15), square, -1.0 / 3);
    return square < 0.04 ? fused(x * square, tail, x) : with_sign(far, x);
}

// log(1 + e) is 2 atanh(s), where s is e / (2 + e).
float finish_softplus(float x, float s)
{
    float sum = 1.0 / 15;
    UNROLLED (int n = 0; n < 7; n++)
        sum = fused(sum, s * s,
                    float[](1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1.0)[n]);
    return fused(s + s, sum, larger(0, x));
}

// `kind` is a cria_function. All kinds share one exponential, one division and one root, but unless
// `kind` is a constant this is still much code, so keep it out of unrolled loops.
float function(uint kind, float x)
{
    if (kind == CRIA_FN_IDENTITY) return x;
    if (kind == CRIA_FN_RELU) return larger(0, x);
    if (kind == CRIA_FN_SQRT || kind == CRIA_FN_SIGNED_SQRT) {
        const float root = square_root(kind == CRIA_FN_SQRT ? x : larger(1e-6, abs(x)));
        return kind == CRIA_FN_SQRT ? root : x == 0 ? x : with_sign(root, x);
    }
    float power = -x;
    if (kind == CRIA_FN_EXP) power = x;
    if (kind == CRIA_FN_SWISH) power = -(x * 1.702);
    if (kind == CRIA_FN_GELU) power = -(x * fused(x * x, 0.0713548163, 1.5957691216));
    if (kind == CRIA_FN_TANH) power = abs(x) * -2;
    if (kind == CRIA_FN_SOFTPLUS) power = -abs(x);
    const float e = exponential(power);
    if (kind == CRIA_FN_EXP) return e;

    float above = x, below = 1 + e;
    if (kind == CRIA_FN_SIGMOID) above = 1;
    if (kind == CRIA_FN_TANH) above = 1 - e;
    if (kind == CRIA_FN_SOFTPLUS) above = e, below = 2 + e;
    if (kind == CRIA_FN_RECIPROCAL) above = 1, below = x;
    const float ratio = divide(above, below);
    if (kind == CRIA_FN_TANH) return finish_tangent(x, ratio);
    return kind == CRIA_FN_SOFTPLUS ? finish_softplus(x, ratio) : ratio;
}

float hyperbolic_tangent(float x) { return function(CRIA_FN_TANH, x); }
float softplus(float x) { return function(CRIA_FN_SOFTPLUS, x); }

float gated(gpu_gating how, float x, float up)
{
    if (how.limit_before != 0) x = smaller(how.limit_before, x);
    x = function(how.function, x);
    if (how.limit_after != 0) x = smaller(how.limit_after, x);
    if (how.limit_up != 0) up = larger(-how.limit_up, smaller(how.limit_up, up));
    return x * (up + how.up_offset);
}

#endif
