#include "base/maths.h"

#include <math.h>

/* Each constant is split so that a multiple of its first part loses nothing under fma. */
static const double LN2_HIGH = 0x1.62e42fefa39efp-1, LN2_LOW = 0x1.abc9e3b39803fp-56;
static const double HALF_PI_HIGH = 0x1.921fb54442d18p0, HALF_PI_LOW = 0x1.1a62633145c07p-54;

/* 1 / n! */
static const double TAYLOR[18] = {
    1.0,
    1.0,
    1.0 / 2,
    1.0 / 6,
    1.0 / 24,
    1.0 / 120,
    1.0 / 720,
    1.0 / 5040,
    1.0 / 40320,
    1.0 / 362880,
    1.0 / 3628800,
    1.0 / 39916800,
    1.0 / 479001600,
    1.0 / 6227020800.0,
    1.0 / 87178291200.0,
    1.0 / 1307674368000.0,
    1.0 / 20922789888000.0,
    1.0 / 355687428096000.0,
};

/* The sum of TAYLOR[last] x^k ... down to the lowest index that `step` reaches. */
static double series(double x, int last, int step)
{
    double sum = TAYLOR[last];
    for (int n = last - step; n >= 0; n -= step) sum = sum * x + TAYLOR[n];
    return sum;
}

double cria_exp(double x)
{
    if (isnan(x)) return x;
    if (x < -708) return 0;
    if (x > 709.78) return INFINITY;
    const double n = floor(x / LN2_HIGH + 0.5);
    return ldexp(series(fma(-n, LN2_HIGH, x) - n * LN2_LOW, 13, 1), (int)n);
}

double cria_log(double x)
{
    if (x == 0) return -INFINITY;
    if (x < 0) return NAN;
    if (!isfinite(x)) return x;
    int exponent;
    double mantissa = frexp(x, &exponent);
    if (mantissa < M_SQRT1_2) {
        mantissa *= 2;
        exponent--;
    }
    /* log m = 2 atanh s */
    const double s = (mantissa - 1) / (mantissa + 1);
    double sum = 0;
    for (int n = 23; n >= 1; n -= 2) sum = sum * (s * s) + 1.0 / n;
    return fma(exponent, LN2_HIGH, 2 * s * sum + exponent * LN2_LOW);
}

double cria_pow(double base, double exponent)
{
    return cria_exp(exponent * cria_log(base));
}

void cria_sincos(double x, double *sine, double *cosine)
{
    const double quarters = floor(x * M_2_PI + 0.5);
    const double r = fma(-quarters, HALF_PI_HIGH, x) - quarters * HALF_PI_LOW;
    const double s = r * series(-r * r, 17, 2), c = series(-r * r, 16, 2);
    const double circle[4] = {s, c, -s, -c};
    const unsigned quadrant = fabs(quarters) < 0x1p62 ? (unsigned)(long long)quarters : 0;
    *sine = circle[quadrant % 4];
    *cosine = circle[(quadrant + 1) % 4];
}
