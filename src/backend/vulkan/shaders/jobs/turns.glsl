// Works out a token's cosines and sines, for all the ops that share them (cpu/op/rope.c). It
// follows cria_sincos rounding for rounding, for angles below 2^50.
#include "doubles.glsl"

// The bits of doubles. The high part of a quarter turn is an integer, in units of 2^-53.
const uint64_t TWO_OVER_PI = 0x3fe45f306dc9c883ul, QUARTER_LOW = 0x3c91a62633145c07ul;
const uint64_t QUARTER_HIGH = 0x3243f6a8885a30ul;

// 1 / n!
const uint64_t TAYLOR[18] = {0x3ff0000000000000ul, 0x3ff0000000000000ul, 0x3fe0000000000000ul,
                             0x3fc5555555555555ul, 0x3fa5555555555555ul, 0x3f81111111111111ul,
                             0x3f56c16c16c16c17ul, 0x3f2a01a01a01a01aul, 0x3efa01a01a01a01aul,
                             0x3ec71de3a556c734ul, 0x3e927e4fb7789f5cul, 0x3e5ae64567f544e4ul,
                             0x3e21eed8eff8d898ul, 0x3de6124613a86d09ul, 0x3da93974a8c07c9dul,
                             0x3d6ae7f3e733b81ful, 0x3d2ae7f3e733b81ful, 0x3ce952c77030ad4aul};

// floor(x / 2^exponent), modulo 2^64.
int64_t in_units(Double x, int exponent)
{
    const int64_t digits = x.negative ? -int64_t(x.digits) : int64_t(x.digits);
    const int places = x.exponent - exponent;
    return places < 0 ? digits >> min(-places, 63) : digits << places;
}

Double from_integer(int64_t x, int exponent) { return normalized(x < 0, exponent, abs(x)); }

// The sum of x^k / (2 k + odd)! for k up to 8.
Double series(Double x, bool odd)
{
    Double sum = from_float(0);
    ROLLED (int n = 16; n >= 0; n -= 2)
        sum = plus(times(sum, x), from_bits(odd ? TAYLOR[n + 1] : TAYLOR[n]));
    return sum;
}

// The sine of x plus `ahead` quarter turns. The high part of x's quarters comes off exactly, and
// leaves less than 1, so integers that wrap around do for that.
Double sine(Double x, uint ahead)
{
    const int64_t quarters = in_units(plus(times(x, from_bits(TWO_OVER_PI)), from_float(0.5)), 0);
    if (quarters != 0)
        x = plus(from_integer(in_units(x, -53) - quarters * int64_t(QUARTER_HIGH), -53),
                 times(from_integer(-quarters, 0), from_bits(QUARTER_LOW)));
    const uint quadrant = uint(quarters) + ahead;
    const bool odd = quadrant % 2 == 0;
    const Double y = times(odd ? x : from_float(1), series(times(negated(x), x), odd));
    return quadrant % 4 < 2 ? y : negated(y);
}

void turns_job(gpu_turns_arguments a, Worker w)
{
    const uint pairs = a.turns.width / 2;
    ROLLED (uint i = w.id; i < a.turns.width; i += ROW_THREADS) {
        const uint position = Rows(a.rows).at[w.row].position / a.stride * a.stride;
        const bool cosine = i < pairs;
        const Double frequency = from_bits(Longs(a.frequencies).at[cosine ? i : i - pairs]);
        const Double y = sine(times(from_integer(int(position), 0), frequency), uint(cosine));
        FLOAT_AT(address_of(a.turns, w.row), i) =
            to_float(times(cosine || a.inverse == 0 ? y : negated(y), from_float(a.magnitude)));
    }
}
