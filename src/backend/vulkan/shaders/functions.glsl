// The functions of plan/function.h. NaN passes through all of them. Everything is `precise`, so
// that two shaders which compute the same value round it alike.

const uint IDENTITY = 0, SIGMOID = 1, SILU = 2, GELU = 3, TANH = 4, RELU = 5, EXP = 6, SOFTPLUS = 7,
           SQRT = 8, SIGNED_SQRT = 9, RECIPROCAL = 10, SWISH = 11;

float at_most(float x, float limit) { return x > limit ? limit : x; }
float at_least(float x, float limit) { return x < limit ? limit : x; }

// 0 below -80, well clear of denormals, and saturated above 88.
float exponential(float x)
{
    precise float y = exp2(at_most(x, 88) * 1.44269504);
    return x < -80 ? 0 : y;
}

// x * sigmoid(z)
float times_sigmoid(float x, float z)
{
    precise float y = x * (1 / (1 + exponential(at_most(-z, 80))));
    return y;
}

float apply(uint function, float x)
{
    precise float y = x;
    if (function == SIGMOID || function == SILU || function == SWISH || function == GELU) {
        float z = function == SWISH ? x * 1.702 : x;
        if (function == GELU) z = x * (x * x * 0.0713548163 + 1.5957691216);
        y = times_sigmoid(function == SIGMOID ? 1 : x, z);
    } else if (function == TANH) {
        const float square = x * x, e = exponential(-2 * abs(x));
        const float tail = (square * (-17.0 / 315) + 2.0 / 15) * square - 1.0 / 3;
        y = square < 0.04 ? x * square * tail + x : (x < 0 ? e - 1 : 1 - e) / (1 + e);
    } else if (function == SOFTPLUS) {
        // log(1 + e) is 2 atanh(e / (2 + e)), which unlike log() stays accurate near 0.
        const float e = exponential(-abs(x)), s = e / (2 + e);
        float sum = 1.0 / 15;
        UNROLLED (int n = 13; n >= 1; n -= 2) sum = sum * (s * s) + 1.0 / n;
        y = 2 * s * sum + at_least(x, 0);
    } else if (function == RELU) y = at_least(x, 0);
    else if (function == EXP) y = exponential(x);
    else if (function == SQRT) y = sqrt(x);
    else if (function == SIGNED_SQRT) y = sign(x) * sqrt(at_least(abs(x), 1e-6));
    else if (function == RECIPROCAL) y = 1 / x;
    return y;
}

float gated(gpu_gating how, float gate, float up)
{
    if (how.limit_before != 0) gate = at_most(gate, how.limit_before);
    gate = apply(how.function, gate);
    if (how.limit_after != 0) gate = at_most(gate, how.limit_after);
    if (how.limit_up != 0) up = at_least(at_most(up, how.limit_up), -how.limit_up);
    precise float y = gate * (up + how.up_offset);
    return y;
}
