/* Elementary functions in f32, good to a few units in the last place. NaN passes through all. */
#pragma once

#include "backend/cpu/vector/vector.h"

/* 0 below -80, well clear of denormals, and saturated above 88. */
INLINE vf v_exp(vf x)
{
    const vf bounded = v_min(v_set(88), v_max(v_set(-80), x));
    const vf rounded = v_fma(bounded, v_set(0x1.715476p0f), v_set(ROUNDER)), n = rounded - ROUNDER;
    const vf r = v_fma(n, v_set(0x1.05c610p-29f), v_fma(n, v_set(-0x1.62e430p-1f), bounded));
    vf sum = v_fma(v_set(1.0f / 720), r, v_set(1.0f / 120));
    sum = v_fma(v_fma(sum, r, v_set(1.0f / 24)), r, v_set(1.0f / 6));
    sum = v_fma(v_fma(v_fma(sum, r, v_set(0.5f)), r, v_set(1)), r, v_set(1));
    return v_select(x < -80, v_set(0), sum * (vf)(((vu)rounded + 127) << 23));
}

/* x * sigmoid(z) */
INLINE vf v_times_sigmoid(vf x, vf z)
{
    return x / (1 + v_exp(-z));
}

INLINE vf v_with_sign(vf magnitude, vf x)
{
    return (vf)((vi)magnitude | ((vi)x & INT32_MIN));
}

INLINE vf v_tanh(vf x)
{
    const vf square = x * x, e = v_exp(v_abs(x) * -2);
    const vf tail =
        v_fma(v_fma(square, v_set(-17.0f / 315), v_set(2.0f / 15)), square, v_set(-1.0f / 3));
    return v_select(square < 0.04f, v_fma(x * square, tail, x), v_with_sign((1 - e) / (1 + e), x));
}

/* max(x, 0) + log(1 + e), where e = exp(-|x|) and the logarithm is 2 atanh(e / (2 + e)). */
INLINE vf v_softplus(vf x)
{
    const vf e = v_exp(-v_abs(x)), s = e / (2 + e);
    vf sum = v_set(1.0f / 15);
    UNROLLED (int n = 13; n >= 1; n -= 2) sum = v_fma(sum, s * s, v_set(1.0f / (float)n));
    return v_fma(s + s, sum, v_max(v_set(0), x));
}

INLINE vf v_function(cria_function function, vf x)
{
    switch (function) {
    case CRIA_FN_IDENTITY: break;
    case CRIA_FN_SIGMOID: return v_times_sigmoid(v_set(1), x);
    case CRIA_FN_SILU: return v_times_sigmoid(x, x);
    case CRIA_FN_SWISH: return v_times_sigmoid(x, x * 1.702f);
    case CRIA_FN_GELU: /* (1 + tanh z) / 2 is sigmoid 2z. */
        return v_times_sigmoid(x, x * v_fma(x * x, v_set(0.0713548163f), v_set(1.5957691216f)));
    case CRIA_FN_TANH: return v_tanh(x);
    case CRIA_FN_RELU: return v_max(v_set(0), x);
    case CRIA_FN_EXP: return v_exp(x);
    case CRIA_FN_SOFTPLUS: return v_softplus(x);
    case CRIA_FN_SQRT: return v_sqrt(x);
    case CRIA_FN_SIGNED_SQRT:
        return v_select(x == 0, x, v_with_sign(v_sqrt(v_max(v_set(1e-6f), v_abs(x))), x));
    case CRIA_FN_RECIPROCAL: return 1 / x;
    }
    return x;
}
